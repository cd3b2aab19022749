"""The one recurrence in Song and Chen, "The Syntactic Mechanism Behind Image Captioning"."""

from typing import Any

import keras
from keras import ops


@keras.saving.register_keras_serializable("tpgn_tf")
class SigmoidRNNCell(keras.layers.Layer):
    """A plain recurrent cell of logistic units.

        h_t = σ(W^hx x_t + W^hh h_{t-1})         (2, the vanilla RNN)
        h_t = σ(W_L x_t + W_H h_{t-1})           (4, R-RNN's grammar memory)
        s_t = σ(W_W w_t + W_S s_{t-1})           (6, R-RNN's word memory)

    x and w are one-hot, so the first product is an embedding. The caller looks it up, and adds the
    photo's term to it; the cell adds the recurrent term and a bias.

    Shapes:
      inputs, the state and the output: [batch, units].
    """

    def __init__(self, units: int = 100, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = self.state_size = self.output_size = units

    def build(self, input_shape: Any) -> None:
        self.kernel = self.add_weight((self.units, self.units), "glorot_uniform", name="kernel")
        self.bias = self.add_weight((self.units,), "zeros", name="bias")

    def call(self, inputs: Any, states: Any, training: bool = False) -> tuple[Any, list[Any]]:
        [state] = keras.tree.flatten(states)
        state = ops.sigmoid(inputs + self.bias + ops.matmul(state, self.kernel))
        return state, [state]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units}
