"""The loss, and the compiled training step. Its shapes are free, so it is traced once."""

import warnings
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tpgn_tf.errors import UsageError
from tpgn_tf.models.base import SentenceModel
from tpgn_tf.models.examples import Batch, batch_signature
from tpgn_tf.training import distribution, losses
from tpgn_tf.training.config import TrainConfig
from tpgn_tf.training.optimizer import Adam

# The gradient of a gathered activation is meant to become dense.
warnings.filterwarnings("ignore", "Converting sparse IndexedSlices")

# Each replica has this many streams of random numbers. The models' dropouts take the first.
_STREAMS, _TERMS_STREAM, _KERAS_STREAM = 8, 6, 7


class Loss(keras.layers.Layer):
    """Maps a batch to the named terms of its loss, each weighted and summed over the words.

    It is a layer so that Keras hands `training` to every layer below, and gathers their `losses`.
    """

    def __init__(self, model: SentenceModel, config: TrainConfig) -> None:
        super().__init__()
        self.model, self.built = model, True
        self._terms = losses.terms(config.loss, getattr(model.spec.config, "interchange", 0))

    def call(self, batch: dict[str, Any], seed: Any, training: bool = False) -> dict[str, Any]:
        predictions = self.model.teacher_force(batch, seed)
        parts = [prediction.cross_entropy() for prediction in predictions.values()]
        weighted = [tf.reduce_sum(p.values * tf.gather(batch["weights"], p.rows)) for p in parts]
        sums = {losses.CROSS_ENTROPY: tf.add_n(weighted)}
        for name, (term, weight) in self._terms.items():
            if "words" not in predictions:
                raise UsageError(f"`loss={name}` is of words, and an {self.model.name} has none.")
            values = term(self.model, predictions["words"], _stream(seed, _TERMS_STREAM))
            sums[name] = weight * tf.reduce_sum(values)
        return sums


class TrainStep:
    """One update of a model that was created under the strategy's scope.

    Args:
      words_per_batch: Divides the terms. It is the mean over the data and not each batch's own
        count, which would give more weight to the words of short captions.
    """

    def __init__(
        self, model: SentenceModel, config: TrainConfig, strategy: Any, words_per_batch: float
    ) -> None:
        self._model, self._config, self._strategy = model, config, strategy
        self._loss, self._words_per_batch = Loss(model, config), words_per_batch
        self._replicas = distribution.local_replicas(strategy)
        self._compiled: Any = None
        with strategy.scope():
            self.optimizer = model.optimizer = Adam(model, config)

    def __call__(
        self, collate: Callable[[np.ndarray], Batch], items: np.ndarray
    ) -> dict[str, float]:
        """Trains on these items, shared among the replicas.

        Returns:
          The loss of an average word, its terms if there are several, and "gradient_norm".
        """
        count = self._strategy.num_replicas_in_sync
        shares = [items[replica::count] for replica in self._replicas]
        # A replica without a share must still run, and its terms then count for nothing.
        inputs = [(collate(share if len(share) else items[:1]), len(share) > 0) for share in shares]
        if self._compiled is None:
            specs = [(batch_signature(batch), tf.TensorSpec([], tf.bool)) for batch, _ in inputs]
            self._compiled = tf.function(self._step, input_signature=[specs], autograph=False)
        return {name: float(value) for name, value in self._compiled(inputs).items()}

    def _step(self, inputs: list[Any]) -> dict[str, tf.Tensor]:
        strategy, step = self._strategy, tf.cast(self.optimizer.iterations.value, tf.int64)

        def replica_inputs(context: Any) -> tuple[Any, ...]:
            replica = context.replica_id_in_sync_group
            stream = (self._config.seed * context.num_replicas_in_sync + replica) * _STREAMS
            return *inputs[self._replicas.index(replica)], tf.stack([stream, step])

        each = strategy.experimental_distribute_values_from_function(replica_inputs)
        totals, gradients = strategy.run(self._gradients, each)
        norm = self.optimizer.update(strategy, gradients, step)
        sums, words, penalty = tf.nest.map_structure(
            lambda x: strategy.reduce("SUM", x, axis=None), totals
        )
        terms = {name: total / words for name, total in sums.items()} | penalty
        logs = {losses.TOTAL: tf.add_n(list(terms.values())), "gradient_norm": norm}
        return logs | terms if len(terms) > 1 else logs

    @tf.autograph.experimental.do_not_convert
    def _gradients(self, batch: dict[str, Any], counts: Any, seed: Any) -> tuple[Any, list[Any]]:
        share, replicas = tf.cast(counts, tf.float32), self._strategy.num_replicas_in_sync
        self._seed_layers(_stream(seed, _KERAS_STREAM))
        with tf.GradientTape() as tape:
            sums = {name: share * x for name, x in self._loss(batch, seed, training=True).items()}
            loss, penalty = tf.add_n(list(sums.values())) / self._words_per_batch, {}
            if added := [tf.reduce_sum(each) for each in self._loss.losses]:
                penalty = {losses.REGULARIZATION: tf.add_n(added) / replicas}
                loss += penalty[losses.REGULARIZATION]
        variables = [weight.value for weight in self._model.trainable_weights]
        gradients = tape.gradient(loss, variables, unconnected_gradients="zero")
        words = share * tf.math.count_nonzero(batch["words"], dtype=tf.float32)
        return (sums, words, penalty), [tf.convert_to_tensor(gradient) for gradient in gradients]

    def _seed_layers(self, seed: Any) -> None:
        """Keras's random layers then depend on the seed and the step alone, as our dropout does."""
        stored = set(map(id, self._model.weights))
        states = [v for v in self._model.variables if id(v) not in stored and "seed" in v.name]
        if states:
            seeds = tf.random.stateless_uniform([len(states), 2], seed, 0, 2**30, tf.int64)
            for state, value in zip(states, tf.unstack(seeds), strict=True):
                state.assign(tf.cast(value, state.dtype))


def _stream(seed: Any, stream: int) -> tf.Tensor:
    return seed + tf.constant([stream, 0], tf.int64)
