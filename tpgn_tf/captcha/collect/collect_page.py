"""The page on which a team describes photos."""

import collections
import dataclasses
import hashlib
import secrets

import flask
from flask import request
from flask.typing import ResponseReturnValue

from tpgn_tf import progress
from tpgn_tf.captcha import web
from tpgn_tf.captcha.collect.collection import PhotoCollection
from tpgn_tf.captcha.grading import lexicon
from tpgn_tf.captcha.grading.attempts import MAX_CHARACTERS, MIN_WORDS
from tpgn_tf.captcha.pool.selection import REFERENCES_ADVISED
from tpgn_tf.captcha.visitors import Visitors
from tpgn_tf.errors import TpgnError

_COOKIE = "tpgn_describer"


@dataclasses.dataclass
class _Describer:
    seen: set[str] = dataclasses.field(default_factory=set)
    written: int = 0


def create_app(collection: PhotoCollection, key: str = "") -> flask.Flask:
    """Builds the page. It lives at /KEY/, or with no key at / and for this machine alone."""
    app = web.new_app()
    routes = flask.Blueprint("collect", __name__)
    # A file's name could put words in a describer's mouth, so the page shows a digest of it.
    handles = {name: hashlib.sha256(name.encode()).hexdigest()[:20] for name in collection.counts}
    names = {handle: name for name, handle in handles.items()}
    describers: dict[str, _Describer] = collections.defaultdict(_Describer)

    def page(name: str | None, caption: str = "", problem: str = "") -> str:
        counts = list(collection.counts.values())
        return flask.render_template(
            "collect.html",
            photo=handles[name] if name else None,
            caption=caption,
            problem=problem,
            written=describers.get(flask.g.describer, _Describer()).written,
            total=len(counts),
            ready=sum(count >= REFERENCES_ADVISED for count in counts),
            filled=sum(min(count, REFERENCES_ADVISED) for count in counts),
            advised=REFERENCES_ADVISED,
            max_characters=MAX_CHARACTERS,
        )

    @routes.before_request
    def admit() -> None:
        # With no key, another site could reach us through a name of its own that leads here.
        host = request.host.rpartition(":")[0] or request.host
        local = host in ("localhost", "127.0.0.1", "[::1]")
        if not Visitors().allows(request) or not (key or local):
            flask.abort(403)
        flask.g.describer = request.cookies.get(_COOKIE, "")[:32] or secrets.token_hex(16)

    @routes.get("/")
    def show() -> ResponseReturnValue:
        seen = describers.get(flask.g.describer, _Describer()).seen
        response = flask.make_response(page(collection.next_photo(seen)))
        response.set_cookie(_COOKIE, flask.g.describer, httponly=True, samesite="Lax")
        return response

    @routes.get("/photos/<handle>")
    def picture(handle: str) -> ResponseReturnValue:
        try:
            return flask.Response(collection.picture(names[handle]), mimetype="image/jpeg")
        except (KeyError, TpgnError):
            flask.abort(404)

    @routes.post("/")
    def save() -> ResponseReturnValue:
        name = names.get(request.form.get("photo", "")) or flask.abort(400)
        caption, describer = request.form.get("caption", ""), describers[flask.g.describer]
        if "skip" not in request.form and name not in describer.seen:
            if len(caption) > MAX_CHARACTERS or len(lexicon.words(caption)) < MIN_WORDS:
                limits = f"Use {MIN_WORDS} words or more, and at most {MAX_CHARACTERS} characters."
                return page(name, caption, limits), 422
            try:
                collection.add(name, caption)
            except (TpgnError, OSError) as error:
                progress.warn(f"a description was not saved. {error}")
                return page(name, caption, "Not saved. The server's log says why."), 503
            describer.written += 1
        describer.seen.add(name)
        return flask.redirect("./", 303)

    app.register_blueprint(routes, url_prefix=f"/{key}" if key else None)
    return app
