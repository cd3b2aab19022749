"""Runs measurements in processes of their own, so that none shares memory or threads."""

import concurrent.futures
import contextlib
import functools
import importlib
import multiprocessing
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tpgn_tf import runtime
from tpgn_tf.errors import TpgnError
from tpgn_tf.experiments.benchmarks import timing
from tpgn_tf.io import progress


def isolated(title: str, measurement: str, *arguments: Any) -> tuple[Any, float]:
    """The result of a function of `measurements`, or of a "peer.function", and its peak memory."""
    with _processes(title, 1) as [process]:
        return process(_result, measurement, *arguments), process(timing.peak_megabytes)


def in_turn(title: str, jobs: Mapping[str, tuple[Any, ...]], repeats: int) -> dict[str, Any]:
    """The rate of each job, which is the name and arguments of a function that gives a `Job`."""
    with _processes(title, len(jobs)) as processes:
        pairs = zip(processes, jobs.values(), strict=True)
        runs = [functools.partial(process, _run_once, *job) for process, job in pairs]
        return dict(zip(jobs, timing.alternate(runs, repeats), strict=True))


@contextlib.contextmanager
def _processes(title: str, count: int) -> Iterator[list[Callable[..., Any]]]:
    progress.say(f"Measuring {title}.")
    with contextlib.ExitStack() as stack:

        def started() -> Callable[..., Any]:
            pool = concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            stack.enter_context(pool)
            return lambda *call: pool.submit(*call).result()

        try:
            yield [started() for _ in range(count)]
        except concurrent.futures.BrokenExecutor:
            raise TpgnError(
                f"The process that measured {title} died, most likely for want of memory. "
                "Try a smaller --d."
            ) from None


def _result(measurement: str, *arguments: Any) -> Any:
    peer, _, name = measurement.rpartition(".")
    if not peer:
        runtime.start_tensorflow(long_job=True)
    module = importlib.import_module(f"tpgn_tf.experiments.benchmarks.{peer or 'measurements'}")
    return getattr(module, name)(*arguments)


_job = functools.cache(_result)


def _run_once(*job: Any) -> float:
    return timing.once(*_job(*job))
