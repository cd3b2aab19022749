"""Repeated timings, the batches that they are of, and the peak memory of a process."""

import statistics
import sys
import time
from collections.abc import Callable

import numpy as np

from tpgn_tf.data import order

SAMPLE_PHOTOS = 2000


def rate(work: Callable[[], object], amount: float, repeats: int) -> dict[str, float]:
    """`amount` a second: the median and the range of `repeats` runs, after one to warm up."""
    work()
    rates = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        rates.append(amount / (time.perf_counter() - start))
    return {"median": statistics.median(rates), "min": min(rates), "max": max(rates)}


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
