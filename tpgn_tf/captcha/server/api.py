"""The CAPTCHA's routes."""

import contextlib
import hmac
import importlib.resources
import json
from collections.abc import Mapping
from types import NoneType
from typing import Any

import flask
from flask import request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from tpgn_tf.captcha import web
from tpgn_tf.captcha.grading.attempts import MAX_CHARACTERS
from tpgn_tf.captcha.server import tokens
from tpgn_tf.captcha.server.challenges import CHALLENGE_SECONDS, Challenges, Outcome
from tpgn_tf.captcha.server.tokens import rejection
from tpgn_tf.captcha.visitors import Visitors, hostname
from tpgn_tf.captcha.web import Refusal
from tpgn_tf.errors import TpgnError

_MOST_CHARACTERS = 255  # Of a request's id, an action or a page's own data.
# Beside our own paths stand the vendors', for libraries in which only the host can be set.
_VERIFY_PATHS = ("/siteverify", "/recaptcha/api/siteverify", "/turnstile/v0/siteverify")
_SCRIPT_PATHS = (
    "/api.js",
    "/recaptcha/api.js",
    "/recaptcha/enterprise.js",
    "/1/api.js",
    "/1/secure-api.js",
    "/turnstile/v0/api.js",
)
_REASONS = {
    "missing-input-response": "the check has not been done",
    "timeout-or-duplicate": "that check has expired, or was used before",
}


def create_app(
    challenges: Challenges, visitors: Visitors, alternative_url: str = ""
) -> flask.Flask:
    """Builds the service.

    Args:
      alternative_url: Where the widget sends people who cannot see photos, unless its page says.
    """
    app, log = web.new_app(), web.ThrottledLog()
    app.register_blueprint(_for_visitors(challenges, visitors), url_prefix="/v1/challenges")
    _report_errors(app, challenges)

    def is_secret(shown: str) -> bool:
        return hmac.compare_digest(
            *(s.encode(errors="backslashreplace") for s in (shown, challenges.secret))
        )

    def siteverify() -> ResponseReturnValue:
        body = _json_object() if request.is_json and request.get_data() else request.form.to_dict()
        if body is None:
            return rejection("bad-request")
        fields = {**request.args.to_dict(), **body}
        values = [fields.get(name) or "" for name in ("secret", "response", "idempotency_key")]
        if not all(isinstance(value, str) for value in values):
            return rejection("bad-request")
        shown, token, idempotency_key = values
        if not shown:
            also = [] if token else ["missing-input-response"]
            return rejection("missing-input-secret", *also)
        if not is_secret(shown):
            log.warn("/siteverify was shown a wrong secret. A site needs TPGN_CAPTCHA_SECRET.")
            return rejection("invalid-input-secret")
        return tokens.redeem(challenges.store, token, idempotency_key)

    scripts = {path: _widget_script(alternative_url, path) for path in _SCRIPT_PATHS}

    def widget() -> ResponseReturnValue:
        caching = "max-age=300, stale-while-revalidate=86400, stale-if-error=86400"
        headers = {"Cache-Control": caching, "Access-Control-Allow-Origin": "*"}
        return flask.Response(scripts[request.path], mimetype="text/javascript", headers=headers)

    for path in _VERIFY_PATHS:
        app.add_url_rule(path, view_func=siteverify, methods=["GET", "POST"])
    for path in _SCRIPT_PATHS:
        app.add_url_rule(path, view_func=widget)

    @app.route("/", methods=["GET", "POST"])
    def demo() -> ResponseReturnValue:
        token, verdict = request.form.get("tpgn-captcha-response", ""), rejection("")
        if request.method == "POST":
            with contextlib.suppress(TpgnError):
                verdict = rejection("internal-error")
                verdict = tokens.redeem(challenges.store, token)
        code = next(iter(verdict["error-codes"]), "")
        return flask.render_template(
            "demo.html",
            accepted=verdict["success"],
            reason=code and _REASONS.get(code, "the check could not be confirmed"),
            name=request.form.get("name", ""),
            alternative_url=alternative_url,
            keeps_words=bool(challenges.renewal),
        )

    @app.get("/metrics")
    def metrics() -> ResponseReturnValue:
        shown = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if not (visitors.is_local(request) or is_secret(shown)):
            raise Refusal(403, "forbidden", "Send the secret, as `Authorization: Bearer SECRET`.")
        return challenges.measure().page()

    @app.get("/healthz")
    def health() -> ResponseReturnValue:
        if "X-Forwarded-For" in request.headers:
            visitors.client(request)  # A monitor behind the proxy fails as visitors would.
        challenges.check()
        return {"status": "ok"}

    return app


