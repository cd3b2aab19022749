"""What an epoch goes over, and the batches of likelihood training."""

from collections.abc import Sequence

import numpy as np

from tpgn_tf.data import order
from tpgn_tf.data.features.synthetic import SyntheticFeatures
from tpgn_tf.models.examples import Batch, Examples
from tpgn_tf.training.config import TrainConfig


class Batches:
    """Deals items into batches. Both the deal and a batch depend only on the seed and the step.

    Args:
      has_photo, lengths: Of each item. Items of about one length go together.
      size: The items in a batch.
    """

    def __init__(
        self, has_photo: np.ndarray, lengths: np.ndarray, size: int, config: TrainConfig
    ) -> None:
        self.has_photo, self.lengths, self.size, self.config = has_photo, lengths, size, config

    def epoch(self, epoch: int) -> list[np.ndarray]:
        """The items of each batch."""
        seed = self.config.seed
        items = order.epoch_items(self.has_photo, self.config.text_share, seed, epoch)
        batches = order.epoch_batches(self.lengths[items], self.size, seed, epoch)
        return [items[batch] for batch in batches]

    def batch(self, items: np.ndarray, seed: Sequence[int]) -> Batch:
        raise NotImplementedError


class TeacherForcing(Batches):
    """The items are the true captions."""

    def __init__(
        self, examples: Examples, synthetic: SyntheticFeatures | None, config: TrainConfig
    ) -> None:
        super().__init__(examples.has_photo, examples.words.lengths, config.batch_size, config)
        self._examples, self._synthetic = examples, synthetic

    def batch(self, items: np.ndarray, seed: Sequence[int]) -> Batch:
        batch, text = self._examples.batch(items), ~self.has_photo[items]
        if self._synthetic and text.any():
            batch["features"][text] = self._synthetic(self._examples.rows[items[text]], seed)
        return batch
