"""Captions as arrays of ids, and the batches that a model reads."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence

import numpy as np
import tensorflow as tf

from tpgn_tf.data.dataset import Photo
from tpgn_tf.text.vocabulary import END, PAD, Vocabulary

Batch = dict[str, np.ndarray]


def batch_signature(batch: Batch) -> dict[str, tf.TensorSpec]:
    """Describes every batch of this kind. Only the width of the features is fixed."""
    return {
        name: tf.TensorSpec([None, a.shape[1]] if name == "features" else [None] * a.ndim, a.dtype)
        for name, a in batch.items()
    }


@dataclasses.dataclass(frozen=True)
class Ragged:
    """Rows of different lengths, kept in one array."""

    values: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, rows: Iterable[Sequence[int]]) -> "Ragged":
        rows = list(rows)
        lengths = np.fromiter(map(len, rows), np.int32, len(rows))
        values = np.fromiter(itertools.chain.from_iterable(rows), np.int32)
        return cls(values, np.cumsum(lengths) - lengths, lengths)

    def padded(self, rows: np.ndarray, fill: int = PAD) -> np.ndarray:
        """The chosen rows as one matrix, as wide as the longest."""
        columns = np.arange(self.lengths[rows].max(initial=1))
        real = columns < self.lengths[rows, None]
        matrix = np.full(real.shape, fill, np.int32)
        matrix[real] = self.values[(self.starts[rows, None] + columns)[real]]
        return matrix


class Examples:
    """Sentences, each with or without a photo.

    A batch has "features" [batch, width], which are zero where there is no photo; "words"
    [batch, time], the words to predict, padded; and "weights" [batch], by which each sentence's
    cross-entropy is multiplied.

    Attributes:
      has_photo: [sentences]. Those without one come last.
      rows: [sentences]. The row of its photo in `features` or, without one, its group in the text.
    """

    def __init__(
        self,
        features: np.ndarray,
        rows: Sequence[int],
        sentences: Iterable[Sequence[int]],
        text_groups: Sequence[int] = (),
    ) -> None:
        self.features, self.rows = features, np.array([*rows, *text_groups], np.int64)
        self.has_photo = np.arange(len(self.rows)) < len(rows)
        self.words = Ragged.of(sentences)

    @classmethod
    def of_captions(
        cls,
        features: np.ndarray,
        photos: Sequence[Photo],
        vocabulary: Vocabulary,
        text: Sequence[list[str]] = (),
    ) -> "Examples":
        """Every caption of the photos and then of the text, with the end token."""
        captions = itertools.chain(*(photo.tokens for photo in photos), *text)
        return cls(
            features,
            [photo.row for photo in photos for _ in photo.tokens],
            ([*vocabulary.encode(caption.split(" ")), END] for caption in captions),
            [index for index, group in enumerate(text) for _ in group],
        )

    def __len__(self) -> int:
        return len(self.rows)

    def batch(self, indices: np.ndarray) -> Batch:
        """The examples with these indices."""
        has_photo = self.has_photo[indices]
        features = np.zeros((len(indices), self.features.shape[1]), np.float32)
        features[has_photo] = self.features[self.rows[indices][has_photo]]
        return {
            "features": features,
            "words": self.words.padded(indices),
            "weights": np.ones(len(indices), np.float32),
        }
