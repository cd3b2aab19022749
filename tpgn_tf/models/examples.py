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
    """Sentences, each with the row of its photo in `features`.

    A batch has "features" [batch, width]; "words" [batch, time], the words to predict, padded; and
    "weights" [batch], by which each sentence's loss is multiplied. A sentence without a photo has a
    row below zero, and features of zero.
    """

    def __init__(
        self, features: np.ndarray, rows: Sequence[int], sentences: Iterable[Sequence[int]]
    ) -> None:
        self.features, self.rows = features, np.asarray(rows, np.int64)
        self.words = Ragged.of(sentences)

    @classmethod
    def of_captions(
        cls, features: np.ndarray, photos: Sequence[Photo], vocabulary: Vocabulary
    ) -> "Examples":
        """Every caption of the photos, with the end token."""
        captions = (tokens for photo in photos for tokens in photo.tokens)
        rows = [photo.row for photo in photos for _ in photo.tokens]
        return cls(features, rows, ([*vocabulary.encode(c.split(" ")), END] for c in captions))

    def __len__(self) -> int:
        return len(self.rows)

    def batch(self, indices: np.ndarray) -> Batch:
        """The examples with these indices."""
        rows = self.rows[indices]
        features = np.asarray(self.features[np.maximum(rows, 0)], np.float32)
        return {
            "features": features * (rows >= 0)[:, None],
            "words": self.words.padded(indices),
            "weights": np.ones(len(indices), np.float32),
        }
