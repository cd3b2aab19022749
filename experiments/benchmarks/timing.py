"""Repeated timings, and processes of their own for measurements that must share nothing."""

import concurrent.futures
import contextlib
import functools
import io
import multiprocessing
import pkgutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from tpgn_tf.data import order
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress

SAMPLE_PHOTOS = 2000  # Training is timed on the captions of this many.


class Job(NamedTuple):
    """Some work, and how many captions or photos it is."""

    work: Callable[[], object]
    amount: float

    def per_second(self) -> float:
        return self.amount / seconds(self.work)


class Spread(NamedTuple):
    """The median and the range of repeated measurements."""

    median: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(statistics.median(values), min(values), max(values))

    def __str__(self) -> str:
        return f"{self.median:9.2f}  ({self.low:.2f} to {self.high:.2f})"


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def run_seconds(program: Sequence[Any]) -> float:
    """How long a new process takes. If it fails, its last line is raised."""

    def run() -> None:
        result = subprocess.run(program, capture_output=True, text=True, check=False)
        if result.returncode:
            raise TpgnError(result.stderr.strip().rpartition("\n")[2])

    return seconds(run)


def alternate(runs: Mapping[str, Callable[[], float]], repeats: int) -> dict[str, Spread]:
    """Repeats each run, after one to warm up. They take turns, since a machine's speed drifts."""
    rounds = [[run() for run in runs.values()] for _ in range(repeats + 1)][1:]
    return dict(zip(runs, map(Spread.of, zip(*rounds, strict=True)), strict=True))


def rate(job: Job, repeats: int) -> Spread:
    return alternate({"": job.per_second}, repeats)[""]


def spread_batches(lengths: np.ndarray, batch_size: int, count: int) -> list[np.ndarray]:
    """`count` of an epoch's batches, evenly spread from short to long."""
    epoch = order.epoch_batches(lengths, batch_size, seed=0, epoch=0)
    epoch = [batch for batch in epoch if len(batch) == batch_size] or epoch
    epoch.sort(key=lambda batch: lengths[batch].max())
    return [epoch[int((index + 0.5) / count * len(epoch))] for index in range(count)]


def noise_jpeg(grain: int, quality: int) -> bytes:
    """640×480 pixels, in blobs `grain` pixels wide."""
    buffer, shape = io.BytesIO(), (480 // grain, 640 // grain, 3)
    noise = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    Image.fromarray(noise).resize((640, 480)).save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def isolated(title: str, function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """Calls a function in a new process, and gives its result and its peak memory in MB."""
    with _processes(title, 1) as [call]:
        return call(function, *arguments), call(_peak_megabytes)


def isolated_rates(
    title: str, jobs: Mapping[str, tuple[Any, ...]], repeats: int
) -> tuple[dict[str, Spread], dict[str, float]]:
    """Alternates jobs, each in its process, and gives their rates and their peak memory in MB.

    A job is given as a function and its arguments.
    """
    with _processes(title, len(jobs)) as calls:
        pairs = zip(jobs.items(), calls, strict=True)
        runs = {name: functools.partial(call, _per_second, *job) for (name, job), call in pairs}
        rates = alternate(runs, repeats)
        return rates, {name: call(_peak_megabytes) for name, call in zip(jobs, calls, strict=True)}


def pytorch_job(function: str, *arguments: Any) -> Any:
    """Functions go by name, so that PyTorch is imported only in the process that measures it."""
    return pkgutil.resolve_name(f"{__package__}.pytorch_jobs:{function}")(*arguments)


@contextlib.contextmanager
def _processes(title: str, count: int) -> Iterator[list[Callable[..., Any]]]:
    progress.say(f"Measuring {title}.")
    with contextlib.ExitStack() as stack:

        def start() -> Callable[..., Any]:
            pool = concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            stack.enter_context(pool)
            return lambda *call: pool.submit(*call).result()

        try:
            yield [start() for _ in range(count)]
        except concurrent.futures.BrokenExecutor:
            raise TpgnError(
                f"The process that measured {title} died, most likely for want of memory. "
                "Free some, or measure a smaller model."
            ) from None


@functools.cache
def _job(make: Callable[..., Job], *arguments: Any) -> Job:
    return make(*arguments)


def _per_second(*job: Any) -> float:
    return _job(*job).per_second()


def _peak_megabytes() -> float:
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset / 2**20
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)
