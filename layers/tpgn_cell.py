"""One step of TPGN: the paper's Fig. 2."""

from typing import Any, NamedTuple

import keras
from keras import ops

from .block_diag_unbind import BlockDiagUnbind
from .glove_deembedding import GloveDeembedding
from .matrix_lstm_cell import MatrixLSTMCell
from .unbinding_lstm_cell import UnbindingLSTMCell


class TPGNState(NamedTuple):
    """Ŝ and c_1, each [batch, d²]; p and c_2, each [batch, d]."""

    sentence: Any
    sentence_memory: Any
    role: Any
    role_memory: Any


@keras.saving.register_keras_serializable("tpgn_tf")
class TPGNCell(keras.layers.Layer):
    """The two coupled LSTMs and the unbinding, as one cell for `keras.layers.RNN`.

    Each LSTM reads the other's *previous* output; Eq. 17 then reads the *new* Ŝ and u.

    Args:
      d: The side of Ŝ.
      deembedding: If given, the cell outputs its logits in place of f. Applying it after the RNN
        gives the same numbers sooner.
      spread, bias_spread: See `UnbindingLSTMCell`.

    Shapes:
      inputs: The previous word's embedding, [batch, any width].
      states: See `TPGNState`; `initial_state` makes them from Ŝ_0.
      output: f_t, [batch, d²].
    """

    def __init__(
        self,
        d: int = 25,
        deembedding: GloveDeembedding | None = None,
        spread: float = 0.1,
        bias_spread: float = 0.4,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.d = d
        self.sentence_cell = MatrixLSTMCell(d, name="sentence_cell")
        self.unbinding_cell = UnbindingLSTMCell(d, spread, bias_spread, name="unbinding_cell")
        self.unbind = BlockDiagUnbind(name="unbind")
        self.deembedding = deembedding
        self.state_size = [d * d, d * d, d, d]
        self.output_size = d * d if deembedding is None else deembedding.vocabulary_size

    def build(self, input_shape: Any) -> None:
        self.sentence_cell.build((None, self.d + input_shape[-1]))
        self.unbinding_cell.build((None, self.d**2 + input_shape[-1]))
        if self.deembedding is not None and not self.deembedding.built:
            self.deembedding.build((None, self.d**2))

    def initial_state(self, sentence: Any) -> TPGNState:
        """The state that starts from Ŝ_0, [batch, d²], with p_0 and both memories at zero."""
        zeros = ops.zeros_like(sentence)
        return TPGNState(sentence, zeros, zeros[:, : self.d], zeros[:, : self.d])

    def call(self, inputs: Any, states: Any) -> tuple[Any, list[Any]]:
        previous = TPGNState(*states)
        sentence, sentence_state = self.sentence_cell.call(
            ops.concatenate([previous.role, inputs], axis=-1), previous[:2]
        )
        unbinding, role_state = self.unbinding_cell.call(
            ops.concatenate([previous.sentence, inputs], axis=-1), previous[2:]
        )
        filler = self.unbind.call([sentence, unbinding])
        output = filler if self.deembedding is None else self.deembedding.call(filler)
        return output, [*sentence_state, *role_state]

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "d": self.d,
            "deembedding": keras.saving.serialize_keras_object(self.deembedding),
            "spread": self.unbinding_cell.spread,
            "bias_spread": self.unbinding_cell.bias_spread,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "TPGNCell":
        deembedding = keras.saving.deserialize_keras_object(config["deembedding"])
        return cls(**{**config, "deembedding": deembedding})
