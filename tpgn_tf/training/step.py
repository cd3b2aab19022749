"""The compiled training step. Its shapes are free, so it is traced once for every batch."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tpgn_tf.models import weights
from tpgn_tf.models.base import SentenceModel
from tpgn_tf.models.examples import Batch, batch_signature
from tpgn_tf.training import distribution
from tpgn_tf.training.config import TrainConfig
from tpgn_tf.training.optimizer import Optimizer

# The gradient of a gathered activation is meant to become dense.
warnings.filterwarnings("ignore", "Converting sparse IndexedSlices")

_STREAMS = 8  # Dropout seeds kept apart for each replica.


def weighted_loss(model: SentenceModel, batch: dict[str, Any], seed: Any = None) -> tf.Tensor:
    """The sum of -log P over a batch's words and rules, each times its sentence's weight."""
    parts = model.surprisal(batch, seed).values()
    return tf.add_n([tf.reduce_sum(p.values * tf.gather(batch["weights"], p.rows)) for p in parts])


class TrainStep:
    """One update of a model that was created under the strategy's scope.

    Args:
      words_per_batch: Divides the loss. It is the mean over the data and not each batch's own
        count, which would give more weight to the words of short captions.
    """

    def __init__(
        self, model: SentenceModel, config: TrainConfig, strategy: Any, words_per_batch: float
    ) -> None:
        self._model, self._config, self._strategy = model, config, strategy
        self._words_per_batch = words_per_batch
        self._replicas = distribution.local_replicas(strategy)
        self._compiled: Any = None
        trained = {name: w.value for name, w in weights.named(model).items() if w.trainable}
        with strategy.scope():
            self.optimizer = Optimizer(trained, config)

    def __call__(
        self, collate: Callable[[np.ndarray], Batch], indices: np.ndarray, rate: float, step: int
    ) -> tuple[float, float]:
        """Trains on the examples `indices`, shared among the replicas.

        Returns:
          The summed loss, and the norm of the gradient.
        """
        batches = []
        for replica in self._replicas:
            share = indices[replica :: self._strategy.num_replicas_in_sync]
            batch = collate(share if len(share) else indices[:1])
            batches.append(batch | {"weights": batch["weights"] * bool(len(share))})
        if self._compiled is None:
            scalars = tf.TensorSpec([], tf.float32), tf.TensorSpec([], tf.int64)
            signature = [[batch_signature(batch) for batch in batches], *scalars]
            self._compiled = tf.function(self._step, input_signature=signature, autograph=False)
        loss, norm = self._compiled(batches, rate, step)
        return float(loss), float(norm)

    def _step(self, batches: list[Any], rate: Any, step: Any) -> tuple[tf.Tensor, tf.Tensor]:
        def inputs(context: Any) -> tuple[Any, tf.Tensor]:
            replica = context.replica_id_in_sync_group
            stream = (self._config.seed * context.num_replicas_in_sync + replica) * _STREAMS
            return batches[self._replicas.index(replica)], tf.stack([stream, step])

        strategy = self._strategy
        loss, gradients = strategy.run(
            self._gradients, strategy.experimental_distribute_values_from_function(inputs)
        )
        norm = self.optimizer.apply(strategy, gradients, rate, step)
        return strategy.reduce("SUM", loss, axis=None), norm

    @tf.autograph.experimental.do_not_convert
    def _gradients(self, batch: dict[str, Any], seed: Any) -> tuple[tf.Tensor, list[tf.Tensor]]:
        with tf.GradientTape() as tape:
            loss = weighted_loss(self._model, batch, seed)
            mean = loss / self._words_per_batch
        gradients = tape.gradient(
            mean, list(self.optimizer.weights.values()), unconnected_gradients="zero"
        )
        return loss, [tf.convert_to_tensor(gradient) for gradient in gradients]
