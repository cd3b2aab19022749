"""Takes requests' bodies into memory in turn, so that together they stay within the limits."""

import collections
import concurrent.futures
import contextlib
import gzip
import threading
import zlib
from collections.abc import Callable, Iterator
from typing import TypeVar

import flask

from tpgn_tf.serving.contract import MAX_BODY_BYTES, MAX_BYTES_IN_HAND, ServingError

T = TypeVar("T")


class Bodies:
    """A body waits in the web server's temporary file until there is room for it in memory.

    On its way to the model it is copied up to four times. So the room is MAX_BODY_BYTES, a quarter
    of MAX_BYTES_IN_HAND. A gzip body counts at its unpacked size.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: collections.deque[object] = collections.deque()
        self._in_hand = self._in_memory = 0
        # One thread, because the allocator keeps for each thread the memory that it has freed.
        self._reader = concurrent.futures.ThreadPoolExecutor(1)

    @contextlib.contextmanager
    def parsed(
        self, request: flask.Request, parse: Callable[[Callable[[], bytes]], T]
    ) -> Iterator[T]:
        """Gives `parse(read)`, and keeps the body's room until the block ends.

        `parse` calls `read` for the bytes, so that it alone holds them and can let them go.
        """
        size, read = _opened(request)
        with self._room(size):
            yield self._reader.submit(parse, read).result()

    @contextlib.contextmanager
    def _room(self, size: int) -> Iterator[None]:
        """First come, first served, so that small bodies cannot starve a large one."""
        with self._changed:
            if self._in_hand + size > MAX_BYTES_IN_HAND:
                raise ServingError.queue_is_full()
            self._in_hand += size
            self._waiting.append(ticket := object())
            self._changed.wait_for(
                lambda: self._waiting[0] is ticket and self._in_memory + size <= MAX_BODY_BYTES
            )
            self._waiting.popleft()
            self._in_memory += size
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._in_hand -= size
                self._in_memory -= size
                self._changed.notify_all()


def _opened(request: flask.Request) -> tuple[int, Callable[[], bytes]]:
    """The body's size, and a function that reads it."""
    file, size = request.input_stream, request.content_length or 0
    encoding = (request.content_encoding or "identity").lower()
    read: Callable[[int], bytes]
    if encoding == "gzip":
        unpacked = gzip.GzipFile(fileobj=file, mode="rb")
        try:
            size = unpacked.seek(MAX_BODY_BYTES + 1)  # It stops at the end, and keeps nothing.
        except (OSError, EOFError, zlib.error) as error:
            raise ServingError(400, f"The body is not whole gzip data: {error}") from None
        unpacked.rewind()
        read = unpacked.read
    elif encoding == "identity":
        read = file.read
    else:
        raise ServingError(415, "Content-Encoding must be gzip, or left out")
    if size > MAX_BODY_BYTES:
        raise ServingError(413, f"The body is over the limit of {MAX_BODY_BYTES // 2**20} MiB")
    return size, lambda: read(size)
