"""Runs a WSGI app on Waitress, so that idle connections shut nobody out and a stop is graceful."""

import collections
import contextlib
import errno
import ipaddress
import logging
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

import waitress
from waitress import wasyncore
from waitress.channel import HTTPChannel
from waitress.utilities import Error

from tpgn_tf.errors import TpgnError

_MOST_CONNECTIONS = 900
_OTHER_FILES = 48  # For the store, the photos being sent and the program itself.
_SPARE_SHARE = 0.1
_DRAIN_SECONDS = 60


def listen(host: str, port: int) -> socket.socket:
    """Takes the port."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        taken = getattr(error, "errno", None) in (errno.EADDRINUSE, errno.EACCES)
        raise TpgnError(
            f"Cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}. "
            f"Choose another {'`port`' if taken else '`host`'}."
        ) from None


def url(listener: socket.socket) -> str:
    """The address to open in a browser."""
    host, port = listener.getsockname()[:2]
    host = socket.gethostname() if host in ("0.0.0.0", "::") else host
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def is_local(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def serve(
    app: Any,
    listener: socket.socket,
    load: Callable[[], Any] | None = None,
    max_bytes_in_hand: int | None = None,
    **settings: Any,
) -> None:
    """Serves until Ctrl-C or SIGTERM, and then finishes the requests that have begun.

    Args:
      load: Slowly makes the real app. `app` answers in the meantime.
      max_bytes_in_hand: Of all bodies together, those still arriving too. Past it, the largest of
        those is dropped, and gets 503.
      settings: Further arguments of `waitress.create_server`.
    """
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It warns of every short queue.
    sockets: dict[int, Any] = {}
    server: Any = waitress.create_server(
        app,
        map=sockets,
        sockets=[listener],
        ident="",
        connection_limit=_connection_limit(),
        channel_timeout=30,
        max_request_header_size=64 * 1024,
        clear_untrusted_proxy_headers=False,  # The app decides which to believe.
        **settings,
    )
    server.channel_class, server.max_bytes_in_hand, stops = _Channel, max_bytes_in_hand, []
    if load:
        server.application = _serve_during(load, sockets)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stops.append(time.monotonic()))

    def busy() -> bool:
        channels = server.active_channels.values()
        unfinished = any(c.request or c.requests or c.total_outbufs_len for c in channels)
        return unfinished and len(stops) == 1 and time.monotonic() < stops[0] + _DRAIN_SECONDS

    while not stops:
        wasyncore.loop(0.25, use_poll=True, map=sockets, count=1)
    wasyncore.loop(0, use_poll=True, map=sockets, count=2)  # Takes in what has just arrived.
    wasyncore.dispatcher.close(server)
    while busy():
        wasyncore.loop(0.05, use_poll=True, map=sockets, count=1)
    server.task_dispatcher.shutdown()


def _serve_during(work: Callable[[], Any], sockets: dict[int, Any]) -> Any:
    """The work keeps the main thread, so that Ctrl-C and its own errors end the program."""
    done = threading.Event()

    def serve_meanwhile() -> None:
        while not done.is_set():
            wasyncore.loop(0.05, use_poll=True, map=sockets, count=1)

    thread = threading.Thread(target=serve_meanwhile)
    thread.start()
    try:
        return work()
    finally:
        done.set()
        thread.join()


class _Channel(HTTPChannel):
    """Near the limit, a new connection ends the stalest idle one of the address that has most."""

    def __init__(self, server: Any, *arguments: Any, **options: Any) -> None:
        channels = [
            channel for channel in server.active_channels.values() if not channel.will_close
        ]
        if len(channels) >= (1 - _SPARE_SHARE) * server.adj.connection_limit - 2:
            idle = [c for c in channels if not (c.requests or c.total_outbufs_len)]
            held = collections.Counter(channel.addr[0] for channel in idle)
            if idle:
                max(idle, key=lambda c: (held[c.addr[0]], -c.last_activity)).will_close = True
        super().__init__(server, *arguments, **options)

    def received(self, data: bytes) -> bool:
        """Waitress stores a whole body before the app sees it, so only this can bound their sum."""
        server: Any = self.server
        if server.max_bytes_in_hand and _stored_bytes(self.request):
            channels = list(server.active_channels.values())
            requests = [request for c in channels for request in (c.request, *c.requests)]
            if sum(map(_stored_bytes, requests)) + len(data) > server.max_bytes_in_hand:
                largest = max((channel.request for channel in channels), key=_stored_bytes)
                largest.close()
                # The rest is read and thrown away, or the client would see a reset and no reply.
                largest.body_rcv.buf, largest.error = _NoBuffer(maxlen=0), _Busy("")
        return super().received(data)


def _stored_bytes(request: Any) -> int:
    return request.body_bytes_received if request and not request.error else 0


class _NoBuffer(collections.deque[bytes]):
    close = collections.deque.clear


class _Busy(Error):
    def to_response(self, *_: Any) -> tuple[str, list[tuple[str, str]], bytes]:
        headers = [("Content-Type", "application/json"), ("Retry-After", "1")]
        return "503 Service Unavailable", headers, b'{"error": "Too many uploads at once"}'


def _connection_limit() -> int:
    """As many as the limit of open files allows, after raising that as far as it may be."""
    if sys.platform == "win32":
        return 500  # Its select() takes 512.
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * _MOST_CONNECTIONS + _OTHER_FILES  # A large body waits in a file of its own.
    if 0 <= soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (min(wanted, hard) if hard > 0 else wanted, hard)
            )
        wanted = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return max(8, (wanted - _OTHER_FILES) // 2)
