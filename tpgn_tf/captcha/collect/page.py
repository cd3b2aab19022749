"""The page on which a team describes photos."""

import hashlib
import secrets

import flask
from flask import request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from tpgn_tf.captcha import web
from tpgn_tf.captcha.collect.collection import PhotoCollection
from tpgn_tf.captcha.grading import lexicon
from tpgn_tf.captcha.grading.attempts import MAX_CHARACTERS, MIN_WORDS
from tpgn_tf.captcha.pool.pool import REFERENCES_ADVISED
from tpgn_tf.captcha.visitors import Visitors
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress

_COOKIE = "tpgn_describer"
_A_YEAR = 365 * 86400


def create_app(collection: PhotoCollection, key: str = "") -> flask.Flask:
    """Builds the page. It lives at /KEY/, or with no key at / and for this machine alone."""
    app = web.new_app()
    routes = flask.Blueprint("collect", __name__)
    # A file's name could put words in a describer's mouth, so the page shows a digest of it.
    handles = {name: hashlib.sha256(name.encode()).hexdigest()[:20] for name in collection.counts}
    names = {handle: name for name, handle in handles.items()}
    team, visitors, log = collection.team, Visitors(), web.ThrottledLog()

    def page(name: str | None, caption: str = "", problem: str = "") -> str:
        counts = list(collection.counts.values())
        return flask.render_template(
            "collect.html",
            photo=handles[name] if name else None,
            caption=caption,
            problem=problem,
            again="again" in request.args,
            written=team.describer(flask.g.describer).written,
            total=len(counts),
            ready=sum(count >= REFERENCES_ADVISED for count in counts),
            filled=sum(min(count, REFERENCES_ADVISED) for count in counts),
            advised=REFERENCES_ADVISED,
            max_characters=MAX_CHARACTERS,
        )

    def next_photo() -> str | None:
        return collection.next_photo(team.describer(flask.g.describer).seen)

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> ResponseReturnValue:
        message = "This is not the team's link. Ask for the one that `tpgn captcha_collect` prints."
        if error.code not in (403, 404):
            message = "That could not be understood. Go back, and try again."
        caption = "" if error.code == 413 else request.form.get("caption", "")
        return flask.render_template(
            "message.html", message=message, caption=caption
        ), error.code or 500

    @routes.before_request
    def admit() -> None:
        # With no key, another site could reach us through a name of its own that leads here.
        host = request.host.rpartition(":")[0] or request.host
        local = host in ("localhost", "127.0.0.1", "[::1]")
        if not visitors.allows(request) or not (key or local):
            log.warn(f"refused a request from {request.origin or request.host!a:.200}.")
            flask.abort(403)
        flask.g.describer = request.cookies.get(_COOKIE, "")[:32] or secrets.token_hex(16)

    @routes.get("/")
    def show() -> ResponseReturnValue:
        response = flask.make_response(page(next_photo()))
        response.set_cookie(_COOKIE, flask.g.describer, _A_YEAR, httponly=True, samesite="Lax")
        return response

    @routes.get("/photos/<handle>")
    def picture(handle: str) -> ResponseReturnValue:
        try:
            return flask.Response(collection.picture(names[handle]), mimetype="image/jpeg")
        except (KeyError, TpgnError):
            flask.abort(404)

    @routes.post("/")
    def save() -> ResponseReturnValue:
        name, describer = names.get(request.form.get("photo", "")), flask.g.describer
        caption = "" if "skip" in request.form else request.form.get("caption", "")
        if name is None or not collection.has(name):
            if not caption:
                return flask.redirect("./", 303)
            problem = f"That photo has been removed, so this was not saved: “{caption}”"
            return page(next_photo(), problem=problem), 410
        earlier = team.describer(describer).seen.get(name, [])
        if caption in earlier:  # A double click.
            return flask.redirect("./", 303)
        too_few = len(lexicon.words(caption)) < MIN_WORDS and "skip" not in request.form
        if too_few or len(caption) > MAX_CHARACTERS:
            limits = f"Use {MIN_WORDS} words or more, and at most {MAX_CHARACTERS} characters."
            return page(name, caption, limits), 422
        following = "./?again" if earlier and caption else "./"
        try:
            if caption:
                collection.add(name, caption)
            team.saw(describer, name, caption)
        except (TpgnError, OSError) as error:
            progress.warn(f"a description was not saved. {error}")
            return page(name, caption, "Not saved. The server's log says why."), 503
        return flask.redirect(following, 303)

    app.register_blueprint(routes, url_prefix=f"/{key}" if key else None)
    return app
