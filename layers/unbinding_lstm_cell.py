"""The unbinding subnetwork U: Eq. 11-16 and 18."""

import math
from typing import Any

import keras
from keras import ops

from . import lstm_gates


@keras.saving.register_keras_serializable("tpgn_tf")
class UnbindingLSTMCell(keras.layers.Layer):
    """A small LSTM that says which role to unbind next.

    For each gate k of f, i, o and g, with e = We x the embedding of the previous word:

        k_t = σ(Ŝ_{t-1} w_k - D_k e_{t-1} + U_k p_{t-1} + b_k)       (11-14; tanh for g)
        c_t = f_t ⊙ c_{t-1} + i_t ⊙ g_t                              (15)
        p_t = o_t ⊙ tanh(c_t)                                        (16)
        u_t = tanh(Wu p_t + bu)                                      (18)

    Args:
      d: The width of p.
      spread: The standard deviation of Wu at the start.
      bias_spread: The same for bu, which starts as an orthogonal d×d matrix. Eq. 17 then begins
        as a rotation of Ŝ, which loses nothing on the way to the words.

    Shapes:
      inputs: [batch, d² + embedding width], Ŝ_{t-1} flattened by rows, followed by e_{t-1}.
      states: p and c, each [batch, d].
      output: u_t, [batch, d²].
    """

    def __init__(
        self, d: int = 25, spread: float = 0.1, bias_spread: float = 0.4, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.d, self.spread, self.bias_spread = d, spread, bias_spread
        self.state_size = [d, d]
        self.output_size = d * d

    def build(self, input_shape: Any) -> None:
        d = self.d
        if input_shape[-1] <= d * d:
            raise ValueError(f"Inputs are Ŝ, {d * d} wide, then an embedding; got {input_shape}.")

        def rotation(shape: tuple[int], dtype: str | None = None) -> Any:
            orthogonal = keras.initializers.Orthogonal(self.bias_spread * math.sqrt(d))
            return ops.reshape(orthogonal((d, d), dtype), shape)

        embedding_width = input_shape[-1] - d * d
        self.w = self.add_weight((d, 4), "glorot_uniform", name="w")
        self.D = self.add_weight((embedding_width, 4 * d), lstm_gates.initial_kernel(), name="D")
        self.U = self.add_weight((d, 4 * d), "glorot_uniform", name="U")
        self.bias = self.add_weight((4 * d,), lstm_gates.initial_bias, name="bias")
        spread = keras.initializers.RandomNormal(stddev=self.spread)
        self.Wu = self.add_weight((d, d * d), spread, name="Wu")
        self.bu = self.add_weight((d * d,), rotation, name="bu")

    def word_term(self, embedding: Any) -> Any:
        """b - D e, the part of Eq. 11-14 that does not wait for the previous step."""
        return ops.matmul(-embedding, self.D) + self.bias

    def advance(self, word_term: Any, sentence: Any, p: Any, memory: Any) -> tuple[Any, Any]:
        """Eq. 11-16: the next p and c."""
        d = self.d
        read = ops.reshape(ops.matmul(ops.reshape(sentence, (-1, d)), self.w), (-1, d, 4))
        read = ops.reshape(ops.swapaxes(read, 1, 2), (-1, 4 * d))  # Ŝ w_k, gate after gate.
        return lstm_gates.update(read + word_term + ops.matmul(p, self.U), memory)

    def unbinding_vector(self, p: Any) -> Any:
        """Eq. 18."""
        return ops.tanh(ops.matmul(p, self.Wu) + self.bu)

    def call(self, inputs: Any, states: Any, training: bool = False) -> tuple[Any, list[Any]]:
        sentence, embedding = inputs[:, : self.d**2], inputs[:, self.d**2 :]
        p, memory = self.advance(self.word_term(embedding), sentence, *states)
        return self.unbinding_vector(p), [p, memory]

    def get_config(self) -> dict[str, Any]:
        start = {"spread": self.spread, "bias_spread": self.bias_spread}
        return {**super().get_config(), "d": self.d, **start}
