"""Works on the next photos in other threads, while the caller deals with the last."""

import collections
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import TypeVar

from tpgn_tf import runtime
from tpgn_tf.errors import TpgnError
from tpgn_tf.vision.photo_reader import PhotoSource

Result = TypeVar("Result")

# Each reader holds one photo at full size, so their number bounds the memory.
READERS = min(4, runtime.usable_cores())


def work_ahead(
    pool: Executor, work: Callable[[PhotoSource], Result], photos: Iterable[PhotoSource], ahead: int
) -> Iterator[Result | TpgnError]:
    """Yields each photo's result, or the `TpgnError` that it raised, in order."""

    def attempt(photo: PhotoSource) -> Result | TpgnError:
        try:
            return work(photo)
        except TpgnError as error:
            return error

    pending: collections.deque[Future[Result | TpgnError]] = collections.deque()
    try:
        for photo in photos:
            pending.append(pool.submit(attempt, photo))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
