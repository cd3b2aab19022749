"""The life of a challenge: issued, and answered photo by photo until it earns a token or fails."""

import dataclasses
import datetime
import math
import secrets
import time
from typing import Any

from tpgn_tf.captcha.grading import lexicon
from tpgn_tf.captcha.grading.attempts import MAX_CHARACTERS, MIN_WORDS, AttemptRule
from tpgn_tf.captcha.server import alarm, records, tokens
from tpgn_tf.captcha.server.alarm import Alarm
from tpgn_tf.captcha.server.budget import FAILURES_A_DAY, Budget
from tpgn_tf.captcha.server.live_pool import LivePool
from tpgn_tf.captcha.server.metrics import Metrics
from tpgn_tf.captcha.server.renewal import Renewal
from tpgn_tf.captcha.server.store import Store
from tpgn_tf.data.captions.reader import clean_caption
from tpgn_tf.errors import TpgnError

CHALLENGE_SECONDS = 600
RATE_SECONDS = 60


class Refusal(Exception):
    """A request that is not served, with its HTTP status, a code, and any seconds to wait."""

    def __init__(self, status: int, code: str, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.status, self.code, self.wait = status, code, math.ceil(wait)


@dataclasses.dataclass(frozen=True)
class Limits:
    """What guessing costs.

    Attributes:
      rate: Challenges a minute for one client. At 0, it has no budget of failures either.
      most_work: The tries of the hardest proof of work.
    """

    rate: int = 20
    failures_a_day: float = FAILURES_A_DAY
    most_work: int = alarm.MOST_WORK


@dataclasses.dataclass(frozen=True)
class Outcome:
    """What follows an answer: "next" with the next photo's number, "passed" or "failed"."""

    status: str
    step: int = 0
    token: str = ""
    expires_in: int = tokens.TOKEN_SECONDS


@dataclasses.dataclass(frozen=True)
class Issued:
    """`work` is the puzzle that the first answer must solve, if there is one."""

    id: str
    max_steps: int
    work: dict[str, int] | None


class Challenges:
    """Keeps an attempt's state in the store, so any replica can take any request.

    Every method raises TpgnError if the store or the grader is down.
    """

    def __init__(
        self,
        live: LivePool,
        store: Store,
        rule: AttemptRule,
        limits: Limits,
        renewal: Renewal | None = None,
    ) -> None:
        self.store, self.renewal, self.metrics = store, renewal, Metrics()
        self._live, self._rule, self._limits = live, rule, limits
        self._budget = Budget(store, limits.failures_a_day) if limits.rate else None
        self._alarm = Alarm(store, limits.most_work)

    def issue(self, address: str, facts: dict[str, Any]) -> Issued:
        """Draws the photos of one attempt. `/siteverify` will repeat the `facts`."""
        client, limit = records.key("client", address)[-24:], self._limits.rate
        if limit and self.store.count(f"rate:{client}", RATE_SECONDS) > limit:
            raise _limited(RATE_SECONDS)
        shown = self._live.now().shown
        if len(shown) < self._rule.photos:
            raise TpgnError(
                f"The pool shows {len(shown)} photos. Add some with `tpgn captcha_pool`."
            )
        if self._budget and (wait := self._budget.open(client)):
            raise _limited(wait)
        challenge, work = records.new_id(), self._alarm.work()
        state = facts | {
            "photos": secrets.SystemRandom().sample(shown, self._rule.photos),
            "step": 1,
            "passed": 0,
            "client": client,
            "work": work,
            "extra": self.renewal and self.renewal.offer(client),
            "challenge_ts": f"{datetime.datetime.now(datetime.UTC):%Y-%m-%dT%H:%M:%SZ}",
        }
        self.store.put(records.key("challenge", challenge), records.dump(state), CHALLENGE_SECONDS)
        self.metrics.attempts.labels("issued").inc()
        steps = self._rule.photos + bool(state["extra"])
        return Issued(challenge, steps, alarm.puzzle(work) if work else None)

    def photo(self, challenge: str, step: int) -> bytes:
        """The JPEG that is now due to be described. Later ones cannot be seen ahead."""
        _, _, key = self._current(challenge, step)
        now = self._live.now(key)
        photo = now.pool.photos[now.index[key]] if key in now.index else self._live.waiting(key)
        if photo is None or not now.pool.path(photo).exists():  # It was excluded meanwhile.
            raise _gone()
        return now.pool.path(photo).read_bytes()

    def answer(
        self,
        challenge: str,
        text: str,
        step: int | None = None,
        proof: Any = None,
        request_id: str = "",
    ) -> Outcome:
        """Spends one photo of a challenge.

        Args:
          step: Only if this is the photo that is due.
          request_id: A request that repeats it gets the same reply, in case that was lost.
        """
        secret = request_id and f"{challenge} {request_id}"
        if secret and (earlier := self._replay(secret)):
            return earlier
        if len(text) > MAX_CHARACTERS:
            raise Refusal(400, "answer-too-long", f"Use at most {MAX_CHARACTERS} characters.")
        stored, state, key = self._current(challenge, step)
        if len(lexicon.words(text)) < MIN_WORDS:
            message = f"Write a full sentence, of {MIN_WORDS} words or more."
            raise Refusal(422, "answer-too-short", message)
        if state.get("work") and not alarm.proves(challenge, proof, state["work"]):
            raise Refusal(428, "work-required", 'Solve the challenge\'s "work", as its "proof".')

        if self._has_passed(state):
            self._advance(challenge, stored, None)
            if self.renewal:
                self.renewal.described(key, state["client"], clean_caption(text))
            status = "passed"
        else:
            status = self._grade(challenge, stored, state, key, text)
        outcome = Outcome(status, state["step"] + 1)
        if status == "passed":
            outcome = Outcome(status, token=records.new_id(secret))
            tokens.grant(self.store, outcome.token, state)
        if status != "next":
            self.metrics.attempts.labels(status).inc()
        if secret:
            reply = records.dump({"status": status, "step": outcome.step, "at": time.time()})
            lifetime = tokens.TOKEN_SECONDS if outcome.token else CHALLENGE_SECONDS
            self.store.put(records.key("reply", secret), reply, lifetime)
        return outcome

    def check(self) -> None:
        """Writes to the store, to show that it works."""
        self.store.count("health", 1)

    def measure(self) -> Metrics:
        metrics = self.metrics
        metrics.work.set(self._alarm.work())
        metrics.excess.set(self._alarm.excess())
        metrics.alarm.set(self._alarm.raised)
        metrics.shown.set(len(self._live.now().shown))
        metrics.waiting.set(len(self._live.ledger.waiting))
        return metrics

    def _grade(
        self, challenge: str, stored: str, state: dict[str, Any], key: str, text: str
    ) -> str:
        """Advances the attempt, and settles what it costs its client and the site."""
        now, missed_before = self._live.now(key), state.get("missed", False)
        if key not in now.index:
            raise _gone()
        client = state.get("client")
        budget = self._budget if client else None
        if budget and not missed_before and (wait := budget.reserve(state["client"])):
            raise _limited(wait)
        owes = missed_before
        try:
            passed = state["passed"] + int(now.grader.passes([now.index[key]], [text])[0])
            status = self._rule.status(state["step"], passed)
            missed = self._rule.tells_of_a_miss(state["step"], passed)
            following = {"step": state["step"] + 1, "passed": passed, "missed": missed, "work": 0}
            goes_on = status == "next" or (status == "passed" and state.get("extra"))
            self._advance(challenge, stored, state | following if goes_on else None)
            owes = missed
        finally:
            if budget and not owes:
                budget.release(state["client"])
        if missed and not missed_before:
            self._alarm.missed()
        if status == "passed":
            self._alarm.passed(missed_before)
            if budget:
                budget.reward(state["client"])
        if self.renewal:
            self.renewal.shown(key)
        return "next" if goes_on else status

    def _advance(self, challenge: str, stored: str, state: dict[str, Any] | None) -> None:
        """Of the requests that read the same state, one wins. The rest never learn their grade."""
        following = records.dump(state) if state else None
        if not self.store.swap(records.key("challenge", challenge), stored, following):
            raise _out_of_turn()

    def _replay(self, secret: str) -> Outcome | None:
        if (stored := self.store.get(records.key("reply", secret))) is None:
            return None
        reply = records.load(stored)
        left = max(1, tokens.TOKEN_SECONDS - math.ceil(time.time() - reply["at"]))
        token = records.new_id(secret) if reply["status"] == "passed" else ""
        return Outcome(reply["status"], reply["step"], token, left)

    def _has_passed(self, state: dict[str, Any]) -> bool:
        """Then the photo that is due is a new one, which is not graded."""
        return bool(state.get("extra")) and state["passed"] >= self._rule.passes

    def _current(self, challenge: str, step: int | None) -> tuple[str, dict[str, Any], str]:
        """The state as stored and as parsed, and the key of the photo that is due."""
        valid = records.ID.fullmatch(challenge)
        stored = self.store.get(records.key("challenge", challenge)) if valid else None
        if stored is None:
            raise _gone()
        state = records.load(stored)
        if step not in (None, state["step"]):
            raise _out_of_turn()
        if self._has_passed(state):
            return stored, state, state["extra"]
        if not state["step"] <= len(state["photos"]) == self._rule.photos:  # The flags changed.
            raise _gone()
        return stored, state, state["photos"][state["step"] - 1]


def _limited(seconds: float) -> Refusal:
    minutes = math.ceil(seconds / 60)
    wait = "a minute" if minutes == 1 else f"{minutes} minutes"
    wait = f"{math.ceil(minutes / 60)} hours" if minutes > 90 else wait
    return Refusal(429, "rate-limited", f"Too many tries. Wait {wait}, then try again.", seconds)


def _gone() -> Refusal:
    return Refusal(404, "unknown-challenge", "This challenge has expired or is finished.")


def _out_of_turn() -> Refusal:
    return Refusal(409, "out-of-turn", "This is not the photo that is due to be described.")
