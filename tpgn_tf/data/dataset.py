"""A prepared data set: `dataset.json` beside a feature store.

Captions are kept as text, so that a model with any vocabulary can encode them.
"""

import dataclasses
from pathlib import Path

import numpy as np

from tpgn_tf.data.backbone_spec import BackboneSpec
from tpgn_tf.data.feature_store import FeatureStore
from tpgn_tf.data.vocabulary import Vocabulary
from tpgn_tf.errors import TpgnError
from tpgn_tf.formats import Format

FORMAT = Format("tpgn-tf dataset", 1)
SPLITS = ("train", "val", "test")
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
    """Photos, their features, and the vocabulary of their training captions."""

    def __init__(
        self, folder: Path, backbone: BackboneSpec, vocabulary: Vocabulary, photos: list[Photo]
    ) -> None:
        self.folder, self.backbone = folder, backbone
        self.vocabulary, self.photos = vocabulary, photos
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
        return cls(
            folder, BackboneSpec(**content["backbone"]), Vocabulary(content["words"]), photos
        )

    def save(self) -> None:
        """Writes `dataset.json` atomically."""
        names = [field.name for field in dataclasses.fields(Photo)]
        content = {
            "backbone": dataclasses.asdict(self.backbone),
            "words": self.vocabulary.words,
            "photos": [{name: getattr(photo, name) for name in names} for photo in self.photos],
        }
        FORMAT.write(self.folder / _FILE, content)

    def split(self, name: str) -> list[Photo]:
        """The photos of one split, of which there must be some."""
        photos = [photo for photo in self.photos if photo.split == name]
        if not photos:
            present = ", ".join(sorted({photo.split for photo in self.photos}))
            raise TpgnError(
                f"{self.folder}: has no {name} photos, only {present}. Choose another --split, "
                f"or prepare it with --{name}_share above 0."
            )
        return photos

    def features_of(self, photos: list[Photo]) -> np.ndarray:
        """Reads the photos' features into memory, [photos, width]."""
        return np.asarray(self.features[[photo.row for photo in photos]])
