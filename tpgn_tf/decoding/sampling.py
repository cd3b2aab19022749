"""Drawing sequences at random, in graph operations."""

import dataclasses
from typing import Any

import tensorflow as tf

from tpgn_tf.decoding.search import NEVER, Generator, Hypotheses, select_rows, while_rows_remain


@dataclasses.dataclass(frozen=True)
class Sampling:
    """Draws one sequence for each row.

    Attributes:
      temperature: Divides the log-probabilities.
      top_k: If not 0, only this many of the likeliest actions can be drawn.
      greedy_below: When the likeliest action has a lower id than this, it is simply taken. With
        the vocabulary's size and `top_k` = 5, this is R-RNN's decoder in section 5.4 of its paper.
    """

    temperature: float = 1.0
    top_k: int = 0
    greedy_below: int = 0

    def __call__(self, model: Generator, state: Any, steps: int, draws: Any) -> Hypotheses:
        """`draws`, [rows, steps] in [0, 1), are all the randomness, so no row affects another."""
        rows = tf.shape(draws)[0]

        def extend(step: tf.Tensor, live: Any, drawn: Hypotheses) -> tuple[Any, Hypotheses]:
            row, state = live
            log_probs, state = model.predict_action(state)
            draw = tf.gather(draws[:, step], row)
            if self.top_k:
                likeliest, ids = tf.math.top_k(log_probs, min(self.top_k, log_probs.shape[1]))
                action = tf.gather(ids, _choose(likeliest, self.temperature, draw), batch_dims=1)
            else:
                action = _choose(log_probs, self.temperature, draw)
            if self.greedy_below:
                best = tf.argmax(log_probs, 1, tf.int32)
                action = tf.where(best < self.greedy_below, best, action)
            state, finished = model.take_action(state, action)
            place = tf.stack([row, tf.fill(tf.shape(row), step)], 1)
            log_prob = tf.gather(log_probs, action, batch_dims=1)
            return select_rows((row, state), tf.where(~finished)[:, 0]), Hypotheses(
                tf.tensor_scatter_nd_update(drawn.actions, place, action),
                tf.tensor_scatter_nd_add(drawn.log_probs, row[:, None], log_prob),
            )

        nothing = Hypotheses(tf.zeros([rows, steps], tf.int32), tf.zeros([rows]))
        drawn = while_rows_remain(extend, steps, (tf.range(rows), state), nothing)
        return Hypotheses(drawn.actions[:, None], drawn.log_probs[:, None])


def _choose(log_probs: tf.Tensor, temperature: float, draw: tf.Tensor) -> tf.Tensor:
    """Inverts each row's cumulative distribution. Rounding can never pick a forbidden action."""
    shifted = log_probs - tf.reduce_max(log_probs, axis=1, keepdims=True)
    cumulative = tf.cumsum(tf.exp(shifted / temperature), axis=1)
    reached = cumulative >= draw[:, None] * cumulative[:, -1:]
    return tf.argmax(tf.cast(reached & (log_probs > NEVER), tf.int32), 1, tf.int32)
