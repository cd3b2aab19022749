"""The base of the networks that are built from published weights."""

from typing import Any

import keras
import numpy as np


class FrozenLayer(keras.layers.Layer):
    """A layer whose weights are given as arrays, so no time goes on random starting values."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(trainable=False, **kwargs)

    def hold(self, value: np.ndarray, dtype: str = "float32") -> keras.Variable:
        """Adds a frozen weight with this value."""
        return self.add_weight(
            shape=value.shape,
            initializer=lambda shape, dtype: keras.ops.cast(value, dtype),
            dtype=dtype,
            trainable=False,
        )
