"""Adam with clipping, L2 and a running average of the weights, for any `tf.distribute` strategy.

A Keras optimizer clips each replica's gradient before they are summed, so its result changes with
the number of devices. This one clips the sum, and uses TensorFlow's fused Adam kernel.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tpgn_tf.training.config import TrainConfig

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8
_USUAL_FAN_IN, _LEAST_FAN_IN = 512, 25
_SLOTS = ("momentum", "velocity", "average")


class Optimizer:
    """Create it under the strategy's scope, with the trainable `tf.Variable`s by name."""

    def __init__(self, weights: Mapping[str, Any], config: TrainConfig) -> None:
        self.weights, self._config = weights, config
        self._slots = {
            f"{slot}/{name}": tf.Variable(weight if slot == "average" else tf.zeros_like(weight))
            for name, weight in weights.items()
            for slot in _SLOTS
        }

    def apply(self, strategy: Any, gradients: Sequence[Any], rate: Any, step: Any) -> tf.Tensor:
        """Takes step number `step`, from 0, along the replicas' summed gradients.

        Returns:
          The norm of the gradient before clipping.
        """
        config, count = self._config, tf.cast(step + 1, tf.float32)
        pairs = list(zip(gradients, self.weights.values(), strict=True))
        summed = strategy.extended.batch_reduce_to(tf.distribute.ReduceOp.SUM, pairs)
        norm = tf.linalg.global_norm([strategy.experimental_local_results(g)[0] for g in summed])
        clip = tf.minimum(1.0, config.clip_norm / norm) if config.clip_norm else 1.0
        forget = 1 - tf.minimum(config.average, count / (count + 9))  # A short memory at first.

        def update(weight: Any, gradient: Any, *slots: Any, rate: Any) -> None:
            momentum, velocity, average = slots
            gradient = gradient * clip + config.l2 * weight if config.l2 else gradient * clip
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle,
                m=momentum.handle,
                v=velocity.handle,
                beta1_power=_BETA1**count,
                beta2_power=_BETA2**count,
                lr=rate,
                beta1=_BETA1,
                beta2=_BETA2,
                epsilon=_EPSILON,
                grad=gradient,
            )
            average.assign_sub(forget * (average - weight), read_value=False)

        for (name, weight), gradient in zip(self.weights.items(), summed, strict=True):
            slots = [self._slots[f"{slot}/{name}"] for slot in _SLOTS]
            own = functools.partial(update, rate=rate * self._rate_factor(name, weight.shape))
            strategy.extended.update(weight, own, args=(gradient, *slots))
        return norm

    def _rate_factor(self, name: str, shape: Sequence[int]) -> float:
        """Adam moves every weight equally far, so a kernel with few inputs hardly moves its output.

        TPGN reads words through 50 inputs and roles through 25, beside 625 for Ŝ and 2,048 for v.
        A table with a row for each word goes by the width of a row.
        """
        if len(shape) != 2:
            return 1.0
        inputs = shape[1] if name.endswith(("embeddings", "table")) else shape[0]
        return (_USUAL_FAN_IN / max(inputs, _LEAST_FAN_IN)) ** self._config.fan_in_power

    def averages(self) -> dict[str, np.ndarray]:
        """The running average of each weight, by the weight's name."""
        return {name: self._slots[f"average/{name}"].numpy() for name in self.weights}

    def state(self) -> dict[str, np.ndarray]:
        """All that `restore` needs."""
        return {name: slot.numpy() for name, slot in self._slots.items()}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Continues from a `state`."""
        for name, slot in self._slots.items():
            slot.assign(arrays[name])
