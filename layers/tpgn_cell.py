"""One step of TPGN: the paper's Fig. 2."""

import itertools
from typing import Any, NamedTuple

import keras
from keras import ops

from .block_diag_unbind import BlockDiagUnbind
from .glove_deembedding import GloveDeembedding
from .matrix_lstm_cell import MatrixLSTMCell
from .unbinding_lstm_cell import UnbindingLSTMCell

_PARTS = {
    "sentence_cell": MatrixLSTMCell,
    "unbinding_cell": UnbindingLSTMCell,
    "unbind": BlockDiagUnbind,
}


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
      sentence_cell, unbinding_cell, unbind: Layers to use in place of the stock ones.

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
        sentence_cell: Any = None,
        unbinding_cell: Any = None,
        unbind: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.d, self.spread, self.bias_spread = d, spread, bias_spread
        self._given = [sentence_cell is not None, unbinding_cell is not None, unbind is not None]
        self.sentence_cell = sentence_cell or MatrixLSTMCell(d, name="sentence_cell")
        self.unbinding_cell = unbinding_cell or UnbindingLSTMCell(
            d, spread, bias_spread, name="unbinding_cell"
        )
        self.unbind = unbind or BlockDiagUnbind(name="unbind")
        self.deembedding = deembedding
        self.state_size = [d * d, d * d, d, d]
        self.output_size = d * d if deembedding is None else deembedding.vocabulary_size

    @property
    def has_stock_parts(self) -> bool:
        """Whether its three parts are exactly this package's."""
        return all(type(getattr(self, name)) is stock for name, stock in _PARTS.items())

    def build(self, input_shape: Any) -> None:
        filler = (None, self.d**2)
        for layer, shape in [
            (self.sentence_cell, (None, self.d + input_shape[-1])),
            (self.unbinding_cell, (None, self.d**2 + input_shape[-1])),
            (self.unbind, [filler, filler]),
            (self.deembedding, filler),
        ]:
            if layer is not None and not layer.built:
                layer.build(shape)

    def initial_state(self, sentence: Any) -> TPGNState:
        """The state that starts from Ŝ_0, [batch, d²], with p_0 and both memories at zero."""
        zeros = ops.zeros_like(sentence)
        return TPGNState(sentence, zeros, zeros[:, : self.d], zeros[:, : self.d])

    def call(self, inputs: Any, states: Any, training: bool = False) -> tuple[Any, list[Any]]:
        previous = TPGNState(*states)
        sentence, sentence_state = self.sentence_cell(
            ops.concatenate([previous.role, inputs], axis=-1), previous[:2]
        )
        unbinding, role_state = self.unbinding_cell(
            ops.concatenate([previous.sentence, inputs], axis=-1), previous[2:]
        )
        return self.emit(sentence, unbinding), [*sentence_state, *role_state]

    def emit(self, sentence: Any, unbinding: Any) -> Any:
        """The cell's output, from the new Ŝ and u."""
        filler = self.unbind([sentence, unbinding])
        return filler if self.deembedding is None else self.deembedding(filler)

    def get_config(self) -> dict[str, Any]:
        names = ["deembedding", *itertools.compress(_PARTS, self._given)]
        layers = {name: keras.saving.serialize_keras_object(getattr(self, name)) for name in names}
        own = {"d": self.d, "spread": self.spread, "bias_spread": self.bias_spread}
        return {**super().get_config(), **own, **layers}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "TPGNCell":
        names = config.keys() & {"deembedding", *_PARTS}
        return cls(**config | {n: keras.saving.deserialize_keras_object(config[n]) for n in names})
