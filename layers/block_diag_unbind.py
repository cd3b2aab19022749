"""Unbinding: Eq. 17."""

import math
from typing import Any

import keras
from keras import ops


@keras.saving.register_keras_serializable("tpgn_tf")
class BlockDiagUnbind(keras.layers.Layer):
    """Unbinds a filler from a sentence.

        f_t = S_t u_t                                                (17)

    S is the d²×d² matrix with d copies of Ŝ on its diagonal. It is never built: block i of f is
    Ŝ times block i of u, so all of f is one d×d product.

    Shapes:
      inputs: Ŝ flattened by rows, and u; each [..., d²].
      output: f, [..., d²].
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True

    def build(self, input_shape: Any) -> None:
        """It has no weights, but a subclass may."""

    def call(self, inputs: Any) -> Any:
        sentence, unbinding = inputs
        d = math.isqrt(sentence.shape[-1])
        if not d * d == sentence.shape[-1] == unbinding.shape[-1]:
            raise ValueError(f"Ŝ and u must be d² wide; got {sentence.shape}, {unbinding.shape}.")
        sentence, blocks = (ops.reshape(x, (-1, d, d)) for x in (sentence, unbinding))
        return ops.reshape(ops.matmul(blocks, ops.swapaxes(sentence, 1, 2)), ops.shape(unbinding))

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape[1]

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        return next((mask for mask in previous_mask or () if mask is not None), None)
