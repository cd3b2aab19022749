"""What the CAPTCHA and the collecting page share: a Flask app with limits, and its server."""

import math
import socket
import time

import flask

from tpgn_tf.io import progress, web_server

MAX_BODY_BYTES = 16 * 1024
_LINES_A_MINUTE = 10

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Refusal(Exception):
    """A request that is not served, with its HTTP status, a code, and any seconds to wait."""

    def __init__(self, status: int, code: str, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.status, self.code, self.wait = status, code, math.ceil(wait)


class ThrottledLog:
    """For warnings that any request can cause: each once a minute, and only a few of them."""

    def __init__(self) -> None:
        self._since, self._lines = -math.inf, set[str]()

    def warn(self, line: str) -> None:
        if time.monotonic() > self._since + 60:
            self._since, self._lines = time.monotonic(), set()
        if line not in self._lines and len(self._lines) < _LINES_A_MINUTE:
            self._lines.add(line)
            progress.warn(line)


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
        if response.mimetype == "text/html":  # With no-store, Back to a posted form is an error.
            response.headers["Cache-Control"] = "private, no-cache"
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    return app


def serve(app: flask.Flask, listener: socket.socket) -> None:
    """The app refuses a large body in JSON. Waitress refuses a huge one before reading it."""
    web_server.serve(app, listener, max_request_body_size=4 * MAX_BODY_BYTES)
