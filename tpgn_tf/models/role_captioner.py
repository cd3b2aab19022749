"""A captioner whose output has two parts: the content S, and the role u that picks from it."""

from typing import Any, NamedTuple

import tensorflow as tf

from tpgn_tf.models.base import Edit
from tpgn_tf.models.word_captioner import WordCaptioner, WordState


class RoleCaptioner(WordCaptioner):
    """What the interchange loss, patterns and interventions need: TPGN has it, and the CNN-LSTM.

    Its `read_words` gives "S" and "u" too.
    """

    def split(self, memory: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """S and u, each [rows, width], of a memory that `read_word` gave."""
        raise NotImplementedError

    def emit(self, content: Any, role: Any) -> tf.Tensor:
        """The output for this S and this u."""
        raise NotImplementedError

    def with_content(self, memory: Any, content: Any) -> Any:
        """The memory with another S."""
        raise NotImplementedError

    def content_shape(self, content: Any) -> tuple[int, ...]:
        """The shape in which users see one row of S."""
        return tuple(content.shape[1:])

    def require_emit(self, setting: str) -> None:
        """Refuses the setting, if `emit` is not what gives this model's output."""

    def predict_action(
        self, state: WordState, unbinding: Any = None
    ) -> tuple[tf.Tensor, WordState]:
        """`unbinding` is a u to use in place of the model's own, or a function of that."""
        output, memory = self.read_word(state.word, state.memory)
        if unbinding is not None:
            content, role = self.split(memory)
            output = self.emit(content, unbinding(role) if callable(unbinding) else unbinding)
        return self.next_word(output, state.word), state._replace(memory=memory)

    def edited(self, edit: Edit) -> "Edited":
        self.require_emit("intervene")
        return Edited(self, edit)


class _EditedState(NamedTuple):
    inner: WordState
    row: tf.Tensor
    step: tf.Tensor


class Edited:
    """Generates as its model does, eagerly, with S and u edited just before each word.

    An edited S is also what the next step reads.
    """

    def __init__(self, model: RoleCaptioner, edit: Edit) -> None:
        self._model, self._edit = model, edit

    def start(self, features: Any, max_length: int) -> _EditedState:
        rows = tf.range(len(features))
        return _EditedState(self._model.start(features, max_length), rows, tf.zeros_like(rows))

    def predict_action(self, state: _EditedState) -> tuple[tf.Tensor, _EditedState]:
        model, word = self._model, state.inner.word
        _, memory = model.read_word(word, state.inner.memory)
        content, role = model.split(memory)
        given = {"S": content.numpy().reshape(-1, *model.content_shape(content)), "u": role.numpy()}
        edited = given | self._edit(int(state.step[0]), state.row.numpy(), given)
        content = tf.constant(edited["S"], tf.float32, content.shape)
        output = model.emit(content, tf.constant(edited["u"], tf.float32, role.shape))
        inner = WordState(model.with_content(memory, content), word)
        return model.next_word(output, word), state._replace(inner=inner)

    def take_action(self, state: _EditedState, action: Any) -> tuple[_EditedState, tf.Tensor]:
        inner, finished = self._model.take_action(state.inner, action)
        return _EditedState(inner, state.row, state.step + 1), finished
