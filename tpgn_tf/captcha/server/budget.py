"""Each client's budget of failed attempts, which is what stops a guessing bot at one address."""

from tpgn_tf.captcha.server.store import Debts

FAILURES = 50  # That a client with a clean record may have at once.
FAILURES_A_DAY = 6.0  # That it gets back with time.

# In failures. Opening an attempt costs a little, so that a bot cannot leaf through them for photos
# that it knows. The rest is due when a reply gives away that an answer missed. A pass returns both
# and earns more, so a crowd at one address that passes four attempts in five never runs out.
OPENING, MISS, REWARD = 0.2, 0.8, 0.25


class Budget:
    """Keeps what a client has spent as a debt of time, which runs down by itself."""

    def __init__(self, store: Debts, failures_a_day: float = FAILURES_A_DAY) -> None:
        self._store, self._seconds = store, 86400 / failures_a_day

    def open(self, client: str) -> float:
        """Charges for an attempt and gives 0, or gives the seconds until a whole one is there."""
        return self._spend(client, OPENING, FAILURES - MISS)

    def reserve(self, client: str) -> float:
        """The same for a miss. It is taken before grading, so requests at once gain nothing."""
        return self._spend(client, MISS, FAILURES)

    def release(self, client: str) -> None:
        self._spend(client, -MISS, FAILURES)

    def reward(self, client: str) -> None:
        """For a pass, beside `release`."""
        self._spend(client, -OPENING - REWARD, FAILURES)

    def _spend(self, client: str, failures: float, most: float) -> float:
        limit = most * self._seconds + 1
        return max(0, self._store.owe(f"budget:{client}", failures * self._seconds, limit) - limit)
