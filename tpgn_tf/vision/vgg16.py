"""VGG-16 (Simonyan and Zisserman, "Very Deep Convolutional Networks") from timm's weights."""

import contextlib
import sys
from pathlib import Path
from typing import Any

import keras
from keras import ops

from tpgn_tf.errors import TpgnError
from tpgn_tf.vision.frozen_layer import FrozenLayer

KERAS_REVISION = "imagenet"
_STAGES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))  # Places in `features`.


class VGG16(FrozenLayer):
    """Maps normalised pixels [batch, 224, 224, 3] to fc7, after its ReLU: [batch, 4096]."""

    def __init__(self, tensors: Any) -> None:
        super().__init__()
        self.kernels, self.biases = {}, {}
        convolutions = [f"features.{index}" for stage in _STAGES for index in stage]
        for name in [*convolutions, "pre_logits.fc1", "pre_logits.fc2"]:
            kernel = ops.transpose(tensors.get_tensor(f"{name}.weight"), (2, 3, 1, 0))
            self.kernels[name] = self.hold(kernel)
            self.biases[name] = self.hold(tensors.get_tensor(f"{name}.bias"))
        self.built = True

    def call(self, pixels: Any) -> Any:
        x = pixels
        for stage in _STAGES:
            for index in stage:
                x = self._convolve(x, f"features.{index}", "same")
            x = ops.max_pool(x, 2, data_format="channels_last")
        fc6 = self._convolve(x, "pre_logits.fc1", "valid")
        return self._convolve(fc6, "pre_logits.fc2", "valid")[:, 0, 0]

    def _convolve(self, x: Any, name: str, padding: str) -> Any:
        product = ops.conv(x, self.kernels[name], 1, padding, "channels_last")
        return ops.relu(ops.add(product, self.biases[name]))


def from_keras(local_copy: Path | None) -> keras.Model:
    """fc7 with the weights of `keras.applications`, for what is stored with `KERAS_REVISION`."""
    try:
        with contextlib.redirect_stdout(sys.stderr):  # Keras prints the download's progress.
            vgg = keras.applications.VGG16(weights=str(local_copy or KERAS_REVISION))
    except Exception as error:  # Keras raises a bare Exception when a download fails.
        raise TpgnError(
            f"VGG-16's weights could not be loaded ({str(error)[:200]}). Point `backbone_path` "
            "at a copy of Keras's vgg16_weights_tf_dim_ordering_tf_kernels.h5."
        ) from None
    fc7 = keras.Model(vgg.input, vgg.get_layer("fc2").output)
    rgb = keras.Input((224, 224, 3))
    return keras.Model(rgb, fc7(ops.flip(rgb, axis=-1)))  # Its weights expect BGR.
