"""Starts TensorFlow with this project's defaults, and tells what the processor offers."""

import contextlib
import functools
import math
import os
import shutil
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.io import progress

BFLOAT16 = "auto_mixed_precision_onednn_bfloat16"
PRECISIONS = ("auto", "float32")
PRECISION_HELP = "auto runs SigLIP in bfloat16 on a processor that has it; float32 never does."
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_STDERR_LOCK = threading.RLock()

names_the_device = False  # A binary sets this.


def start_tensorflow(long_job: bool = False) -> None:
    """Imports TensorFlow and Keras. Variables that the user has set are left alone.

    Args:
      long_job: Turns oneDNN on, which TensorFlow leaves off on AMD processors. It is faster there,
        but on some older ones it takes over a minute to set up the convolutions for a small batch.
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
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # Or one process takes it all.
    if long_job or _has_bfloat16():
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    wants_logs = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "3"

    with contextlib.nullcontext() if wants_logs else hidden_stderr():
        try:
            import keras  # noqa: F401
            import tensorflow as tf
        except ModuleNotFoundError as error:
            raise TpgnError(
                f"This needs TensorFlow, and {error.name} is not installed. Install the whole of "
                "tpgn-tf, or use a LiteRT export as the model."
            ) from None
        tf.config.list_physical_devices()
    if not wants_logs:
        tf.get_logger().setLevel("ERROR")
    if names_the_device:
        _name_the_device()


@contextlib.contextmanager
def hidden_stderr() -> Iterator[None]:
    """Drops what is written to the descriptor, for C++ banners that heed no log level."""
    with _STDERR_LOCK, open(os.devnull, "wb") as nowhere, os.fdopen(os.dup(2), "wb") as stderr:
        sys.stderr.flush()
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(stderr.fileno(), 2)


def usable_cores() -> int:
    """Those that this process may run on, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):  # There is no such file, or the quota is "max".
        quota, period = map(int, _CPU_QUOTA.read_text(encoding="ascii").split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def uses_bfloat16(precision: str) -> bool:
    """Whether bfloat16 is allowed, and is the faster here. TensorFlow must have started."""
    if precision not in PRECISIONS:
        raise UsageError(f"`precision` is {precision!r}. It must be {' or '.join(PRECISIONS)}.")
    import tensorflow as tf

    usable = _has_bfloat16() and uses_onednn()
    return precision == "auto" and usable and not tf.config.get_visible_devices("GPU")


def grants_bfloat16(wanted: bool) -> bool:
    """Whether to use it when asked to. Emulated, it takes SigLIP over a minute a photo."""
    granted = wanted and uses_bfloat16("auto")
    if wanted and not granted:
        progress.warn("`bfloat16` needs oneDNN on a CPU with AVX-512 BF16 or AMX. Using float32.")
    return granted


def uses_onednn() -> bool:
    from tensorflow.python.util import _pywrap_util_port  # Nothing public tells it.

    return _pywrap_util_port.IsMklEnabled()


@functools.cache
def _has_bfloat16() -> bool:
    """Whether the processor multiplies in it. Only Linux on x86 is asked."""
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
        flags = next((line.split() for line in lines if line.startswith("flags")), ())
        return not {"avx512_bf16", "amx_bf16"}.isdisjoint(flags)
    return False


def _name_the_device() -> None:
    import tensorflow as tf

    if gpus := tf.config.get_visible_devices("GPU"):
        details = map(tf.config.experimental.get_device_details, gpus)
        progress.say(f"Running on {', '.join(d.get('device_name', 'a GPU') for d in details)}.")
        return
    progress.say("Running on the CPU.")
    if shutil.which("nvidia-smi") and "CUDA_VISIBLE_DEVICES" not in os.environ:
        progress.warn(
            "TensorFlow finds no GPU, though NVIDIA's driver is here. On Linux, install this "
            "package's gpu extra. TF_CPP_MIN_LOG_LEVEL=0 shows what is missing."
        )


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
