"""A photo's way to its feature vector, the same in `prepare`, `caption` and an export."""

import collections
import concurrent.futures
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tpgn_tf.data import photos
from tpgn_tf.data.backbone_spec import BackboneSpec
from tpgn_tf.errors import TpgnError
from tpgn_tf.vision import catalogue, weights
from tpgn_tf.vision.resnet50 import ResNet50
from tpgn_tf.vision.siglip import SigLIP

# Each reader holds one photo at full size, so their number bounds the memory.
_READERS = min(4, os.cpu_count() or 1)


class Backbone:
    """A frozen network with its preprocessing.

    Args:
      spec: Which network.
      local_copy: Its weights on disk, in place of a download.
    """

    def __init__(self, spec: BackboneSpec, local_copy: Path | None = None) -> None:
        self.spec = spec
        self.network = _network(spec, local_copy)
        shape = tf.TensorSpec([None, spec.size, spec.size, 3])
        self._compiled = tf.function(self.features, input_signature=[shape], autograph=False)

    def resize(self, pixels: Any) -> tf.Tensor:
        """Squashes one photo [height, width, 3] to the network's size, as floats in [0, 255]."""
        return tf.image.resize(pixels, [self.spec.size] * 2, antialias=True)

    def features(self, resized: Any) -> tf.Tensor:
        """Maps resized photos [batch, size, size, 3] to features [batch, width]."""
        return self.network.call((resized / 255 - self.spec.mean) / self.spec.std)

    def extract(
        self, sources: Iterable[photos.PhotoSource], batch_size: int = 16
    ) -> Iterator[np.ndarray | TpgnError]:
        """Yields each photo's features, or the reason it could not be read, in order.

        Other threads decode the next batch while the network runs.
        """
        remaining = iter(sources)
        with concurrent.futures.ThreadPoolExecutor(_READERS) as pool:

            def read_ahead() -> list[concurrent.futures.Future[tf.Tensor | TpgnError]]:
                return [pool.submit(self._read, s) for s in itertools.islice(remaining, batch_size)]

            pending = read_ahead()
            # Tracing a graph takes longer than one batch takes without it.
            run = self._compiled if len(pending) == batch_size else self.features
            while pending:
                batch, pending = [future.result() for future in pending], read_ahead()
                good = [item for item in batch if not isinstance(item, TpgnError)]
                vectors = collections.deque(run(tf.stack(good)).numpy() if good else ())
                for item in batch:
                    yield item if isinstance(item, TpgnError) else vectors.popleft()

    def _read(self, source: photos.PhotoSource) -> tf.Tensor | TpgnError:
        try:
            return self.resize(np.asarray(photos.read_photo(source)))
        except TpgnError as error:
            return error


def _network(spec: BackboneSpec, local_copy: Path | None) -> keras.layers.Layer:
    if local_copy and not local_copy.exists():
        raise TpgnError(f"--backbone_path={local_copy}: no such file or folder. Check the path.")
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
            "--backbone_path at the original, or prepare and train again."
        )
    return HubBackbone(handle)
