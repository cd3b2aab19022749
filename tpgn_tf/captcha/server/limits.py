"""What guessing costs: a budget of failures for each client, and a proof of work for everyone.

The budget stops a bot at one address. The work is the only price for a bot with many.
"""

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import Any, Protocol, Self

from tpgn_tf.errors import UsageError
from tpgn_tf.io import progress
from tpgn_tf.settings import Settings, setting

RATE_SECONDS = 60
FAILURES = 50  # That a client with a clean record may have at once.

# In failures. Opening an attempt costs a little, so that a bot cannot leaf through them for photos
# that it knows. The rest is due when a reply gives away that an answer missed. A pass returns both
# and earns more, so a crowd at one address that passes four attempts in five never runs out.
_OPENING, _MISS, _REWARD = 0.2, 0.8, 0.25

# The excess counts failures, less one for every five passes and twenty an hour. The alarm starts
# above what one client's budget allows, and the work doubles four times on the way to the top.
_FORGIVEN_BY_A_PASS, _SECONDS_A_FAILURE = 0.2, 180
_ALARM, _TOP, _DOUBLING = 60, 120, 15

_ITERATIONS = 5000  # Of PBKDF2 in one try. A browser does these as fast as a bot's processor does.
_PROOFS = 4  # Several easy ones take a steadier time than one hard one.


@dataclasses.dataclass(frozen=True)
class Limits(Settings):
    rate_limit: int = setting(
        20, "Challenges a minute for one client. 0 turns off this limit and the budget of failures."
    )
    failures_a_day: float = setting(
        6.0, f"How fast a client's budget of {FAILURES} failed attempts fills again.", 0.1, 10**6
    )
    max_work: int = setting(
        4000,
        "The tries of the hardest proof of work. 0 asks for none, and is the default with "
        "`rate_limit=0`.",
        high=10**6,
    )

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        if values.get("rate_limit") == 0:
            if "failures_a_day" in values:
                raise UsageError("`failures_a_day` does not apply: `rate_limit=0` has no budget.")
            values = {"max_work": 0, **values}
        return super().pick(values)


class LeakyBuckets(Protocol):
    def fill(self, key: str, seconds: float, limit: float) -> float:
        """Adds to a bucket that drains by one a second, and is never below zero.

        Returns:
          The new level. If that is above `limit`, nothing was added.
        """


class Budget:
    """Each client's failed attempts, in a leaky bucket."""

    def __init__(self, buckets: LeakyBuckets, failures_a_day: float) -> None:
        self._buckets, self._seconds = buckets, 86400 / failures_a_day

    def open(self, client: str) -> float:
        """Charges for an attempt and gives 0, or gives the seconds until a whole one is there."""
        return self._spend(client, _OPENING, FAILURES - _MISS)

    def reserve(self, client: str) -> float:
        """The same for a miss. It is taken before grading, so requests at once gain nothing."""
        return self._spend(client, _MISS, FAILURES)

    def release(self, client: str) -> None:
        self._spend(client, -_MISS, FAILURES)

    def reward(self, client: str) -> None:
        """For a pass, beside `release`."""
        self._spend(client, -_OPENING - _REWARD, FAILURES)

    def _spend(self, client: str, failures: float, most: float) -> float:
        limit = most * self._seconds + 1
        level = self._buckets.fill(f"budget:{client}", failures * self._seconds, limit)
        return max(0, level - limit)


class Alarm:
    """The whole site's failures, in a leaky bucket. `raised` is what this replica last saw."""

    def __init__(self, buckets: LeakyBuckets, max_work: int, quiet: bool = False) -> None:
        self._buckets, self._max_work, self._quiet, self.raised = buckets, max_work, quiet, False

    def missed(self) -> None:
        """An attempt has given away that an answer missed."""
        self.excess(1)

    def passed(self, after_a_miss: bool) -> None:
        self.excess(-_FORGIVEN_BY_A_PASS - after_a_miss)

    def excess(self, change: float = 0) -> float:
        level = self._buckets.fill("alarm", change * _SECONDS_A_FAILURE, _TOP * _SECONDS_A_FAILURE)
        excess = min(_TOP, level / _SECONDS_A_FAILURE)
        threshold = _ALARM - 5 if self.raised else _ALARM  # So that it does not flicker.
        if self.raised != (excess >= threshold):
            self.raised = excess >= threshold
            if not self._quiet:
                self._log()
        return excess

    def work(self) -> int:
        """The tries that a new attempt must make, on average. At rest there are none."""
        excess = self.excess()
        return round(self._max_work * 2 ** ((excess - _TOP) / _DOUBLING)) if self.raised else 0

    def _log(self) -> None:
        if self.raised:
            remedy = "now need a proof of work" if self._max_work else "go on, as `max_work=0`"
            progress.warn(
                f"the share of failures has jumped, as when a bot guesses. Attempts {remedy}."
            )
        else:
            progress.say("The share of failures is usual again, and no work is asked for.")


def puzzle(work: int) -> dict[str, int]:
    """What a client is told: see `solves`."""
    return {"proofs": _PROOFS, "iterations": _ITERATIONS, "one_in": max(1, work // _PROOFS)}


def solves(challenge: str, number: int, one_in: int) -> bool:
    """Whether the first four bytes of PBKDF2-SHA-256(challenge, number) divide by `one_in`."""
    digest = hashlib.pbkdf2_hmac("sha256", challenge.encode(), b"%d" % number, _ITERATIONS, 4)
    return int.from_bytes(digest) % one_in == 0


def proves(challenge: str, proof: Any, work: int) -> bool:
    """Whether the proof is a list of enough different numbers that solve the puzzle."""
    numbers = proof if isinstance(proof, list) and len(proof) == _PROOFS else []
    if not all(type(n) is int and 0 <= n < 2**53 for n in numbers):
        return False
    one_in = puzzle(work)["one_in"]
    return len(set(numbers)) == _PROOFS and all(solves(challenge, n, one_in) for n in numbers)
