"""The life of a challenge: issued, and answered photo by photo until it earns a token or fails."""

import dataclasses
import datetime
import math
import secrets
import time
from typing import Any

from tpgn_tf.captcha.grading import lexicon
from tpgn_tf.captcha.grading.attempts import MAX_CHARACTERS, MIN_WORDS, AttemptRule
from tpgn_tf.captcha.server import limits, migration, records, tokens
from tpgn_tf.captcha.server.limits import RATE_SECONDS, Alarm, Budget, Limits
from tpgn_tf.captcha.server.live_pool import LivePool
from tpgn_tf.captcha.server.metrics import Metrics
from tpgn_tf.captcha.server.renewal import Renewal
from tpgn_tf.captcha.server.store import Store
from tpgn_tf.captcha.web import Refusal
from tpgn_tf.errors import TpgnError
from tpgn_tf.text.cleaning import clean_caption

CHALLENGE_SECONDS = 600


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
        secret: str,
        rule: AttemptRule,
        costs: Limits,
        renewal: Renewal | None = None,
    ) -> None:
        self.store, self.secret, self.renewal, self.metrics = store, secret, renewal, Metrics()
        self._live, self._rule, self._rate_limit = live, rule, costs.rate_limit
        self._budget = Budget(store, costs.failures_a_day) if costs.rate_limit else None
        self._alarm, self._migrated = Alarm(store, costs.max_work), False

    def issue(self, address: str | None, facts: dict[str, Any]) -> Issued:
        """Draws the photos of one attempt. `/siteverify` will repeat the `facts`.

        A client with no address has no limits of its own, and describes no new photos.
        """
        self._migrate()
        client = records.client_id(self.secret, records.address_hash(address)) if address else ""
        budget = self._budget if client else None
        if budget and self.store.count(f"rate:{client}", RATE_SECONDS) > self._rate_limit:
            raise _limited(RATE_SECONDS)
        now = self._live.now()
        now.check_size(self._rule)
        if budget and (wait := budget.open(client)):
            raise _limited(wait)
        challenge, work = records.new_id(), self._alarm.work()
        state = facts | {
            "photos": secrets.SystemRandom().sample(now.shown, self._rule.photos_per_attempt),
            "step": 1,
            "passed": 0,
            "client": client,
            "work": work,
            "extra": self.renewal.offer(client) if self.renewal and client else None,
            "challenge_ts": f"{datetime.datetime.now(datetime.UTC):%Y-%m-%dT%H:%M:%SZ}",
        }
        self.store.put(records.key("challenge", challenge), records.dump(state), CHALLENGE_SECONDS)
        self.metrics.attempts.labels("issued").inc()
        steps = self._rule.photos_per_attempt + bool(state["extra"])
        return Issued(challenge, steps, limits.puzzle(work) if work else None)

    def photo(self, challenge: str, step: int) -> bytes:
        """The JPEG that is now due to be described. Later ones cannot be seen ahead."""
        _, _, key = self._current(challenge, step)
        now = self._live.now(key)
        photo = now.pool.photos[now.index[key]] if key in now.index else self._live.waiting(key)
        if photo is None:  # It was removed meanwhile.
            raise _gone()
        return now.pool.read_copy(photo)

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
        if earlier := self._replay(challenge, request_id):
            return earlier
        if len(text) > MAX_CHARACTERS:
            raise Refusal(400, "answer-too-long", f"Use at most {MAX_CHARACTERS} characters.")
        stored, state, key = self._current(challenge, step)
        if len(lexicon.words(text)) < MIN_WORDS:
            message = f"Write a full sentence, of {MIN_WORDS} words or more."
            raise Refusal(422, "answer-too-short", message)
        if state.get("work") and not limits.proves(challenge, proof, state["work"]):
            raise Refusal(428, "work-required", 'Solve the challenge\'s "work", as its "proof".')

        if not self._has_passed(state):
            status = self._grade(challenge, stored, state, key, text)
            return self._reply(challenge, request_id, state, status)
        self._advance(challenge, stored, None)
        if self.renewal:
            self.renewal.described(key, state["client"], clean_caption(text))
        return self._reply(challenge, request_id, state, "passed")

    def leave(self, challenge: str, request_id: str = "") -> Outcome:
        """Ends an attempt early. It passes if all that was left was a photo that is not graded.

        Args:
          request_id: That of the last answer, whose reply may have been lost.
        """
        if (earlier := self._replay(challenge, request_id)) and earlier.status != "next":
            return earlier
        stored, state, _ = self._current(challenge, None)
        self._advance(challenge, stored, None)
        if self._has_passed(state):
            return self._reply(challenge, request_id, state, "passed")
        return Outcome("failed")

    def check(self) -> None:
        """Raises TpgnError, with the cause, if no honest visitor can pass."""
        self.store.count("health", 1)
        self._migrate()
        self._live.now().check(self._rule)

    def measure(self) -> Metrics:
        """Never fails: what cannot be read during an outage is NaN."""
        metrics = self.metrics
        try:
            metrics.work.set(self._alarm.work())
            metrics.excess.set(self._alarm.excess())
            metrics.alarm.set(self._alarm.raised)
        except TpgnError:
            for gauge in (metrics.work, metrics.excess, metrics.alarm):
                gauge.set(math.nan)
        try:
            self.check()
            metrics.healthy.set(1)
        except TpgnError:
            metrics.healthy.set(0)
        metrics.shown.set(len(self._live.snapshot.shown))
        metrics.waiting.set(len(self._live.ledger.waiting))
        return metrics

    def _migrate(self) -> None:
        """Not in `__init__`, since the store may be down then."""
        if not self._migrated:
            migration.migrate(self.store, self.secret)
            self._migrated = True

    def _grade(
        self, challenge: str, stored: str, state: dict[str, Any], key: str, text: str
    ) -> str:
        """Advances the attempt, and settles what it costs its client and the site."""
        now, missed_before = self._live.now(key), state.get("missed", False)
        if key not in now.index:
            raise _gone()
        budget = self._budget if state.get("client") else None
        if budget and not missed_before and (wait := budget.reserve(state["client"])):
            raise _limited(wait)
        charged = missed_before
        try:
            passed = state["passed"] + int(now.grader.passes([now.index[key]], [text])[0])
            status = self._rule.status(state["step"], passed)
            missed = self._rule.tells_of_a_miss(state["step"], passed)
            following = {"step": state["step"] + 1, "passed": passed, "missed": missed, "work": 0}
            goes_on = status == "next" or (status == "passed" and state.get("extra"))
            self._advance(challenge, stored, state | following if goes_on else None)
            charged = missed
        finally:
            if budget and not charged:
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

    def _reply(
        self, challenge: str, request_id: str, state: dict[str, Any], status: str
    ) -> Outcome:
        """Grants any token, and remembers the outcome for `_replay`."""
        seed = request_id and f"{challenge} {request_id}"
        outcome = Outcome(status, state["step"] + 1)
        if status == "passed":
            outcome = Outcome(status, token=records.new_id(seed))
            tokens.grant(self.store, outcome.token, state)
        if status != "next":
            self.metrics.attempts.labels(status).inc()
        if seed:
            reply = records.dump({"status": status, "step": outcome.step, "at": time.time()})
            lifetime = tokens.TOKEN_SECONDS if outcome.token else CHALLENGE_SECONDS
            self.store.put(records.key("reply", seed), reply, lifetime)
        return outcome

    def _replay(self, challenge: str, request_id: str) -> Outcome | None:
        seed = f"{challenge} {request_id}"
        if not request_id or (stored := self.store.get(records.key("reply", seed))) is None:
            return None
        reply = records.load(stored)
        left = max(1, tokens.TOKEN_SECONDS - math.ceil(time.time() - reply["at"]))
        token = records.new_id(seed) if reply["status"] == "passed" else ""
        return Outcome(reply["status"], reply["step"], token, left)

    def _has_passed(self, state: dict[str, Any]) -> bool:
        """Then the photo that is due is a new one, which is not graded."""
        return bool(state.get("extra")) and state["passed"] >= self._rule.passes_needed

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
        if not state["step"] <= len(state["photos"]) == self._rule.photos_per_attempt:
            raise _gone()  # The flags changed.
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
