"""Keeps a model that learns from a few photos from forgetting all the others.

Its first training photos are gone, but its `Confidence` holds compressed features of some. What it
says of those, before it changes, is mixed into every batch.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tpgn_tf.data.dataset import Dataset, Photo
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.io import progress
from tpgn_tf.io.formats import Format
from tpgn_tf.models import storage
from tpgn_tf.models.base import Captioner, SentenceModel
from tpgn_tf.models.examples import Batch

FORMAT = Format("tpgn-tf rehearsal", 1)
FILE = "rehearsal.npz"
_PHOTOS = 2048


@dataclasses.dataclass(frozen=True)
class Memories:
    """Features [photos, width], with the tokens of each one's caption and any tree."""

    features: np.ndarray
    tokens: list[str]
    trees: list[str | None]

    @classmethod
    def of(cls, model: SentenceModel, dataset: Dataset) -> "Memories":
        if not (isinstance(model, Captioner) and model.confidence):
            progress.warn("`init_from` holds no features of its photos, so nothing is rehearsed.")
            return cls(np.zeros((0, model.spec.feature_width), np.float16), [], [])
        like = dataset.features_of(dataset.split("train")[:_PHOTOS])
        features = model.confidence.recalled(like)[:_PHOTOS].astype(np.float16)
        progress.say(f"Captioning {len(features):,} photos that the model remembers, to rehearse.")
        captions = Decoder(model).best(features.astype(np.float32))
        return cls(features, [" ".join(c.words) for c in captions], [c.tree for c in captions])

    @classmethod
    def read(cls, run_dir: Path) -> "Memories":
        content, arrays = storage.read_archive(run_dir / FILE, FORMAT)
        return cls(arrays["features"], content["tokens"], content["trees"])

    def write(self, run_dir: Path) -> None:
        """A resumed run then has no need of the model that it began from."""
        content = {"tokens": self.tokens, "trees": self.trees}
        storage.write_archive(run_dir / FILE, FORMAT, content, {"features": self.features})


class Rehearsal:
    """Teacher forcing, with `ratio` remembered captions beside each one of the data set.

    It has the attributes of `TeacherForcing`. An epoch goes over the data set's captions, and
    takes no more of the others than there are, so they matter less as the data set grows.
    """

    def __init__(
        self,
        model: SentenceModel,
        dataset: Dataset,
        memories: Memories,
        ratio: float,
        batch_size: int,
    ) -> None:
        own = dataset.split("train")
        features = np.vstack([dataset.features_of(own), memories.features])
        photos = [dataclasses.replace(photo, row=row) for row, photo in enumerate(own)]
        for tokens, tree in zip(memories.tokens, memories.trees, strict=True):
            photos.append(Photo("", "", None, "train", len(photos), [], [tokens], [tree]))
        self._examples = model.examples(features, photos)
        self.rows = self._examples.rows[self._examples.rows < len(own)]
        self.lengths, self.batch_size = self._examples.words.lengths[: len(self.rows)], batch_size
        self.ratio = min(ratio, len(self._examples) / len(self.rows) - 1)

    def batch(self, indices: np.ndarray, seed: Sequence[int]) -> Batch:
        random, count = np.random.default_rng([*seed, indices[0]]), self.ratio * len(indices)
        remembered = random.integers(len(self.rows), len(self._examples), round(count))
        return self._examples.batch(np.append(indices, remembered))
