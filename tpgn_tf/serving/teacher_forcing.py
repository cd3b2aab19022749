"""Has a captioner read given words in graph operations, with or without an intervention.

It repeats `read_word`. A model's own `outputs` may run a Keras LSTM, which on a machine with a GPU
traces to cuDNN operations that no other machine can serve.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from tpgn_tf.errors import UsageError
from tpgn_tf.models.recurrence import shift_right
from tpgn_tf.models.role_captioner import RoleCaptioner
from tpgn_tf.text.vocabulary import PAD


class Steps(NamedTuple):
    """What each word was predicted from. Each tensor is [batch, time, …].

    Attributes:
      log_probs: Of the whole vocabulary.
      values: As in a `Trace`.
    """

    log_probs: tf.Tensor
    values: dict[str, tf.Tensor]


def editable_widths(model: Any) -> dict[str, int]:
    """Those of S and u, or nothing for a model that takes no intervention."""
    if not isinstance(model, RoleCaptioner):
        return {}
    try:
        model.require_emit("intervene")
    except UsageError:
        return {}
    content, role = model.split(model.first_memory(tf.zeros([1, model.spec.feature_width])))
    return {"S": content.shape[1], "u": role.shape[1]}


def read_words(model: Any, features: Any, words: Any, edits: Mapping[str, Any]) -> Steps:
    """Reads words [batch, time], as far as the longest row goes. Later steps are zeros.

    Args:
      edits: Nothing, or both "S" and "u", [batch, time, width], with NaN wherever the model's own
        value stays. An edited S is also what the next step reads.
    """

    def step(memory: Any, word: Any, edit: Mapping[str, Any]) -> tuple[Any, ...]:
        output, memory = model.read_word(word, memory)
        if not edit:
            return memory, output, model.named_values(output, memory)
        content, role = map(_edited, model.split(memory), (edit["S"], edit["u"]))
        output, memory = model.emit(content, role), model.with_content(memory, content)
        return memory, output, model.named_values(output, memory) | {"u": role}

    longest = tf.reduce_max(tf.math.count_nonzero(words != PAD, 1, dtype=tf.int32))
    count = tf.maximum(longest, 2)  # A scan cannot be empty.
    given = _each(_swapped, (shift_right(words), dict(edits)))
    first = step(model.first_memory(features), *_each(lambda x: x[0], given))
    rest = tf.scan(lambda last, x: step(last[0], *x), _each(lambda x: x[1:count], given), first)
    outputs, values = _each(lambda a, b: _swapped(tf.concat([a[None], b], 0)), first[1:], rest[1:])

    logits = model.readout(tf.reshape(outputs, [-1, outputs.shape[-1]]))
    log_probs = tf.reshape(tf.nn.log_softmax(logits), [-1, count, logits.shape[-1]])

    def padded(x: tf.Tensor) -> tf.Tensor:
        widths = [[0, 0], [0, words.shape[1] - count]] + [[0, 0]] * (x.shape.rank - 2)
        return tf.ensure_shape(tf.pad(x, widths), [None, words.shape[1], *x.shape[2:]])

    return _each(padded, Steps(log_probs, values))


def _edited(own: tf.Tensor, edit: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.math.is_nan(edit), own, edit)


def _swapped(x: tf.Tensor) -> tf.Tensor:
    """Swaps the batch and the time."""
    return tf.transpose(x, [1, 0, *range(2, x.shape.rank)])


_each = tf.nest.map_structure
