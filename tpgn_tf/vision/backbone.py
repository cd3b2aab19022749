"""A photo's way to its feature vector, the same in `prepare`, `caption` and an export."""

import pkgutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.vision import catalogue, vgg16
from tpgn_tf.vision.backbone_spec import BackboneSpec
from tpgn_tf.vision.hub import HubBackbone
from tpgn_tf.vision.siglip import SigLIP


class Backbone:
    """A frozen network with its preprocessing.

    Args:
      spec: Which network.
      local_copy: Its weights on disk, in place of a download.
      bfloat16: Hold and use the weights in that precision, if it `supports_bfloat16`.
    """

    def __init__(
        self, spec: BackboneSpec, local_copy: Path | None = None, bfloat16: bool = False
    ) -> None:
        self.spec, self._bfloat16 = spec, bfloat16
        self.network = _network(spec, local_copy, bfloat16)
        if not self.network.built:
            self.network(tf.zeros([1, spec.size, spec.size, 3]))
        self.supports_bfloat16 = isinstance(self.network, SigLIP)
        self.networks = [self.network]
        shape = tf.TensorSpec([None, spec.size, spec.size, 3])
        self.compiled = tf.function(self.features, input_signature=[shape], autograph=False)

    def resize(self, pixels: Any) -> tf.Tensor:
        """Squashes one photo [height, width, 3] to the network's size, as floats in [0, 255]."""
        return tf.image.resize(pixels, [self.spec.size] * 2, antialias=True)

    def features(self, resized: Any, bfloat16: bool = False) -> tf.Tensor:
        """Maps resized photos [batch, size, size, 3] to features [batch, width], in float32."""
        pixels = (resized / 255 - self.spec.mean) / self.spec.std
        if (bfloat16 or self._bfloat16) and isinstance(self.network, SigLIP):
            pixels = tf.cast(pixels, tf.bfloat16)
        features = self.network.call(pixels)
        if not tf.is_tensor(features) or len(features.shape) != 2:
            raise TpgnError(f"The backbone {self.spec.name} must give features [batch, width].")
        return tf.cast(features, tf.float32)


class JointBackbone(Backbone):
    """Several backbones of one input size, whose features stand side by side."""

    def __init__(self, specs: Sequence[BackboneSpec], bfloat16: bool) -> None:
        super().__init__(specs[0], None, bfloat16)
        self._others = [Backbone(spec, None, bfloat16) for spec in specs[1:]]
        self.supports_bfloat16 |= any(other.supports_bfloat16 for other in self._others)
        self.networks += [other.network for other in self._others]

    def features(self, resized: Any, bfloat16: bool = False) -> tf.Tensor:
        others = [other.features(resized, bfloat16) for other in self._others]
        return tf.concat([super().features(resized, bfloat16), *others], 1)


def open_backbones(
    specs: Sequence[BackboneSpec], local_copy: Path | None = None, bfloat16: bool = False
) -> Backbone:
    if len(specs) == 1:
        return Backbone(specs[0], local_copy, bfloat16)
    if local_copy:
        raise TpgnError("`backbone_path` is for one backbone, and these models have several.")
    return JointBackbone(specs, bfloat16)


def _network(spec: BackboneSpec, local_copy: Path | None, bfloat16: bool) -> keras.layers.Layer:
    if local_copy and not local_copy.exists():
        raise TpgnError(f"`backbone_path={local_copy}`: no such file or folder. Check the path.")
    if handle := catalogue.hub_handle(spec):
        return HubBackbone(str(local_copy or handle), spec.revision)
    if (spec.name, spec.revision) == ("vgg16", vgg16.KERAS_REVISION):
        return vgg16.from_keras(local_copy)
    _, build, weights = catalogue.entry(spec)
    make = pkgutil.resolve_name(f"{__package__}.{build}") if isinstance(build, str) else build
    if weights:
        with weights.open(local_copy) as tensors:
            return SigLIP(tensors, bfloat16) if make is SigLIP else make(tensors)
    if local_copy:
        raise UsageError(f"`backbone_path` cannot apply: {spec.name} finds its own weights.")
    return make()
