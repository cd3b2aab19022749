"""Replay, which keeps a model that learns from a few photos from forgetting all the others.

Its first training photos are gone, but its `Confidence` holds compressed features of some. What it
says of those, before it changes, is mixed into every batch.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tpgn_tf.data.dataset import Dataset, Photo
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.errors import UsageError
from tpgn_tf.io import progress
from tpgn_tf.io.formats import Format
from tpgn_tf.models import storage
from tpgn_tf.models.base import Captioner, SentenceModel
from tpgn_tf.models.examples import Batch, Examples
from tpgn_tf.training.batches import Batches
from tpgn_tf.training.config import TrainConfig

FORMAT = Format("tpgn-tf rehearsal", 1)
FILE = "rehearsal.npz"
_PHOTOS = 2048


@dataclasses.dataclass(frozen=True)
class ReplayBuffer:
    """Features [photos, width], with the tokens of each one's caption and any tree."""

    features: np.ndarray
    tokens: list[str]
    trees: list[str | None]

    @classmethod
    def of(cls, parent: SentenceModel, dataset: Dataset) -> "ReplayBuffer":
        if not (isinstance(parent, Captioner) and parent.confidence):
            raise UsageError(
                "`rehearsal` replays photos from the confidence of `init_from`, which has none. "
                "Fit one with `tpgn average --data_dir` on its own data, or set `rehearsal=0`."
            )
        like = dataset.features_of(dataset.split("train")[:_PHOTOS])
        features = parent.confidence.recalled(like)[:_PHOTOS].astype(np.float16)
        progress.say(f"Captioning {len(features):,} of the model's first photos, to replay.")
        captions = Decoder(parent).best(features.astype(np.float32))
        return cls(features, [" ".join(c.words) for c in captions], [c.tree for c in captions])

    def sparing_new_words(self, model: SentenceModel, known: int) -> "ReplayBuffer":
        """Without the photos to which `model` gives a word after its first `known` tokens.

        Their old captions would teach it to drop that word again.
        """
        new = set(model.spec.vocabulary.tokens[known:])
        if not (new and isinstance(model, Captioner)):
            return self
        captions = Decoder(model).best(self.features.astype(np.float32))
        kept = [row for row, caption in enumerate(captions) if new.isdisjoint(caption.words)]
        tokens, trees = [self.tokens[row] for row in kept], [self.trees[row] for row in kept]
        return ReplayBuffer(self.features[kept], tokens, trees)

    @classmethod
    def read(cls, run_dir: Path) -> "ReplayBuffer":
        content, arrays = storage.read_archive(run_dir / FILE, FORMAT)
        return cls(arrays["features"], content["tokens"], content["trees"])

    def write(self, run_dir: Path) -> None:
        """A resumed run then has no need of the model that it began from."""
        content = {"tokens": self.tokens, "trees": self.trees}
        storage.write_archive(run_dir / FILE, FORMAT, content, {"features": self.features})

    def examples_after(self, dataset: Dataset, model: SentenceModel) -> Examples:
        """The training photos' captions, and then the buffer's."""
        own = dataset.split("train")
        photos = [dataclasses.replace(photo, row=row) for row, photo in enumerate(own)]
        for tokens, tree in zip(self.tokens, self.trees, strict=True):
            photos.append(Photo("", "", None, "train", len(photos), [], [tokens], [tree]))
        return model.examples(np.vstack([dataset.features_of(own), self.features]), photos)


class Replay(Batches):
    """The items are the first `own` examples. A batch draws `rehearsal` times as many of the rest.

    An epoch replays no more captions than there are, so they matter less as the data set grows.
    """

    def __init__(self, examples: Examples, own: int, config: TrainConfig) -> None:
        lengths = examples.words.lengths[:own]
        super().__init__(examples.has_photo[:own], lengths, config.batch_size, config)
        self._examples, self._ratio = examples, min(config.rehearsal, len(examples) / own - 1)

    def batch(self, items: np.ndarray, seed: Sequence[int]) -> Batch:
        random, count = np.random.default_rng([*seed, items[0]]), round(self._ratio * len(items))
        replayed = random.integers(len(self.lengths), len(self._examples), count)
        return self._examples.batch(np.append(items, replayed))
