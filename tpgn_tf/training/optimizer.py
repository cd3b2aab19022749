"""Adam with clipping, L2 and a running average of the weights, for any `tf.distribute` strategy."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tpgn_tf.models import weights
from tpgn_tf.training.config import TrainConfig

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8
_USUAL_FAN_IN, _LEAST_FAN_IN = 512, 25
_SLOTS = ("momentum", "velocity", "average")


class Adam(keras.optimizers.Optimizer):
    """Callbacks see a Keras optimizer, with its `learning_rate` and `iterations`.

    The update is our own. Keras clips each replica's gradient before they are summed, so its result
    changes with the number of devices. This clips the sum, and uses TensorFlow's fused kernel.
    Create it under the strategy's scope.
    """

    def __init__(self, model: keras.Layer, config: TrainConfig) -> None:
        super().__init__(learning_rate=config.learning_rate, name="adam")
        names = {id(weight): name for name, weight in weights.named(model).items()}
        self._config, self._named = config, {names[id(w)]: w for w in model.trainable_weights}
        self.build(model.trainable_weights)
        self._slots = {
            f"{slot}/{name}": self.add_variable_from_reference(weight, slot)
            for name, weight in self._named.items()
            for slot in _SLOTS
        }
        for name, weight in self._named.items():
            self._slots[f"average/{name}"].assign(weight)

    def update(self, strategy: Any, gradients: Sequence[Any], step: Any) -> tf.Tensor:
        """Takes step number `step`, from 0, along the sum of the replicas' gradients.

        Returns:
          The norm of the gradient before clipping.
        """
        config, count = self._config, tf.cast(step + 1, tf.float32)
        variables = [weight.value for weight in self._named.values()]
        pairs = list(zip(gradients, variables, strict=True))
        summed = strategy.extended.batch_reduce_to(tf.distribute.ReduceOp.SUM, pairs)
        norm = tf.linalg.global_norm([strategy.experimental_local_results(g)[0] for g in summed])
        clip = tf.minimum(1.0, config.clip_norm / norm) if config.clip_norm else 1.0
        forget = 1 - tf.minimum(config.average, count / (count + 9))  # A short memory at first.

        def apply(variable: Any, gradient: Any, *slots: Any, rate: Any, constraint: Any) -> None:
            momentum, velocity, average = slots
            tf.raw_ops.ResourceApplyAdam(
                var=variable.handle,
                m=momentum.handle,
                v=velocity.handle,
                beta1_power=_BETA1**count,
                beta2_power=_BETA2**count,
                lr=rate,
                beta1=_BETA1,
                beta2=_BETA2,
                epsilon=_EPSILON,
                grad=gradient * clip + config.l2 * variable if config.l2 else gradient * clip,
            )
            if constraint is not None:
                variable.assign(constraint(variable), read_value=False)
            average.assign_sub(forget * (average - variable), read_value=False)

        for (name, weight), gradient in zip(self._named.items(), summed, strict=True):
            slots = [self._slots[f"{slot}/{name}"].value for slot in _SLOTS]
            rate = self.learning_rate * self._rate_factor(name, weight.shape)
            own = functools.partial(apply, rate=rate, constraint=weight.constraint)
            strategy.extended.update(weight.value, own, args=(gradient, *slots))
        self.iterations.value.assign_add(1)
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
        """The running average of each weight, within its constraint, by the weight's name."""
        found = {}
        for name, weight in self._named.items():
            average = self._slots[f"average/{name}"].numpy()
            found[name] = np.asarray(weight.constraint(average) if weight.constraint else average)
        return found

    def state(self) -> dict[str, np.ndarray]:
        return {name: slot.numpy() for name, slot in self._slots.items()}

    def restore(self, state: Mapping[str, np.ndarray], step: int) -> None:
        self.iterations.assign(step)
        for name, slot in self._slots.items():
            slot.assign(state[name])
