"""The life of a challenge: issued, answered photo by photo, and redeemed as a token."""

import dataclasses
import datetime
import hashlib
import json
import re
import secrets
from pathlib import Path
from typing import Any

from tpgn_tf.captcha.grading import lexicon
from tpgn_tf.captcha.grading.attempts import MAX_CHARACTERS, MIN_WORDS, AttemptRule
from tpgn_tf.captcha.grading.grader import Grader
from tpgn_tf.captcha.pool.pool import Pool
from tpgn_tf.captcha.server.store import FORMAT, Store
from tpgn_tf.errors import TpgnError

CHALLENGE_SECONDS = 600
TOKEN_SECONDS = 120
RATE_SECONDS = 60

_ID_BYTES = 32
_ID = re.compile(r"[A-Za-z0-9_-]{43}")


class Refusal(Exception):
    """A request that is not served, with its HTTP status and a code for programs."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


@dataclasses.dataclass(frozen=True)
class Outcome:
    """What follows an answer: "next" with the next photo's number, "passed" or "failed"."""

    status: str
    step: int = 0
    token: str = ""


class Challenges:
    """Holds no state of its own, so any replica can take any request.

    Every method raises TpgnError if the store or the grader is down.

    Args:
      rate_limit: Challenges a minute for one client, or 0 for no limit.
    """

    def __init__(
        self, pool: Pool, grader: Grader, store: Store, rule: AttemptRule, rate_limit: int
    ) -> None:
        self.rule = rule
        self._pool, self._grader, self._store, self._rate_limit = pool, grader, store, rate_limit
        self._index = {pool.photos[index].key: index for index in pool.shown}
        self._keys = list(self._index)
        if len(self._keys) < rule.photos:
            raise TpgnError(
                f"{pool.folder}: shows {len(self._keys)} photos. Lower `photos_per_attempt`."
            )
        if missing := [p for i in pool.shown if not (p := pool.path(pool.photos[i])).is_file()]:
            raise TpgnError(
                f"{missing[0]}: is missing. Copy the whole pool, or run `tpgn captcha_pool` again "
                "with its captions and photos."
            )

    def issue(self, client: str, hostname: str) -> str:
        """Draws the photos of one attempt, and returns the challenge's id."""
        if (
            self._rate_limit
            and self._store.count(f"rate:{client}", RATE_SECONDS) > self._rate_limit
        ):
            raise Refusal(429, "rate-limited", "Too many tries. Wait a minute, then try again.")
        challenge = secrets.token_urlsafe(_ID_BYTES)
        state = {
            "photos": secrets.SystemRandom().sample(self._keys, self.rule.photos),
            "step": 1,
            "passed": 0,
            "hostname": hostname,
            "challenge_ts": f"{datetime.datetime.now(datetime.UTC):%Y-%m-%dT%H:%M:%SZ}",
        }
        self._store.put(_key("challenge", challenge), _dump(state), CHALLENGE_SECONDS)
        return challenge

    def photo(self, challenge: str, step: int) -> bytes:
        """The JPEG that is now due to be described. Later ones cannot be seen ahead."""
        _, _, photo = self._current(challenge, step)
        try:
            return self._pool.path(self._pool.photos[photo]).read_bytes()
        except FileNotFoundError:  # It was excluded while this server ran.
            raise _gone() from None

    def answer(self, challenge: str, text: str, step: int | None = None) -> Outcome:
        """Spends one photo of a challenge. With `step`, only if that photo is the one due."""
        if len(text) > MAX_CHARACTERS:
            raise Refusal(400, "answer-too-long", f"Use at most {MAX_CHARACTERS} characters.")
        stored, state, photo = self._current(challenge, step)
        if len(lexicon.words(text)) < MIN_WORDS:
            raise Refusal(
                422,
                "answer-too-short",
                f"Write a full sentence, of {MIN_WORDS} words or more.",
            )
        passed = state["passed"] + int(self._grader.passes([photo], [text])[0])
        status = self.rule.status(state["step"], passed)
        following = _dump({**state, "step": state["step"] + 1, "passed": passed})

        # Of the requests that read the same state, one wins here. The rest never learn their grade.
        key = _key("challenge", challenge)
        if not self._store.swap(key, stored, following if status == "next" else None):
            raise _out_of_turn()
        if status != "passed":
            return Outcome(status, state["step"] + 1)
        token = secrets.token_urlsafe(_ID_BYTES)
        facts = {name: state[name] for name in ("challenge_ts", "hostname")}
        self._store.put(_key("token", token), _dump(facts), TOKEN_SECONDS)
        return Outcome(status, token=token)

    def redeem(self, token: str) -> dict[str, Any]:
        """Spends a token, and returns the reply of `/siteverify`."""
        if not token:
            return rejection("missing-input-response")
        if not _ID.fullmatch(token):
            return rejection("invalid-input-response")
        stored = self._store.get(key := _key("token", token))
        if stored is None:
            return rejection("timeout-or-duplicate")
        state = _load(stored)
        if not self._store.swap(key, stored, None):
            return rejection("timeout-or-duplicate")
        facts = {name: state[name] for name in ("challenge_ts", "hostname")}
        return {"success": True, **facts, "error-codes": []}

    def check(self) -> None:
        """Writes to the store, to show that it works."""
        self._store.count("health", 1)

    def _current(self, challenge: str, step: int | None) -> tuple[str, dict[str, Any], int]:
        """The state as stored and as parsed, and the index of the photo that is due."""
        stored = self._store.get(_key("challenge", challenge)) if _ID.fullmatch(challenge) else None
        if stored is None:
            raise _gone()
        state = _load(stored)
        if step not in (None, state["step"]):
            raise _out_of_turn()
        photo = self._index.get(state["photos"][state["step"] - 1])
        if photo is None or len(state["photos"]) != self.rule.photos:  # Issued before a change.
            raise _gone()
        return stored, state, photo


def rejection(*codes: str) -> dict[str, Any]:
    """The reply of `/siteverify` for a request that proves nothing."""
    return {"success": False, "error-codes": list(codes)}


def _key(kind: str, secret: str) -> str:
    """Whoever reads the store finds no token that they could spend."""
    return f"{kind}:{hashlib.sha256(secret.encode()).hexdigest()}"


def _dump(state: dict[str, Any]) -> str:
    return json.dumps(FORMAT.stamp(state))


def _load(stored: str) -> dict[str, Any]:
    return FORMAT.parse(stored, Path("a record in the store"))


def _gone() -> Refusal:
    return Refusal(404, "unknown-challenge", "This challenge has expired or is finished.")


def _out_of_turn() -> Refusal:
    return Refusal(409, "out-of-turn", "This is not the photo that is due to be described.")
