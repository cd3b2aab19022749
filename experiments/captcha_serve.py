"""Runs the CAPTCHA: its API, its widget and a demo form.

    TPGN_CAPTCHA_SECRET=… tpgn captcha_serve --pool_dir=pool --allowed_origins=https://example.org

Your site's server shows that secret to /siteverify. Changes to the pool need no restart.
"""

import os
from pathlib import Path

from tpgn_tf.captcha import web
from tpgn_tf.captcha.pool import selection
from tpgn_tf.captcha.pool.pool import Pool
from tpgn_tf.captcha.server import api, renewal
from tpgn_tf.captcha.server.challenges import Challenges
from tpgn_tf.captcha.server.live_pool import LivePool
from tpgn_tf.captcha.server.store import Store, StoreError
from tpgn_tf.captcha.visitors import Visitors
from tpgn_tf.errors import TpgnError
from tpgn_tf.experiments import captcha_flags, command, flags
from tpgn_tf.io import progress, web_server

_POOL_DIR = captcha_flags.pool_dir()
_HOST = flags.host()
_PORT = flags.port(8080)
_STORE = captcha_flags.store()
_GRADING = captcha_flags.Grading()
_LIMITS = captcha_flags.limits()
_RENEW = flags.DEFINE_bool(
    "renew", False, "Have visitors describe the photos of `tpgn captcha_pool --new_photos`."
)
_RENEW_SHARE = flags.DEFINE_float(
    "renew_share", renewal.SHARE, "The share of passing attempts that end with one of them.", 0, 1
)
_MAX_SHOWINGS = flags.DEFINE_integer(
    "max_showings", renewal.SHOWINGS, "After this many, a photo makes way for a new one.", 1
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
    if len(pool.shown) < rule.photos:
        raise TpgnError(
            f"{pool.folder}: shows {len(pool.shown)} photos. Lower --photos_per_attempt."
        )
    with web_server.listen(_HOST.value, _PORT.value) as listener, _GRADING.meteor:
        store = captcha_flags.open_store(_STORE, pool)
        live = LivePool(pool, _GRADING.grader_of, store)
        challenges = Challenges(live, store, rule, _LIMITS(), _renewal(pool, live, store))
        if _GRADING.grader.value == "meteor":  # Starts Java before the first visitor.
            _GRADING.meteor.scores(["ready"], [["ready"]])
        try:
            challenges.check()
            pool = live.now().pool
        except StoreError as error:
            progress.warn(f"nobody can pass until the store is up. {error}")
        print(f"Serving {len(pool.shown):,} photos at {web_server.url(listener)}", flush=True)
        web.serve(api.create_app(challenges, secret, visitors, alternative), listener)


def _renewal(pool: Pool, live: LivePool, store: Store) -> renewal.Renewal | None:
    if not _RENEW.value:
        return None
    if not pool.waiting:
        progress.warn("no photo waits to be described. Add some: `tpgn captcha_pool --new_photos`.")
    if pool.gamma1 < 1 and any(photo.machine_captions for photo in pool.waiting):
        with selection.naming_gamma1():
            _GRADING.meteor.scores(["ready"], [["ready"]])
    return renewal.Renewal(live, store, _GRADING.meteor, _RENEW_SHARE.value, _MAX_SHOWINGS.value)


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


if __name__ == "__main__":
    command.run(main)
