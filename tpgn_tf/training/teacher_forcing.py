"""The likelihood objective: batches of the true captions."""

from collections.abc import Sequence

import numpy as np

from tpgn_tf.data.features.synthetic import TrainingFeatures
from tpgn_tf.models.examples import Batch, Examples


class TeacherForcing:
    """An epoch goes over captions.

    Attributes:
      rows, lengths: Each item's row of features, and its length, by which batches are bucketed.
      batch_size: In items.
    """

    def __init__(self, examples: Examples, features: TrainingFeatures, batch_size: int) -> None:
        self._examples, self._features = examples, features
        self.rows, self.lengths, self.batch_size = examples.rows, examples.words.lengths, batch_size

    def batch(self, indices: np.ndarray, seed: Sequence[int]) -> Batch:
        features = self._features(self.rows[indices], seed)
        return self._examples.batch(indices) | {"features": features}
