"""TF Serving's REST routes, and the page that stands at `/`."""

import re
import threading
from typing import TYPE_CHECKING, Any

import flask
from flask import request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from tpgn_tf.serving import page, predict_json
from tpgn_tf.serving.batcher import Batcher
from tpgn_tf.serving.contract import MAX_BODY_BYTES, ServingError

if TYPE_CHECKING:
    from tpgn_tf.serving.servable import Servable, Versions

_ROUTE = re.compile(
    r"(?P<name>[^/:]+)(?:/versions/(?P<version>\d{1,18})|/labels/(?P<label>\w+))?"
    r"(?P<verb>/metadata|:predict|:classify|:regress)?"
)
_MOST_BYTES_HELD = 4 * MAX_BODY_BYTES
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


def create_app(name: str, versions: "Versions") -> flask.Flask:
    app, batcher = flask.Flask(__name__), Batcher()
    app.register_blueprint(page.routes(name, versions, batcher))
    _bound_memory(app)

    @app.get("/v1/models")
    def names() -> ResponseReturnValue:
        """Ours, for a client that was given only the host."""
        return {"models": [name]}

    @app.route("/v1/models/<path:rest>", methods=["GET", "POST"])
    def model(rest: str) -> ResponseReturnValue:
        route, servable = _ROUTE.fullmatch(rest), versions.current
        if not route or (request.method == "POST") != (route["verb"] or "").startswith(":"):
            flask.abort(400)
        _require_served(route, name, servable)
        if not route["verb"]:
            fine = {"error_code": "OK", "error_message": ""}
            status = {"version": str(servable.version), "state": "AVAILABLE", "status": fine}
            return {"model_version_status": [status]}
        if route["verb"] == "/metadata":
            spec = {"name": name, "signature_name": "", "version": str(servable.version)}
            definitions = {"signature_def": {"signature_def": servable.signature_defs}}
            return {"model_spec": spec, "metadata": definitions}
        if route["verb"] != ":predict":
            raise ServingError(400, f"Expected a {route['verb'][1:]} signature, and this has none")
        asked = predict_json.parse(request.get_data(cache=False), servable.inputs)
        return predict_json.reply(batcher(servable.run, asked.signature, asked.rows), asked.in_rows)

    @app.errorhandler(ServingError)
    def refuse(error: ServingError) -> ResponseReturnValue:
        return (
            {"error": str(error)},
            error.status,
            {"Retry-After": "1"} if error.status == 503 else {},
        )

    @app.errorhandler(HTTPException)
    def malformed(error: HTTPException) -> ResponseReturnValue:
        if request.path.startswith("/v1/") and error.code != 500:
            return {"error": f"Malformed request: {request.method} {request.path}"}, 400
        return {"error": error.name}, error.code or 500

    @app.after_request
    def add_headers(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    return app


def _require_served(route: re.Match[str], name: str, servable: "Servable") -> None:
    asked, version = route["name"], route["version"]
    if route["label"]:
        raise ServingError(400, f"Unrecognized servable version label: {route['label']}")
    if asked == name and int(version or servable.version) == servable.version:
        return
    if route["verb"]:
        which = f"Specific({asked}, {int(version)})" if version else f"Latest({asked})"
        raise ServingError(404, f"Servable not found for request: {which}")
    which = f"version {int(version)}" if version else "any versions"
    raise ServingError(404, f"Could not find {which} of model {asked}")


def _bound_memory(app: flask.Flask) -> None:
    """Refuses a body, before it is read, while those in hand are too large together."""
    lock, held = threading.Lock(), 0

    @app.before_request
    def admit() -> None:
        nonlocal held
        with lock:
            if held + (size := request.content_length or 0) > _MOST_BYTES_HELD:
                raise ServingError.queue_is_full()
            held, flask.g.size = held + size, size

    @app.teardown_request
    def release(_: Any) -> None:
        nonlocal held
        with lock:
            held -= flask.g.pop("size", 0)
