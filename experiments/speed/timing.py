"""Repeated timings, and the peak memory of a process."""

import resource
import statistics
import sys
import time
from collections.abc import Callable


def rate(work: Callable[[], object], amount: float, repeats: int) -> dict[str, float]:
    """`amount` a second: the median and the range of `repeats` runs, after one to warm up."""
    work()
    rates = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        rates.append(amount / (time.perf_counter() - start))
    return {"median": statistics.median(rates), "min": min(rates), "max": max(rates)}


def peak_megabytes() -> float:
    """The most memory that this process has held."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)
