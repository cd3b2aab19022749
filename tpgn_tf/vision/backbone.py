"""A photo's way to its feature vector, the same in `prepare`, `caption` and an export."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tpgn_tf.errors import TpgnError
from tpgn_tf.vision import catalogue, weights
from tpgn_tf.vision.backbone_spec import BackboneSpec
from tpgn_tf.vision.resnet50 import ResNet50
from tpgn_tf.vision.siglip import SigLIP


class Backbone:
    """A frozen network with its preprocessing.

    Args:
      spec: Which network.
      local_copy: Its weights on disk, in place of a download.
    """

    def __init__(self, spec: BackboneSpec, local_copy: Path | None = None) -> None:
        self.spec = spec
        self.network = _network(spec, local_copy)
        self.networks = [self.network]
        shape = tf.TensorSpec([None, spec.size, spec.size, 3])
        self.compiled = tf.function(self.features, input_signature=[shape], autograph=False)

    def resize(self, pixels: Any) -> tf.Tensor:
        """Squashes one photo [height, width, 3] to the network's size, as floats in [0, 255]."""
        return tf.image.resize(pixels, [self.spec.size] * 2, antialias=True)

    def features(self, resized: Any) -> tf.Tensor:
        """Maps resized photos [batch, size, size, 3] to features [batch, width]."""
        return self.network.call((resized / 255 - self.spec.mean) / self.spec.std)


class JointBackbone(Backbone):
    """Several backbones of one input size, whose features stand side by side."""

    def __init__(self, specs: Sequence[BackboneSpec]) -> None:
        super().__init__(specs[0])
        self._others = list(map(Backbone, specs[1:]))
        self.networks += [other.network for other in self._others]

    def features(self, resized: Any) -> tf.Tensor:
        others = [other.features(resized) for other in self._others]
        return tf.concat([super().features(resized), *others], 1)


def open_backbones(specs: Sequence[BackboneSpec], local_copy: Path | None = None) -> Backbone:
    if len(specs) == 1:
        return Backbone(specs[0], local_copy)
    if local_copy:
        raise TpgnError("`backbone_path` is for one backbone, and these models have several.")
    return JointBackbone(specs)


def _network(spec: BackboneSpec, local_copy: Path | None) -> keras.layers.Layer:
    if local_copy and not local_copy.exists():
        raise TpgnError(f"`backbone_path={local_copy}`: no such file or folder. Check the path.")
    if spec.name in catalogue.HUGGING_FACE_REPOS:
        with weights.published(spec, local_copy) as tensors:
            return {"resnet50": ResNet50, "siglip": SigLIP}[spec.name](tensors)
    if spec.name == "vgg16":
        from tpgn_tf.vision.vgg import vgg16_fc7

        return vgg16_fc7(local_copy)
    from tpgn_tf.vision.hub import HubBackbone

    handle = str(local_copy or {"resnet152": catalogue.RESNET152_HANDLE}.get(spec.name, spec.name))
    made_locally = os.path.isabs(spec.name) and Path(handle).is_dir()
    if made_locally and catalogue.saved_model_digest(Path(handle)) != spec.revision:
        raise TpgnError(
            f"{handle}: not the SavedModel that made this model's features. Point "
            "`backbone_path` at the original, or prepare and train again."
        )
    return HubBackbone(handle)
