"""Has visitors who passed describe new photos, which then take the place of worn ones."""

import dataclasses
import itertools
import secrets
from collections.abc import Mapping
from typing import Any, Self

from tpgn_tf.captcha.grading.meteor_grader import SentenceMeteor
from tpgn_tf.captcha.pool import agreement, selection
from tpgn_tf.captcha.server import records
from tpgn_tf.captcha.server.live_pool import LivePool
from tpgn_tf.captcha.server.store import Store
from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.io import progress
from tpgn_tf.settings import Settings, setting

_AT_A_TIME = 20  # Few enough that each is soon done, and too many for a client to choose its own.


@dataclasses.dataclass(frozen=True)
class RenewalOptions(Settings):
    renew: bool = setting(
        False, "Have visitors describe the photos of `tpgn captcha_pool --new_photos`."
    )
    renew_share: float = setting(
        0.25, "The share of passing attempts that end with one of them.", high=1
    )
    max_showings: int = setting(100, "After this many, a photo makes way for a new one.", 1)

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        for name in ("renew_share", "max_showings"):
            if name in values and not values.get("renew"):
                raise UsageError(f"`{name}` applies only with `renew`.")
        return super().pick(values)


@dataclasses.dataclass
class Renewal:
    """One replica's part in it."""

    live: LivePool
    store: Store
    meteor: SentenceMeteor
    options: RenewalOptions

    def offer(self, client: str) -> str | None:
        """Now and then, the key of a photo that this client has not described."""
        random = secrets.SystemRandom()
        is_due = random.random() < self.options.renew_share
        if not (is_due and self.live.lock.acquire(blocking=False)):
            return None
        try:
            ledger = self.live.ledger
            first = itertools.islice(ledger.waiting, _AT_A_TIME)
            keys = [key for key in first if client not in ledger.descriptions.get(key, ())]
        finally:
            self.live.lock.release()
        return random.choice(keys) if keys else None

    def shown(self, key: str) -> None:
        """Counts a showing. Where many photos are worn, the oldest makes way first."""
        count = self.store.count(f"showings:{key}", records.FOREVER_SECONDS)
        if count >= self.options.max_showings and self.live.ledger.has_spare:
            oldest = self.live.now().shown[0]
            worn = int(self.store.get(f"showings:{oldest}") or 0) >= self.options.max_showings
            self.live.record("retired", oldest if worn else key)

    def described(self, key: str, client: str, text: str) -> None:
        """A failure here is the owner's to hear of, and not the visitor's."""
        try:
            self.live.record("described", key, client=client, text=text)
            self._settle(key)
        except TpgnError as error:
            progress.warn(f"a new photo could not be considered. {error}")

    def _settle(self, key: str) -> None:
        with self.live.lock:
            pool, ledger = self.live.now().pool, self.live.ledger
            photo, texts = ledger.waiting.get(key), list(ledger.descriptions[key].values())
        if photo is None:
            return
        if references := agreement.agreed(texts, pool.references, ledger.stock):
            photo = dataclasses.replace(photo, references=references)
            if selection.admits(pool, photo, self.meteor):
                self.live.record("joined", key, references=references)
            else:
                self.live.record("dropped", key, reason="easy for a captioner")
        elif len(texts) >= agreement.MOST_DESCRIPTIONS:
            self.live.record("dropped", key, reason="no agreement")
