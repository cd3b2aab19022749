"""The sentence-encoding subnetwork S: Eq. 4-9."""

from typing import Any

import keras
from keras import ops

from . import lstm_gates


@keras.saving.register_keras_serializable("tpgn_tf")
class MatrixLSTMCell(keras.layers.Layer):
    """An LSTM whose output is the d×d matrix Ŝ.

    For each gate k of f, i, o and g, with e = We x the embedding of the previous word:

        k_t = σ(W_k p_{t-1} - D_k e_{t-1} + U_k Ŝ_{t-1} + b_k)       (4-7; tanh for g)
        c_t = f_t ⊙ c_{t-1} + i_t ⊙ g_t                              (8)
        Ŝ_t = o_t ⊙ tanh(c_t)                                        (9)

    Matrices are flattened by rows, since Keras wants a state to be a vector.

    Shapes:
      inputs: [batch, d + embedding width], p_{t-1} followed by e_{t-1}.
      states: Ŝ and c, each [batch, d²].
      output: Ŝ_t, [batch, d²].
    """

    def __init__(self, d: int = 25, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.d = d
        self.state_size = [d * d, d * d]
        self.output_size = d * d

    def build(self, input_shape: Any) -> None:
        d, gates = self.d, 4 * self.d**2
        if input_shape[-1] <= d:
            raise ValueError(f"Inputs are p, {d} wide, and then an embedding; got {input_shape}.")
        self.W = self.add_weight((d, gates), "glorot_uniform", name="W")
        self.D = self.add_weight(
            (input_shape[-1] - d, gates), lstm_gates.initial_kernel(), name="D"
        )
        self.U = self.add_weight((d * d, gates), "glorot_uniform", name="U")
        self.bias = self.add_weight((gates,), lstm_gates.initial_bias, name="bias")

    def word_term(self, embedding: Any) -> Any:
        """b - D e, the part of Eq. 4-7 that does not wait for the previous step."""
        return ops.matmul(-embedding, self.D) + self.bias

    def advance(
        self, word_term: Any, p: Any, sentence: Any, memory: Any, product: Any = None
    ) -> tuple[Any, Any]:
        """Eq. 4-9: the next Ŝ and c. A `product` multiplies [Ŝ, p] by U and W stacked, at once."""
        if product is None:
            recurrent = ops.matmul(p, self.W) + ops.matmul(sentence, self.U)
        else:
            recurrent = product(ops.concatenate([sentence, p], axis=1))
        return lstm_gates.update(recurrent + word_term, memory)

    def call(self, inputs: Any, states: Any, training: bool = False) -> tuple[Any, list[Any]]:
        p, embedding = inputs[:, : self.d], inputs[:, self.d :]
        sentence, memory = self.advance(self.word_term(embedding), p, *states)
        return sentence, [sentence, memory]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "d": self.d}
