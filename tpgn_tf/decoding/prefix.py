"""Makes any search begin with given actions."""

import dataclasses
from typing import Any

import tensorflow as tf

from tpgn_tf.decoding.search import NEVER, Generator


@dataclasses.dataclass(frozen=True, eq=False)
class Prefixed:
    """A generator that allows only the actions of `prefix` until it is used up.

    They keep their log-probabilities. Its state is the inner one, with each row's step.
    """

    inner: Generator
    prefix: tf.Tensor

    def start(self, state: Any) -> Any:
        return state, tf.zeros(tf.shape(tf.nest.flatten(state)[0])[:1], tf.int32)

    def predict_action(self, state: Any) -> tuple[tf.Tensor, Any]:
        (log_probs, inner), step = self.inner.predict_action(state[0]), state[1]
        last = tf.size(self.prefix) - 1
        wanted = tf.gather(self.prefix, tf.minimum(step, last))
        allowed = (step > last)[:, None] | (tf.range(log_probs.shape[1]) == wanted[:, None])
        return tf.where(allowed, log_probs, 10 * NEVER), (inner, step)

    def take_action(self, state: Any, action: Any) -> tuple[Any, tf.Tensor]:
        inner, finished = self.inner.take_action(state[0], action)
        return (inner, state[1] + 1), finished
