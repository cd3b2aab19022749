"""How the photo enters a model: Eq. 10."""

from typing import Any

import keras
import numpy as np
from keras import ops


@keras.saving.register_keras_serializable("tpgn_tf")
class FeatureProjection(keras.layers.Layer):
    """Centres a photo's features and projects them. With d² units, it gives TPGN's first Ŝ.

        Ŝ_0 = Cs (v - v̄) / s + b                                     (10)

    s is one overall standard deviation. Cs could absorb it; dividing by it lets one learning rate
    suit every backbone. `adapt` sets v̄ and s.

    Shapes:
      inputs: v, [batch, features].
      output: [batch, units].
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units

    def build(self, input_shape: Any) -> None:
        width = input_shape[-1]
        self.mean = self.add_weight((width,), "zeros", trainable=False, name="mean")
        self.scale = self.add_weight((), "ones", trainable=False, name="scale")
        self.kernel = self.add_weight((width, self.units), "glorot_uniform", name="kernel")
        self.bias = self.add_weight((self.units,), "zeros", name="bias")

    def adapt(self, features: np.ndarray) -> None:
        """Sets v̄ and s from the training photos' features, [photos, features]."""
        if not self.built:
            self.build(features.shape)
        mean = features.mean(axis=0, dtype=np.float64)
        blocks = np.array_split(features, len(features) // 4096 + 1)  # To bound the memory.
        variance = sum(np.square(block - mean).sum() for block in blocks) / features.size
        self.mean.assign(mean)
        self.scale.assign(np.sqrt(variance) or 1.0)

    def standardize(self, features: Any) -> Any:
        """(v - v̄) / s."""
        return (features - self.mean) / self.scale

    def call(self, features: Any) -> Any:
        return ops.matmul(self.standardize(features), self.kernel) + self.bias

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units}