def _for_visitors(challenges: Challenges, visitors: Visitors) -> flask.Blueprint:
    """The routes that the widget calls, from other origins' pages."""
    routes, log = flask.Blueprint("challenges", __name__), web.ThrottledLog()

    def photo_fields(challenge: str, step: int) -> dict[str, Any]:
        return {"image_url": flask.url_for(".photo", challenge=challenge, step=step), "step": step}

    def reply(challenge: str, outcome: Outcome) -> ResponseReturnValue:
        if outcome.status == "next":
            return {"status": "next", **photo_fields(challenge, outcome.step)}
        if outcome.status == "passed":
            return {"status": "passed", "token": outcome.token, "expires_in": outcome.expires_in}
        return {"status": "failed"}

    @routes.before_request
    def refuse_other_origins() -> None:
        if not visitors.allows(request):
            log.warn(
                f"refused a page of {request.origin!a:.200}. If that is your site, add it to "
                "`allowed_origins`."
            )
            raise Refusal(
                403, "origin-not-allowed", "This origin is not one of the allowed origins."
            )

    @routes.after_request
    def allow_reading(response: flask.Response) -> flask.Response:
        if request.origin and visitors.allows(request):
            response.access_control_allow_origin = request.origin
            response.headers["Access-Control-Allow-Headers"] = "Content-Type"
            response.access_control_max_age = CHALLENGE_SECONDS
        response.vary.add("Origin")
        return response

    @routes.post("")
    def issue() -> ResponseReturnValue:
        fields = _json_object() or {}
        facts: dict[str, Any] = {
            n: fields[n] for n in ("action", "cdata") if _is_short(fields.get(n))
        }
        facts["hostname"] = hostname(request)
        if "action" in facts:
            facts["score"] = 1.0  # For libraries written for reCAPTCHA v3.
        issued = challenges.issue(visitors.client(request), facts)
        further = {"work": issued.work, "keeps_words": bool(challenges.renewal)}
        return {
            "id": issued.id,
            **photo_fields(issued.id, 1),
            "max_steps": issued.max_steps,
            "expires_in": CHALLENGE_SECONDS,
            **{name: value for name, value in further.items() if value},
        }

    @routes.get("/<challenge>/photos/<int(max=99):step>")
    def photo(challenge: str, step: int) -> ResponseReturnValue:
        return flask.Response(challenges.photo(challenge, step), mimetype="image/jpeg")

    @routes.post("/<challenge>/answer")
    def answer(challenge: str) -> ResponseReturnValue:
        fields = _json_object() or {}
        text, step = fields.get("answer"), fields.get("step")
        request_id = fields.get("request_id", "")
        if not (isinstance(text, str) and _is_short(request_id) and type(step) in (int, NoneType)):
            raise Refusal(400, "bad-request", 'Send JSON such as {"answer": "…", "step": 1}.')
        outcome = challenges.answer(challenge, text, step, fields.get("proof"), request_id)
        return reply(challenge, outcome)

    @routes.post("/<challenge>/leave")
    def leave(challenge: str) -> ResponseReturnValue:
        request_id = (_json_object() or {}).get("request_id", "")
        if not _is_short(request_id):
            raise Refusal(400, "bad-request", 'Send JSON such as {"request_id": "…"}, or nothing.')
        return reply(challenge, challenges.leave(challenge, request_id))

    return routes


def _report_errors(app: flask.Flask, challenges: Challenges) -> None:
    log = web.ThrottledLog()

    @app.errorhandler(Refusal)
    def refused(refusal: Refusal) -> ResponseReturnValue:
        body: dict[str, Any] = {"error": refusal.code, "message": str(refusal)}
        challenges.metrics.refusals.labels(refusal.code).inc()
        status = refusal.status
        if request.endpoint == "siteverify":
            body |= rejection("internal-error" if status >= 500 else "bad-request")
            status = 200 if status >= 500 else status  # Libraries raise on any other.
        return body, status, {"Retry-After": str(refusal.wait)} if refusal.wait else {}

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
        log.warn(f"nobody can pass. {error}")
        message = "The check is not available. Try again soon."
        return refused(Refusal(503, "unavailable", message, wait=5))


def _json_object() -> Mapping[str, Any] | None:
    try:
        content = json.loads(request.get_data())
    except (ValueError, RecursionError):
        return None
    return content if isinstance(content, dict) else None


def _is_short(value: Any) -> bool:
    return isinstance(value, str) and len(value) <= _MOST_CHARACTERS


def _widget_script(alternative_url: str, path: str) -> str:
    """The script as it is served at `path`, from which it finds the server's root."""
    static = importlib.resources.files("tpgn_tf.captcha") / "static"
    css, *parts = (
        (static / name).read_text("utf-8")
        for name in ("widget.css", "widget.js", "work.js", "vendors.js")
    )
    settings = {"alternativeUrl": alternative_url, "maxCharacters": MAX_CHARACTERS, "css": css}
    return (
        f'(() => {{\n"use strict";\nconst settings = {json.dumps(settings)};\n'
        "const script = new URL(document.currentScript.src);\n"
        f'const server = new URL("./{"../" * (path.count("/") - 1)}", script);\n'
        + "\n".join(parts)
        + "})();\n"
    )
