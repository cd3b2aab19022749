"""Has a captioner read given words in graph operations, with or without an intervention.

It repeats `read_word`. A model's own `outputs` may run a Keras LSTM, which on a machine with a GPU
traces to cuDNN operations that no other machine can serve.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from tpgn_tf.layers import TPGNCell
from tpgn_tf.models.tpgn.model import TPGN
from tpgn_tf.models.word_captioner import WordCaptioner, shift_right
from tpgn_tf.text.vocabulary import PAD


class Steps(NamedTuple):
    """What each word was predicted from. Each tensor is [batch, time, …].

    Attributes:
      log_probs: Of the whole vocabulary.
      values: As in a `Trace`.
    """

    log_probs: tf.Tensor
    values: dict[str, tf.Tensor]


def takes_edits(model: Any) -> bool:
    """Whether Ŝ and u can be changed between Eq. 18 and Eq. 17."""
    return isinstance(model, TPGN) and type(model.decoder.rnn.cell).call is TPGNCell.call


def read_words(model: WordCaptioner, features: Any, words: Any, edits: Mapping[str, Any]) -> Steps:
    """Reads words [batch, time], as far as the longest row goes. Later steps are zeros.

    Args:
      edits: Nothing, or for a model that `takes_edits` both "S" and "u", [batch, time, d²], with
        NaN wherever the model's own value stays. An edited Ŝ is also what the next step reads.
    """

    def step(memory: Any, word: Any, edit: Mapping[str, Any]) -> tuple[Any, ...]:
        output, memory = model.read_word(word, memory)
        values = model.named_values(output, memory)
        if edit:
            sentence, unbinding = (_edited(values[name], edit[name]) for name in ("S", "u"))
            output = model.decoder.rnn.cell.emit(sentence, unbinding)
            memory = [sentence, *memory[1:]]
            values = model.named_values(output, memory) | {"u": unbinding}
        return memory, output, values

    longest = tf.reduce_max(tf.math.count_nonzero(words != PAD, 1, dtype=tf.int32))
    count = tf.maximum(longest, 2)  # A scan cannot be empty.
    given = _each(_swapped, (shift_right(words), dict(edits)))
    first = step(model.first_memory(features), *_each(lambda x: x[0], given))
    rest = tf.scan(lambda last, x: step(last[0], *x), _each(lambda x: x[1:count], given), first)
    outputs, values = _each(lambda a, b: _swapped(tf.concat([a[None], b], 0)), first[1:], rest[1:])

    logits = model.readout.call(tf.reshape(outputs, [-1, outputs.shape[-1]]))
    log_probs = tf.reshape(tf.nn.log_softmax(logits), [-1, count, logits.shape[-1]])

    def padded(x: tf.Tensor) -> tf.Tensor:
        widths = [[0, 0], [0, words.shape[1] - count]] + [[0, 0]] * (x.shape.rank - 2)
        return tf.ensure_shape(tf.pad(x, widths), [None, words.shape[1], *x.shape[2:]])

    return _each(padded, Steps(log_probs, values))


def _edited(own: tf.Tensor, edit: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.math.is_nan(edit), tf.reshape(own, [-1, edit.shape[1]]), edit)


def _swapped(x: tf.Tensor) -> tf.Tensor:
    """Swaps the batch and the time."""
    return tf.transpose(x, [1, 0, *range(2, x.shape.rank)])


_each = tf.nest.map_structure
