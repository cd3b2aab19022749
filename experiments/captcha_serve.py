"""Runs the CAPTCHA: its API, its widget and a demo form.

    TPGN_CAPTCHA_SECRET=… tpgn captcha_serve --pool_dir=pool --allowed_origins=https://example.org

Your site's server shows that secret to /siteverify. Restart this server after changing the pool.
"""

import os
from pathlib import Path

from absl import flags

from tpgn_tf import progress
from tpgn_tf.captcha import web
from tpgn_tf.captcha.pool.pool import Pool
from tpgn_tf.captcha.server import api
from tpgn_tf.captcha.server.challenges import Challenges
from tpgn_tf.captcha.server.sqlite_store import SqliteStore
from tpgn_tf.captcha.server.store import Store, StoreError
from tpgn_tf.captcha.visitors import Visitors
from tpgn_tf.errors import TpgnError
from tpgn_tf.experiments import captcha_flags, command

_POOL_DIR = captcha_flags.pool_dir()
_HOST = captcha_flags.host()
_PORT = captcha_flags.port(8080)
_STORE = flags.DEFINE_string(
    "store",
    None,
    "Where state lives: a SQLite file, or a redis:// or rediss:// URL for replicas on several "
    "machines. (default: $TPGN_CAPTCHA_STORE, or else POOL_DIR/state.sqlite)",
)
_GRADING = captcha_flags.Grading()
_RATE_LIMIT = flags.DEFINE_integer(
    "rate_limit", 20, "Challenges a minute for one client. 0 turns the limit off.", lower_bound=0
)
_ALLOWED_ORIGINS = flags.DEFINE_list(
    "allowed_origins", [], "The sites that may show the widget, as https://a.org,https://b.org."
)
_TRUSTED_PROXIES = flags.DEFINE_list(
    "trusted_proxies", [], "Addresses or networks whose X-Forwarded-For header is believed."
)
_ALTERNATIVE_URL = flags.DEFINE_string(
    "alternative_url",
    "",
    "Your site's way in for people who cannot see photos: a page, or a mailto: or tel: link. "
    "The widget's data-alternative-url overrides it.",
)


def main(_: list[str]) -> None:
    command.need(_POOL_DIR)
    alternative = _ALTERNATIVE_URL.value
    if alternative and not alternative.startswith(("https://", "http://", "mailto:", "tel:", "/")):
        raise flags.Error("--alternative_url must start with https://, mailto:, tel: or /")
    secret, rule = _secret(), _GRADING.rule()
    visitors = Visitors(_ALLOWED_ORIGINS.value, _TRUSTED_PROXIES.value)
    pool = Pool.open(Path(_POOL_DIR.value))
    with web.listen(_HOST.value, _PORT.value) as listener, _GRADING.graders(pool) as make_grader:
        grader = make_grader(pool.references)
        challenges = Challenges(pool, grader, _store(pool), rule, _RATE_LIMIT.value)
        grader.passes([0], ["ready"])  # Starts Java, if it is needed, before the first visitor.
        try:
            challenges.check()
        except StoreError as error:
            progress.warn(f"requests get 503 until the store is up. {error}")
        print(f"Serving {len(pool.shown):,} photos at {web.url(listener)}", flush=True)
        web.serve(api.create_app(challenges, secret, visitors, alternative), listener)


def _secret() -> str:
    secret = os.environ.get("TPGN_CAPTCHA_SECRET", "").strip()
    if not secret:
        raise TpgnError(
            "TPGN_CAPTCHA_SECRET is not set. Run `export TPGN_CAPTCHA_SECRET=$(openssl rand -hex "
            "32)`, and give your site's server the same value."
        )
    if len(secret) < 16:
        progress.warn("TPGN_CAPTCHA_SECRET is short enough to guess. Use 16 characters or more.")
    return secret


def _store(pool: Pool) -> Store:
    place = (
        _STORE.value or os.environ.get("TPGN_CAPTCHA_STORE") or str(pool.folder / "state.sqlite")
    )
    if place.startswith(("redis://", "rediss://", "unix://")):
        from tpgn_tf.captcha.server.redis_store import (
            RedisStore,  # Slow to import, and seldom needed.
        )

        return RedisStore(place)
    if "://" in (place := place.removeprefix("sqlite://")):
        raise flags.Error("--store must be a file, or a sqlite://, redis:// or rediss:// URL")
    return SqliteStore(Path(place))


if __name__ == "__main__":
    command.run(main)
