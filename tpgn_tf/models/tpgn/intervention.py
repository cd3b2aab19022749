"""A TPGN whose Ŝ and u are edited between Eq. 18 and Eq. 17. It runs eagerly."""

from typing import Any, NamedTuple

import tensorflow as tf

from tpgn_tf.errors import UsageError
from tpgn_tf.layers import TPGNCell
from tpgn_tf.models.base import Edit
from tpgn_tf.models.word_captioner import WordState


class _State(NamedTuple):
    inner: WordState
    row: tf.Tensor
    step: tf.Tensor


class EditedTPGN:
    """Generates as its model does. An edited Ŝ is also what the next step's gates read."""

    def __init__(self, model: Any, edit: Edit) -> None:
        self._model, self._edit, self._cell = model, edit, model.decoder.rnn.cell
        if type(self._cell).call is not TPGNCell.call:
            raise UsageError(
                f"`intervene` cannot reach inside {type(self._cell).__name__}.call. Have that cell "
                "override `emit`, or replace one of the cell's parts."
            )

    def start(self, features: Any, max_length: int) -> _State:
        rows = tf.range(len(features))
        return _State(self._model.start(features, max_length), rows, tf.zeros_like(rows))

    def predict_action(self, state: _State) -> tuple[tf.Tensor, _State]:
        model, word = self._model, state.inner.word
        filler, memory = model.read_word(word, state.inner.memory)
        values = model.named_values(filler, memory)
        given = {name: values[name].numpy() for name in ("S", "u")}
        edited = given | self._edit(int(state.step[0]), state.row.numpy(), given)
        sentence, unbinding = (tf.constant(edited[n], tf.float32, filler.shape) for n in ("S", "u"))
        log_probs = model.next_word(self._cell.emit(sentence, unbinding), word)
        return log_probs, state._replace(inner=WordState([sentence, *memory[1:]], word))

    def take_action(self, state: _State, action: Any) -> tuple[_State, tf.Tensor]:
        inner, finished = self._model.take_action(state.inner, action)
        return _State(inner, state.row, state.step + 1), finished
