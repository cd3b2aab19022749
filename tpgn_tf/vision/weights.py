"""Finds published weights, and holds them in a frozen Keras layer."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import safetensors

from tpgn_tf.errors import TpgnError
from tpgn_tf.vision import catalogue, download
from tpgn_tf.vision.backbone_spec import BackboneSpec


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


@contextlib.contextmanager
def published(spec: BackboneSpec, local_copy: Path | None) -> Iterator[Any]:
    """Opens a built-in backbone's safetensors file: the local copy, the cache, or a download."""
    repo = catalogue.HUGGING_FACE_REPOS[spec.name]
    path = local_copy or download.fetch(repo, spec.revision)
    if path.is_dir():
        path /= download.FILE
    try:
        with safetensors.safe_open(path, "np") as tensors:
            yield tensors
    except (OSError, safetensors.SafetensorError) as error:
        raise TpgnError(
            f"{path}: not the weights of {repo} ({error}). Point `backbone_path` at a copy of "
            f"{download.address(repo, spec.revision)}"
        ) from None
