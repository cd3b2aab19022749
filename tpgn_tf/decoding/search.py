"""What every search shares: its view of a model, its result, and a loop that drops ended rows."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import tensorflow as tf

NEVER = -1e29  # Below this, a log-probability stands for something that is not allowed.


class Generator(Protocol):
    """The two methods of a `Captioner` that a search calls."""

    def predict_action(self, state: Any) -> tuple[tf.Tensor, Any]: ...

    def take_action(self, state: Any, action: Any) -> tuple[Any, tf.Tensor]: ...


class Hypotheses(NamedTuple):
    """Each photo's candidates, best first.

    Attributes:
      actions: [photos, candidates, steps], padded with 0.
      log_probs: [photos, candidates]; below NEVER where the search found too few.
    """

    actions: tf.Tensor
    log_probs: tf.Tensor

    def ranked_by(self, score: tf.Tensor) -> "Hypotheses":
        order = tf.math.top_k(score, tf.shape(score)[1]).indices
        return Hypotheses(*(tf.gather(values, order, batch_dims=1) for values in self))


def select_rows(nest: Any, rows: tf.Tensor) -> Any:
    """Keeps these rows of every tensor, in this order."""
    return tf.nest.map_structure(lambda tensor: tf.gather(tensor, rows), nest)


def while_rows_remain(body: Callable[..., Any], steps: int, live: Any, ended: Any) -> Any:
    """Repeats `live, ended = body(step, live, ended)`, and returns `ended`.

    It stops after `steps`, or when `live`, whose tensors may lose and gain rows, has none.
    """
    any_rows = tf.nest.map_structure(lambda t: tf.TensorShape([None, *t.shape[1:]]), live)
    unchanged = tf.nest.map_structure(lambda t: t.shape, ended)
    return tf.while_loop(
        lambda step, live, _: (step < steps) & (tf.shape(tf.nest.flatten(live)[0])[0] > 0),
        lambda step, live, ended: (step + 1, *body(step, live, ended)),
        (0, live, ended),
        shape_invariants=(tf.TensorShape([]), any_rows, unchanged),
    )[2]
