"""What the CAPTCHA and the collecting page share: a Flask app with limits, and its server."""

import errno
import logging
import signal
import socket
import sys

import flask
import waitress

from tpgn_tf.errors import TpgnError

MAX_BODY_BYTES = 16 * 1024

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def new_app() -> flask.Flask:
    """An app that serves `static/` and `templates/`, refuses large bodies, and is never cached."""
    app = flask.Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES

    @app.before_request
    def refuse_large_body() -> None:
        if (flask.request.content_length or 0) > MAX_BODY_BYTES:
            flask.abort(413)

    @app.after_request
    def add_headers(response: flask.Response) -> flask.Response:
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    return app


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


def serve(app: flask.Flask, listener: socket.socket) -> None:
    """Runs the app on Waitress until Ctrl-C or SIGTERM."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It warns of every short queue.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    waitress.create_server(
        app,
        sockets=[listener],
        ident="",
        connection_limit=900,  # Under the usual limit of 1,024 open files.
        asyncore_use_poll=True,
        channel_timeout=30,
        max_request_header_size=64 * 1024,
        # The app refuses a large body in JSON. Waitress refuses a huge one before reading it.
        max_request_body_size=4 * MAX_BODY_BYTES,
        clear_untrusted_proxy_headers=False,  # `Visitors` decides which to believe.
    ).run()
