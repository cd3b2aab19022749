"""The app of `tpgn serve`: TF Serving's REST routes, and who may call them."""

import functools
import ipaddress
import re
import urllib.parse
from collections.abc import Collection

import flask
from flask import request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from tpgn_tf.serving import page, predict_json
from tpgn_tf.serving.batcher import Batcher
from tpgn_tf.serving.contract import LOADING, WEIGHTS_HEADER, ServingError
from tpgn_tf.serving.request_body import Bodies
from tpgn_tf.serving.versions import Servable, Versions

_ROUTE = re.compile(
    r"models/(?P<name>[^/:]+)(?:/versions/(?P<version>[0-9]+)|/labels/(?P<label>[^/:]+))?"
    r"(?P<verb>/metadata|:predict|:classify|:regress)?",
    re.IGNORECASE,
)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
}


def create_app(
    name: str, versions: Versions, allowed_hosts: Collection[str] = (), any_host: bool = False
) -> flask.Flask:
    """The app that answers once the model is loaded.

    Args:
      allowed_hosts: The names by which a proxy is reached. Loopback's are always allowed.
      any_host: Answers whatever `Host` is named, as a server that is open to a network must.
    """
    app, batcher, bodies = _app(allowed_hosts, any_host), Batcher(), Bodies()
    app.register_blueprint(page.routes(name, versions, batcher, bodies))

    @app.get("/v1/models")
    def names() -> ResponseReturnValue:
        """Ours alone, for a client that was given only the host."""
        return {"models": [name]}

    @app.route("/v1/<path:rest>", methods=["GET", "POST"])
    @app.route("/V1/<path:rest>", methods=["GET", "POST"])
    def model(rest: str) -> ResponseReturnValue:
        route, servable = _ROUTE.fullmatch(rest), versions.current
        verb = (route["verb"] or "").lower() if route else ""
        if not route or (request.method == "POST") != verb.startswith(":"):
            flask.abort(400)
        _require_served(route, name, servable)
        if not verb:
            fine = {"error_code": "OK", "error_message": ""}
            status = {"version": str(servable.version), "state": "AVAILABLE", "status": fine}
            return {"model_version_status": [status]}, {WEIGHTS_HEADER: servable.digest}
        if verb == "/metadata":
            spec = {"name": name, "signature_name": "", "version": str(servable.version)}
            definitions = {"signature_def": {"signature_def": servable.signature_defs}}
            return {"model_spec": spec, "metadata": definitions}
        if verb != ":predict":
            raise ServingError(400, f"Expected a {verb[1:]} signature, and this has none")
        parse = functools.partial(predict_json.parse, signatures=servable.inputs)
        with bodies.parsed(request, parse) as (signature, rows, row_format):
            return predict_json.reply(batcher(servable.run, signature, rows), row_format)

    return app


def create_loading_app(allowed_hosts: Collection[str] = (), any_host: bool = False) -> flask.Flask:
    """The app that answers until then: 503, and to a person a page that waits."""
    app = _app(allowed_hosts, any_host)

    @app.before_request
    def refuse() -> ResponseReturnValue | None:
        if request.path == "/":
            return flask.render_template("index.html", loading=True), 503
        if request.endpoint != "static":
            raise ServingError(503, LOADING)
        return None

    return app


def _app(allowed_hosts: Collection[str], any_host: bool) -> flask.Flask:
    app = flask.Flask(__name__)

    @app.before_request
    def refuse_other_sites() -> None:
        """A web page can post to loopback, and can read the reply if its own name points there."""
        host, origin = request.headers.get("Host", "localhost"), request.origin
        name = _host_name(f"//{host}")
        if not (any_host or _is_loopback(name) or name in allowed_hosts):
            raise _foreign(f"The host {host[:100]}")
        same_site = origin is None or origin.lower().partition("://")[2] == host.lower()
        if not (same_site or _host_name(origin or "") in allowed_hosts):
            raise _foreign(f"The origin {origin!s:.100}")

    @app.errorhandler(ServingError)
    def refuse(error: ServingError) -> ResponseReturnValue:
        return {"error": str(error)}, error.status

    @app.errorhandler(HTTPException)
    def malformed(error: HTTPException) -> ResponseReturnValue:
        if request.path.lower().startswith("/v1/") and error.code != 500:
            return {"error": f"Malformed request: {request.method} {request.path}"}, 400
        return {"error": error.name}, error.code or 500

    @app.after_request
    def add_headers(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        if response.status_code == 503:
            response.headers["Retry-After"] = "1"
        return response

    return app


def _host_name(url: str) -> str:
    try:
        return urllib.parse.urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost" or name.endswith(".localhost")


def _foreign(what: str) -> ServingError:
    return ServingError(
        403, f"{what} is not this server's. If it is your proxy's: `tpgn serve --allowed_host=NAME`"
    )


def _require_served(route: re.Match[str], name: str, servable: Servable) -> None:
    asked, version = route["name"], route["version"]
    if version and len(version) > 18:
        raise ServingError(400, f"Failed to convert version: {version} to numeric.")
    if route["label"]:
        raise ServingError(400, f"Unrecognized servable version label: {route['label']}")
    if asked == name and int(version or servable.version) == servable.version:
        return
    if route["verb"]:
        which = f"Specific({asked}, {int(version)})" if version else f"Latest({asked})"
        raise ServingError(404, f"Servable not found for request: {which}")
    which = f"version {int(version)}" if version else "any versions"
    raise ServingError(404, f"Could not find {which} of model {asked}")
