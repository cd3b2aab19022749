"""R-RNN's backbone: the fc7 layer of VGG-16, from `keras.applications`."""

import contextlib
import sys
from pathlib import Path

import keras

from tpgn_tf.errors import TpgnError

_FILE = "vgg16_weights_tf_dim_ordering_tf_kernels.h5"


def vgg16_fc7(local_copy: Path | None) -> keras.Model:
    """Maps centred RGB pixels [batch, 224, 224, 3] to fc7, which Keras names fc2: [batch, 4096]."""
    try:
        with contextlib.redirect_stdout(sys.stderr):  # Keras prints the download's progress.
            vgg = keras.applications.VGG16(weights=str(local_copy or "imagenet"))
    except Exception as error:  # Keras raises a bare Exception when a download fails.
        raise TpgnError(
            f"VGG-16's weights could not be loaded ({str(error)[:200]}). Point `backbone_path` "
            f"at a copy of Keras's {_FILE}."
        ) from None
    fc7 = keras.Model(vgg.input, vgg.get_layer("fc2").output)
    rgb = keras.Input((224, 224, 3))
    return keras.Model(rgb, fc7(keras.ops.flip(rgb, axis=-1)))  # Its weights expect BGR.
