"""A captioner of real photo files that needs no download: its backbone averages four quarters."""

import numpy as np
from PIL import Image

from tests import tiny
from tpgn_tf.models import storage
from tpgn_tf.models.confidence import Confidence
from tpgn_tf.vision import catalogue

import tensorflow as tf  # isort: skip


def save_backbone(folder, size=16):
    module = tf.Module()
    module.gain = tf.Variable(1.0)

    def quarters(pixels):
        return module.gain * tf.reshape(
            tf.nn.avg_pool(pixels, size // 2, size // 2, "VALID"), [-1, 12]
        )

    module.__call__ = tf.function(quarters, [tf.TensorSpec([None, size, size, 3])], autograph=False)
    tf.saved_model.save(module, str(folder))
    return folder


def save(folder, architecture="tpgn", **changes):
    """Writes a model with random weights into `folder`, and returns the folder."""
    backbone = catalogue.resolve(str(save_backbone(folder / "backbone")), 16)
    model = tiny.model(architecture, backbone=backbone, feature_width=12, max_length=8, **changes)
    model.image.scale.assign(0.1)  # So that the photo matters.
    model.confidence = Confidence.around(tiny.features(20).repeat(2, axis=1)[:, :12]).fitted(
        np.random.default_rng(0).random((9, 12), np.float32), np.linspace(-4, 0, 9)
    )
    storage.save(model, folder)
    return folder


def picture(seed, size=(64, 48)):
    """Four quarters of random colours."""
    colours = np.random.default_rng(seed).integers(256, size=(2, 2, 3), dtype=np.uint8)
    return Image.fromarray(colours).resize(size, Image.Resampling.NEAREST)
