"""A photo's way to its feature vector, the same in `prepare`, `caption` and an export."""

import itertools
import pkgutil
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.vision import catalogue, extraction, vgg16
from tpgn_tf.vision.backbone_spec import BackboneSpec
from tpgn_tf.vision.hub import HubBackbone
from tpgn_tf.vision.photo_reader import PhotoSource, read_photo
from tpgn_tf.vision.siglip import SigLIP

BATCH_SIZE = 8


class Backbone:
    """A frozen network with its preprocessing.

    Args:
      spec: Which network.
      local_copy: Its weights on disk, in place of a download.
      bfloat16: Hold and use the weights in that precision, if it `supports_bfloat16`.
      others: More networks of the same input size, whose features stand beside the first's.
    """

    def __init__(
        self,
        spec: BackboneSpec,
        local_copy: Path | None = None,
        bfloat16: bool = False,
        others: Sequence[BackboneSpec] = (),
    ) -> None:
        self.spec, self.specs, self._bfloat16 = spec, [spec, *others], bfloat16
        self.networks = [_network(each, local_copy, bfloat16) for each in self.specs]
        for network in self.networks:
            if not network.built:
                network(tf.zeros([1, spec.size, spec.size, 3]))
        self.supports_bfloat16 = any(isinstance(network, SigLIP) for network in self.networks)
        shape = tf.TensorSpec([None, spec.size, spec.size, 3])
        self._compiled = tf.function(self.features, input_signature=[shape], autograph=False)

    def extract(self, photos: Iterable[PhotoSource]) -> Iterator[np.ndarray | TpgnError]:
        """Yields each photo's features, or the reason it could not be read, in order."""

        def read(photo: PhotoSource) -> tf.Tensor:
            return self.resize(np.asarray(read_photo(photo)))

        run = self.features  # Tracing a graph takes longer than one batch takes without it.
        with ThreadPoolExecutor(extraction.READERS) as pool:
            resized = extraction.work_ahead(pool, read, photos, BATCH_SIZE)
            while batch := list(itertools.islice(resized, BATCH_SIZE)):
                run = self._compiled if len(batch) == BATCH_SIZE else run
                good = [item for item in batch if not isinstance(item, TpgnError)]
                vectors = iter(run(tf.stack(good)).numpy() if good else ())
                yield from (
                    item if isinstance(item, TpgnError) else next(vectors) for item in batch
                )

    def resize(self, pixels: Any) -> tf.Tensor:
        """Squashes one photo [height, width, 3] to the network's size, as floats in [0, 255]."""
        return tf.image.resize(pixels, [self.spec.size] * 2, antialias=True)

    def features(
        self, resized: Any, bfloat16: bool = False, networks: Sequence[Any] = ()
    ) -> tf.Tensor:
        """Maps resized photos [batch, size, size, 3] to features [batch, width], in float32.

        Args:
          networks: To call in place of its own.
        """
        parts = []
        for spec, network in zip(self.specs, networks or self.networks, strict=True):
            pixels = (resized / 255 - spec.mean) / spec.std
            if (bfloat16 or self._bfloat16) and isinstance(network, SigLIP):
                pixels = tf.cast(pixels, tf.bfloat16)
            features = network.call(pixels)
            if not tf.is_tensor(features) or len(features.shape) != 2:
                raise TpgnError(f"The backbone {spec.name} must give features [batch, width].")
            parts.append(tf.cast(features, tf.float32))
        return tf.concat(parts, 1)


def open_backbones(
    specs: Sequence[BackboneSpec], local_copy: Path | None = None, bfloat16: bool = False
) -> Backbone:
    if local_copy and len(specs) > 1:
        raise TpgnError("`backbone_path` is for one backbone, and these models have several.")
    return Backbone(specs[0], local_copy, bfloat16, specs[1:])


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
