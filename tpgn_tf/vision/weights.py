"""Finds published weights, and holds them in a frozen Keras layer."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import safetensors

from tpgn_tf.errors import TpgnError
from tpgn_tf.vision import catalogue
from tpgn_tf.vision.backbone_spec import BackboneSpec

_FILE = "model.safetensors"


class FrozenLayer(keras.layers.Layer):
    """A layer whose weights are given as arrays, so no time goes on random starting values."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(trainable=False, **kwargs)

    def hold(self, value: np.ndarray) -> keras.Variable:
        """Adds a frozen weight with this value."""
        return self.add_weight(
            shape=value.shape,
            initializer=lambda shape, dtype: keras.ops.convert_to_tensor(value, dtype),
            trainable=False,
        )


@contextlib.contextmanager
def published(spec: BackboneSpec, local_copy: Path | None) -> Iterator[Any]:
    """Opens a built-in backbone's safetensors file: the local copy, the cache, or a download."""
    repo = catalogue.HUGGING_FACE_REPOS[spec.name]
    path = local_copy or _fetch(repo, spec.revision)
    if path.is_dir():
        path /= _FILE
    try:
        with safetensors.safe_open(path, "np") as tensors:
            yield tensors
    except (OSError, safetensors.SafetensorError) as error:
        raise TpgnError(
            f"{path}: not the weights of {repo} ({error}). Point `backbone_path` at a copy of "
            f"{_address(repo, spec.revision)}"
        ) from None


def _address(repo: str, revision: str) -> str:
    return f"https://huggingface.co/{repo}/resolve/{revision}/{_FILE}"


def _fetch(repo: str, revision: str) -> Path:
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(repo, _FILE, revision=revision))
    except Exception as error:  # Which errors a dead network raises depends on the hub's version.
        raise TpgnError(
            f"The backbone's weights, {_FILE} of {repo}, are not cached and could not be "
            f"downloaded ({type(error).__name__}). Fetch {_address(repo, revision)} on another "
            "machine, and point at the copy with `backbone_path=FILE`."
        ) from None
