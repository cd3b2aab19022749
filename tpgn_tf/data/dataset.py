"""A prepared data set: `dataset.json` beside a feature store.

Captions are kept as text, so that a model with any vocabulary can encode them.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tpgn_tf.data.features.feature_store import FeatureStore
from tpgn_tf.errors import TpgnError
from tpgn_tf.io.formats import Format
from tpgn_tf.text.vocabulary import END, START, Vocabulary
from tpgn_tf.vision.backbone_spec import BackboneSpec

FORMAT = Format("tpgn-tf dataset", 2)
SPLITS = ("train", "val", "test")
MAX_WORDS = 100
_FILE = "dataset.json"


@dataclasses.dataclass(slots=True)
class Photo:
    """One photo and its captions. The three lists run in step.

    Attributes:
      name: Its file name as the captions file gives it.
      image_id: Its id in a COCO or Karpathy file, and otherwise its name.
      path: Where it was found, or None if its features were given.
      split: One of SPLITS.
      row: Its row in the feature store.
      captions: The references as people wrote them.
      tokens: Each caption's tokens, joined by spaces.
      trees: Each caption's normalised tree in Penn brackets, or None.
    """

    name: str
    image_id: int | str
    path: str | None
    split: str
    row: int
    captions: list[str]
    tokens: list[str]
    trees: list[str | None]


class Dataset:
    """Photos, their features, and the vocabulary of the training text.

    Attributes:
      text: Tokenized captions that have no photo, in a group for each photo that they are of.
    """

    def __init__(
        self,
        folder: Path,
        backbone: BackboneSpec,
        vocabulary: Vocabulary,
        photos: list[Photo],
        text: Sequence[list[str]] = (),
    ) -> None:
        self.folder, self.backbone = folder, backbone
        self.vocabulary, self.photos, self.text = vocabulary, photos, text
        self.features = FeatureStore(folder, backbone).matrix()
        if any(photo.row >= len(self.features) for photo in photos):
            raise TpgnError(f"{folder}: some features are missing. Run `tpgn prepare` again.")

    @classmethod
    def open(cls, folder: Path) -> "Dataset":
        """Reads the data set that `prepare` wrote."""
        if not (folder / _FILE).is_file():
            raise TpgnError(
                f"{folder}: holds no prepared data. Run `tpgn prepare --data_dir={folder} …` first."
            )
        content = FORMAT.read(folder / _FILE)
        photos = [Photo(**photo) for photo in content["photos"]]
        backbone, vocabulary = BackboneSpec(**content["backbone"]), Vocabulary(content["words"])
        return cls(folder, backbone, vocabulary, photos, content.get("text", ()))

    def save(self) -> None:
        """Writes `dataset.json` atomically."""
        names = [field.name for field in dataclasses.fields(Photo)]
        content = {
            "backbone": dataclasses.asdict(self.backbone),
            "words": self.vocabulary.words,
            "photos": [{name: getattr(photo, name) for name in names} for photo in self.photos],
            "text": self.text,
        }
        FORMAT.write(self.folder / _FILE, content)

    def split(self, name: str) -> list[Photo]:
        """The photos of one split, of which there must be some."""
        photos = [photo for photo in self.photos if photo.split == name]
        if not photos:
            present = ", ".join(sorted({photo.split for photo in self.photos}))
            raise TpgnError(
                f"{self.folder}: has no {name} photos, only {present}. Choose another `split`, "
                f"or prepare it with `{name}_share` above 0."
            )
        return photos

    def training_captions(self) -> list[list[str]]:
        """The tokenized captions of each training photo, and then those of `text`."""
        return [*(photo.tokens for photo in self.split("train")), *self.text]

    def training_sentences(self, vocabulary: Vocabulary) -> list[list[int]]:
        """The same captions as word ids, each between the start and end tokens."""
        captions = (caption for group in self.training_captions() for caption in group)
        return [[START, *vocabulary.encode(caption.split(" ")), END] for caption in captions]

    def features_of(self, photos: list[Photo]) -> np.ndarray:
        """Reads the photos' features into memory, [photos, width]."""
        return np.asarray(self.features[[photo.row for photo in photos]])
