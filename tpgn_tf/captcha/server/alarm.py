"""Watches the whole site's failures, and asks everyone for a proof of work while they are many.

That is the only price that a bot with many addresses pays.
"""

import hashlib
from typing import Any

from tpgn_tf.captcha.server.store import Debts
from tpgn_tf.io import progress

MOST_WORK = 4000  # Tries.
ITERATIONS = 5000  # Of PBKDF2 in one try. A browser does these as fast as a bot's processor does.
PROOFS = 4  # Several easy ones take a steadier time than one hard one.

# The excess counts failures, less one for every five passes and twenty an hour. The alarm starts
# above what one client's budget allows, and the work doubles four times on the way to the top.
_FORGIVEN_BY_A_PASS, _SECONDS_A_FAILURE = 0.2, 180
_ALARM, _TOP, _DOUBLING = 60, 120, 15


class Alarm:
    """Shared by replicas through the store. `raised` is what this one last saw."""

    def __init__(self, store: Debts, most_work: int = MOST_WORK, quiet: bool = False) -> None:
        self._store, self._most_work, self._quiet, self.raised = store, most_work, quiet, False

    def missed(self) -> None:
        """An attempt has given away that an answer missed."""
        self.excess(1)

    def passed(self, after_a_miss: bool) -> None:
        self.excess(-_FORGIVEN_BY_A_PASS - after_a_miss)

    def excess(self, change: float = 0) -> float:
        seconds = self._store.owe("alarm", change * _SECONDS_A_FAILURE, _TOP * _SECONDS_A_FAILURE)
        excess = min(_TOP, seconds / _SECONDS_A_FAILURE)
        if self.raised != (raised := excess >= _ALARM - 5 * self.raised):
            self.raised = raised
            self._tell()
        return excess

    def work(self) -> int:
        """The tries that a new attempt must make, on average. At rest there are none."""
        excess = self.excess()
        return round(self._most_work * 2 ** ((excess - _TOP) / _DOUBLING)) if self.raised else 0

    def _tell(self) -> None:
        if self.raised and not self._quiet:
            remedy = "now need a proof of work" if self._most_work else "go on, as `max_work=0`"
            progress.warn(
                f"the share of failures has jumped, as when a bot guesses. Attempts {remedy}."
            )
        elif not self._quiet:
            progress.say("The share of failures is usual again, and no work is asked for.")


def puzzle(work: int) -> dict[str, int]:
    """What a client is told: see `solves`."""
    return {"proofs": PROOFS, "iterations": ITERATIONS, "one_in": max(1, work // PROOFS)}


def solves(challenge: str, number: int, one_in: int) -> bool:
    """Whether the first four bytes of PBKDF2-SHA-256(challenge, number) divide by `one_in`."""
    digest = hashlib.pbkdf2_hmac("sha256", challenge.encode(), b"%d" % number, ITERATIONS, 4)
    return int.from_bytes(digest) % one_in == 0


def proves(challenge: str, proof: Any, work: int) -> bool:
    """Whether the proof is a list of PROOFS different numbers that solve the puzzle."""
    numbers = proof if isinstance(proof, list) and len(proof) == PROOFS else []
    if not numbers or not all(type(n) is int and 0 <= n < 2**53 for n in numbers):
        return False
    one_in = puzzle(work)["one_in"]
    return len(set(numbers)) == PROOFS and all(solves(challenge, n, one_in) for n in numbers)
