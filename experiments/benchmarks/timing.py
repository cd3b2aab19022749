"""Repeated timings, the batches that they are of, and the peak memory of a process."""

import statistics
import sys
import time
from collections.abc import Callable, Sequence

import numpy as np

from tpgn_tf.data import order

SAMPLE_PHOTOS = 2000

# Some work, and how many captions or photos it is.
Job = tuple[Callable[[], object], float]


def rate(work: Callable[[], object], amount: float, repeats: int) -> dict[str, float]:
    """`amount` a second: the median and the range of `repeats` runs, after one to warm up."""
    return alternate([lambda: once(work, amount)], repeats)[0]


def once(work: Callable[[], object], amount: float) -> float:
    start = time.perf_counter()
    work()
    return amount / (time.perf_counter() - start)


def alternate(runs: Sequence[Callable[[], float]], repeats: int) -> list[dict[str, float]]:
    """The same for runs that each give a rate. They take turns, so each meets the same machine."""
    rounds = [[run() for run in runs] for _ in range(repeats + 1)][1:]
    each = zip(*rounds, strict=True)
    return [{"median": statistics.median(r), "min": min(r), "max": max(r)} for r in each]


def spread_batches(lengths: np.ndarray, batch_size: int, count: int) -> list[np.ndarray]:
    """`count` of an epoch's batches, evenly spread from short to long."""
    epoch = order.epoch_batches(lengths, batch_size, seed=0, epoch=0)
    epoch = [batch for batch in epoch if len(batch) == batch_size] or epoch
    epoch.sort(key=lambda batch: lengths[batch].max())
    return [epoch[int((index + 0.5) / count * len(epoch))] for index in range(count)]


def peak_megabytes() -> float:
    """The most memory that this process has held."""
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset / 2**20
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)
