"""R-RNN's grammar memory: Eq. 4 of "The Syntactic Mechanism Behind Image Captioning"."""

from typing import Any

import keras
from keras import ops

from .sigmoid_rnn_cell import SigmoidRNNCell


@keras.saving.register_keras_serializable("tpgn_tf")
class GrammarMemory(keras.layers.Layer):
    """Gives a node's state from its tag and the state of its parent, which siblings share.

        h_t = σ(W_L x_t + W_H h_{t-1})           (4)

    A state depends on the node's ancestors alone, so one call can do a whole level of many trees.

    Shapes:
      inputs: The tags' ids in the left-hand dictionary, [nodes], and the parents' states,
        [nodes, units]; zeros for a root.
      output: [nodes, units].
    """

    def __init__(self, tags: int, units: int = 100, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.tags, self.units = tags, units
        self.cell = SigmoidRNNCell(units, name="grammar_cell")

    def build(self, input_shape: Any) -> None:
        start = keras.initializers.RandomNormal(stddev=1.0)
        self.embeddings = self.add_weight((self.tags, self.units), start, name="embeddings")
        self.cell.build((None, self.units))

    def call(self, inputs: Any) -> Any:
        tags, parents = inputs
        return self.cell.call(ops.take(self.embeddings, tags, axis=0), [parents])[0]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "tags": self.tags, "units": self.units}
