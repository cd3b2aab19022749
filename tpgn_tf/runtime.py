"""Starts TensorFlow with this project's defaults, and without its banner."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator

from tpgn_tf.errors import TpgnError

BFLOAT16 = "auto_mixed_precision_onednn_bfloat16"


def start_tensorflow(long_job: bool = False) -> None:
    """Imports TensorFlow and Keras. Variables that the user has set are left alone.

    Args:
      long_job: Turns oneDNN on, which TensorFlow leaves off on AMD processors. It is faster there,
        but on some it takes over a minute to set up the convolutions for a small batch.
    """
    backend = os.environ.get("KERAS_BACKEND") or "tensorflow"
    backend = sys.modules["keras"].backend.backend() if "keras" in sys.modules else backend
    if backend != "tensorflow":
        raise TpgnError(
            f"Keras is set to its {backend} backend, and tpgn-tf needs TensorFlow's. Set "
            "KERAS_BACKEND=tensorflow before Python starts."
        )
    os.environ["KERAS_BACKEND"] = backend  # Or ~/.keras/keras.json would decide.
    if "tensorflow" in sys.modules:
        return
    if long_job:
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    wants_logs = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "3"

    # Part of the banner comes from C++ before the log level is read, so catch the descriptor.
    sys.stderr.flush()
    with tempfile.TemporaryFile() as banner, os.fdopen(os.dup(2), "wb") as stderr:
        os.dup2(banner.fileno(), 2)
        try:
            import keras  # noqa: F401
            import tensorflow as tf

            tf.config.list_physical_devices()
        finally:
            os.dup2(stderr.fileno(), 2)
        if wants_logs:
            banner.seek(0)
            stderr.write(banner.read())
        else:
            tf.get_logger().setLevel("ERROR")


@contextlib.contextmanager
def bfloat16(wanted: bool) -> Iterator[None]:
    """Has compiled functions do their matrix products in bfloat16. Weights stay in float32."""
    if not wanted:
        yield
        return
    import tensorflow as tf

    before = tf.config.optimizer.get_experimental_options().get(BFLOAT16, False)
    tf.config.optimizer.set_experimental_options({BFLOAT16: True})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({BFLOAT16: before})
