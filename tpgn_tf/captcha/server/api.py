"""The CAPTCHA's routes."""

import hmac
import importlib.resources
import json
import math
import time
from collections.abc import Mapping
from typing import Any

import flask
from flask import request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from tpgn_tf import progress
from tpgn_tf.captcha import visitors, web
from tpgn_tf.captcha.grading.attempts import MAX_CHARACTERS
from tpgn_tf.captcha.server.challenges import (
    CHALLENGE_SECONDS,
    RATE_SECONDS,
    TOKEN_SECONDS,
    Challenges,
    Refusal,
    rejection,
)
from tpgn_tf.errors import TpgnError

_SECONDS_BETWEEN_WARNINGS = 10


def create_app(
    challenges: Challenges, secret: str, known: visitors.Visitors, alternative_url: str = ""
) -> flask.Flask:
    """Builds the service.

    Args:
      secret: What a site's own server must show to verify a token.
      alternative_url: Where the widget sends people who cannot see photos, unless its page says.
    """
    app = web.new_app()
    app.register_blueprint(_for_visitors(challenges, known), url_prefix="/v1/challenges")
    _report_errors(app)
    script = _widget_script(alternative_url)

    @app.post("/siteverify")
    def siteverify() -> ResponseReturnValue:
        fields = _json_object() if request.is_json else request.form
        if fields is None:
            return rejection("bad-request")
        shown, token = fields.get("secret") or "", fields.get("response") or ""
        if not isinstance(shown, str) or not isinstance(token, str):
            return rejection("bad-request")
        if not shown:
            return rejection("missing-input-secret", *["missing-input-response"] * (not token))
        if not hmac.compare_digest(*(s.encode(errors="backslashreplace") for s in (shown, secret))):
            return rejection("invalid-input-secret")
        return challenges.redeem(token)

    @app.get("/api.js")
    def widget() -> ResponseReturnValue:
        headers = {"Cache-Control": "max-age=300", "Access-Control-Allow-Origin": "*"}
        return flask.Response(script, mimetype="text/javascript", headers=headers)

    @app.route("/", methods=["GET", "POST"])
    def demo() -> ResponseReturnValue:
        token = request.form.get("tpgn-captcha-response", "")
        verdict = challenges.redeem(token) if request.method == "POST" else None
        return flask.render_template(
            "demo.html",
            verdict=verdict,
            name=request.form.get("name", ""),
            alternative_url=alternative_url,
        )

    @app.get("/healthz")
    def health() -> ResponseReturnValue:
        challenges.check()
        return {"status": "ok"}

    return app


def _for_visitors(challenges: Challenges, known: visitors.Visitors) -> flask.Blueprint:
    """The routes that the widget calls, from other origins' pages."""
    routes = flask.Blueprint("challenges", __name__)

    def photo_fields(challenge: str, step: int) -> dict[str, Any]:
        return {"image_url": flask.url_for(".photo", challenge=challenge, step=step), "step": step}

    @routes.before_request
    def refuse_other_origins() -> None:
        if not known.allows(request):
            raise Refusal(
                403, "origin-not-allowed", "This origin is not one of the allowed origins."
            )

    @routes.after_request
    def allow_reading(response: flask.Response) -> flask.Response:
        if request.origin and known.allows(request):
            response.access_control_allow_origin = request.origin
            response.headers["Access-Control-Allow-Headers"] = "Content-Type"
            response.access_control_max_age = CHALLENGE_SECONDS
        response.vary.add("Origin")
        return response

    @routes.post("")
    def issue() -> ResponseReturnValue:
        challenge = challenges.issue(known.client(request), visitors.hostname(request))
        return {
            "id": challenge,
            **photo_fields(challenge, 1),
            "max_steps": challenges.rule.photos,
            "expires_in": CHALLENGE_SECONDS,
        }

    @routes.get("/<challenge>/photos/<int(max=99):step>")
    def photo(challenge: str, step: int) -> ResponseReturnValue:
        return flask.Response(challenges.photo(challenge, step), mimetype="image/jpeg")

    @routes.post("/<challenge>/answer")
    def answer(challenge: str) -> ResponseReturnValue:
        fields = _json_object() or {}
        text, step = fields.get("answer"), fields.get("step")
        if not isinstance(text, str) or not (step is None or type(step) is int):
            raise Refusal(400, "bad-request", 'Send JSON such as {"answer": "…", "step": 1}.')
        outcome = challenges.answer(challenge, text, step)
        if outcome.status == "next":
            return {"status": "next", **photo_fields(challenge, outcome.step)}
        if outcome.status == "passed":
            return {"status": "passed", "token": outcome.token, "expires_in": TOKEN_SECONDS}
        return {"status": "failed"}

    return routes


def _report_errors(app: flask.Flask) -> None:
    warned = -math.inf

    @app.errorhandler(Refusal)
    def refused(refusal: Refusal) -> ResponseReturnValue:
        body: dict[str, Any] = {"error": refusal.code, "message": str(refusal)}
        if request.endpoint == "siteverify":
            body |= rejection("internal-error" if refusal.status >= 500 else "bad-request")
        wait = {429: RATE_SECONDS, 503: 5}.get(refusal.status)
        return body, refusal.status, {"Retry-After": str(wait)} if wait else {}

    @app.errorhandler(HTTPException)
    def malformed(error: HTTPException) -> ResponseReturnValue:
        code = error.name.lower().replace(" ", "-")
        response = app.make_response(
            refused(Refusal(error.code or 500, code, error.description or ""))
        )
        response.allow.update(getattr(error, "valid_methods", None) or ())
        return response

    @app.errorhandler(TpgnError)
    def fail_closed(error: TpgnError) -> ResponseReturnValue:
        nonlocal warned
        if time.monotonic() > warned + _SECONDS_BETWEEN_WARNINGS:
            warned = time.monotonic()
            progress.warn(f"answering 503. {error}")
        return refused(Refusal(503, "unavailable", "The check is not available. Try again soon."))


def _json_object() -> Mapping[str, Any] | None:
    try:
        content = json.loads(request.get_data())
    except (ValueError, RecursionError):
        return None
    return content if isinstance(content, dict) else None


def _widget_script(alternative_url: str) -> str:
    source = (importlib.resources.files("tpgn_tf.captcha") / "static" / "widget.js").read_text(
        "utf-8"
    )
    settings = {"alternativeUrl": alternative_url, "maxCharacters": MAX_CHARACTERS}
    return source.replace("SERVER_SETTINGS", json.dumps(settings))
