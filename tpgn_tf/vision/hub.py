"""Backbones from TensorFlow Hub, or from a local SavedModel that follows its conventions."""

import contextlib
import hashlib
import importlib.util
import os
import shutil
import sys
import time
import types
import warnings
from pathlib import Path
from typing import Any

import keras
import packaging.version
import tensorflow as tf

from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress
from tpgn_tf.vision.catalogue import saved_model_digest

_DIGEST_LENGTH = 40
_STALE_SECONDS = 30


class HubBackbone(keras.layers.Layer):
    """Maps pixels in [0, 1] to a feature vector. Keras 3 rejects `hub.KerasLayer` itself.

    Args:
      revision: If it is a SavedModel's digest, no other SavedModel is accepted.
    """

    def __init__(self, handle: str, revision: str = "") -> None:
        super().__init__(trainable=False)
        try:
            hub = _import_hub()
            _wait_for_other_downloads(handle)
            folder = hub.resolve(handle)
            self.module = hub.load(folder)
        except Exception as error:  # The hub passes on whatever its downloader or loader raised.
            raise TpgnError(
                f"The backbone {handle} could not be loaded ({str(error).strip()[:200]}). Unpack "
                "its SavedModel into a folder, and point at that with `backbone_path=DIR`."
            ) from None
        if len(revision) == _DIGEST_LENGTH and saved_model_digest(Path(folder)) != revision:
            raise TpgnError(
                f"{handle}: not the SavedModel that made this model's features. Point "
                "`backbone_path` at the original, or prepare and train again."
            )
        self.handle = handle
        self.built = True

    def call(self, pixels: Any) -> Any:
        try:
            signatures = self.module.signatures
            run = self.module if callable(self.module) else None
            features = (run or signatures.get("serving_default") or signatures["default"])(pixels)
            if isinstance(features, dict):
                [features] = [features["default"]] if "default" in features else features.values()
            if features.shape.rank == 4:
                features = tf.reduce_mean(features, axis=(1, 2))
            return tf.ensure_shape(features, [None, None])
        except (KeyError, TypeError, ValueError, tf.errors.InvalidArgumentError):
            raise TpgnError(
                f"The backbone {self.handle} does not map a batch of {pixels.shape[1]}-pixel RGB "
                "photos to one feature vector each. If it takes another size, set `image_size`."
            ) from None


def _wait_for_other_downloads(handle: str) -> None:
    """Clears what a killed download left, on which the hub would wait 20 minutes in silence."""
    cache, name = Path(os.environ["TFHUB_CACHE_DIR"]), hashlib.sha1(handle.encode()).hexdigest()
    lock, said = cache / f"{name}.lock", False
    while lock.exists():
        unfinished = list(cache.glob(f"{name}.*.tmp"))
        with contextlib.suppress(FileNotFoundError):  # It has just finished.
            paths = [lock, *(path for folder in unfinished for path in folder.rglob("*"))]
            if time.time() - max(map(os.path.getmtime, paths)) > _STALE_SECONDS:
                for folder in unfinished:
                    shutil.rmtree(folder)
                return lock.unlink()
        if not said:
            progress.say(f"Waiting for another download of {handle}, or for it to stand still.")
        said = True
        time.sleep(1)


def _import_hub() -> Any:
    # By default the hub keeps downloads in the temporary folder, which a restart empties.
    os.environ.setdefault("TFHUB_CACHE_DIR", str(Path.home() / ".cache" / "tfhub_modules"))
    # It imports `parse_version` from pkg_resources, which setuptools 82 removed.
    lend = "pkg_resources" not in sys.modules and not importlib.util.find_spec("pkg_resources")
    if lend:
        stand_in = types.ModuleType("pkg_resources")
        vars(stand_in)["parse_version"] = packaging.version.parse
        sys.modules["pkg_resources"] = stand_in
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            import tensorflow_hub
    finally:
        if lend:
            del sys.modules["pkg_resources"]
    return tensorflow_hub
