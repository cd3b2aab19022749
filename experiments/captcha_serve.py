"""Runs the CAPTCHA: its API, its widget and a demo form.

    TPGN_CAPTCHA_SECRET=… tpgn captcha_serve --pool_dir=pool --allowed_origins=https://example.org

Your site's server shows that secret to /siteverify. Changes to the pool need no restart.
"""

import functools
from pathlib import Path

from tpgn_tf.captcha import web
from tpgn_tf.captcha.grading.attempts import AttemptRule
from tpgn_tf.captcha.grading.grader import Grading
from tpgn_tf.captcha.grading.meteor_grader import SentenceMeteor
from tpgn_tf.captcha.pool import selection
from tpgn_tf.captcha.pool.pool import Pool
from tpgn_tf.captcha.server import api, records
from tpgn_tf.captcha.server.challenges import Challenges
from tpgn_tf.captcha.server.limits import Limits
from tpgn_tf.captcha.server.live_pool import LivePool
from tpgn_tf.captcha.server.renewal import Renewal, RenewalOptions
from tpgn_tf.captcha.server.store import StoreOptions
from tpgn_tf.captcha.visitors import PRIVATE_NETWORKS, Visitors
from tpgn_tf.errors import TpgnError
from tpgn_tf.experiments import command, flags
from tpgn_tf.io import progress, web_server

_POOL_DIR = flags.DEFINE_string("pool_dir", "", "The pool to serve.")
_HOST = flags.host()
_PORT = flags.port(8080)
_SETTINGS = flags.settings(StoreOptions, Grading, AttemptRule, Limits, RenewalOptions)
_ALLOWED_ORIGINS = flags.DEFINE_list(
    "allowed_origins", [], "The sites that may show the widget, as https://a.org,https://b.org."
)
_TRUSTED_PROXIES = flags.DEFINE_list(
    "trusted_proxies",
    list(PRIVATE_NETWORKS),
    "Addresses or networks whose X-Forwarded-For header is believed.",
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
    given = flags.given(_SETTINGS)
    grading, rule, limits = Grading.pick(given), AttemptRule.pick(given), Limits.pick(given)
    renewing, secret = RenewalOptions.pick(given), records.read_secret()
    visitors = Visitors(_ALLOWED_ORIGINS.value, _TRUSTED_PROXIES.value)
    pool = Pool.open(Path(_POOL_DIR.value))

    with web_server.listen(_HOST.value, _PORT.value) as listener, SentenceMeteor() as meteor:
        store = StoreOptions.pick(given).open(pool.folder)
        live = LivePool(pool, functools.partial(grading.build, meteor), store)
        live.snapshot.check(rule)  # For the paper's grader, this also starts Java.
        renewal = None
        if renewing.renew:
            _prepare_renewal(pool, meteor)
            renewal = Renewal(live, store, meteor, renewing)
        challenges = Challenges(live, store, secret, rule, limits, renewal)
        try:
            challenges.check()
        except TpgnError as error:  # The store may yet come up, or the pool grow.
            progress.warn(f"nobody can pass yet. {error}")
        print(
            f"Serving {len(live.snapshot.shown):,} photos at {web_server.url(listener)}", flush=True
        )
        web.serve(api.create_app(challenges, visitors, alternative), listener)


def _prepare_renewal(pool: Pool, meteor: SentenceMeteor) -> None:
    if not pool.waiting:
        progress.warn("no photo waits to be described. Add some: `tpgn captcha_pool --new_photos`.")
    if pool.gamma1 < 1 and any(photo.machine_captions for photo in pool.waiting):
        with selection.suggesting_gamma1():
            meteor.scores(["ready"], [["ready"]])


if __name__ == "__main__":
    command.run(main)
