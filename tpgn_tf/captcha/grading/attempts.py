"""How verdicts on single photos add up to a verdict on the visitor."""

import dataclasses

from scipy import special

from tpgn_tf.errors import UsageError
from tpgn_tf.settings import Settings, setting

MAX_CHARACTERS = 500
MIN_WORDS = 5


@dataclasses.dataclass(frozen=True)
class AttemptRule(Settings):
    photos_per_attempt: int = setting(3, "The most photos in one attempt.", 1, 10)
    passes_needed: int = setting(2, "How many of those must be described well.", 1, 10)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.passes_needed > self.photos_per_attempt:
            raise UsageError(
                f"An attempt of {self.photos_per_attempt} photos cannot need {self.passes_needed} "
                "passes. Lower `passes_needed`, or raise `photos_per_attempt`."
            )

    def status(self, answered: int, passed: int) -> str:
        """Gives "passed" or "failed" as soon as the outcome is certain, and until then "next"."""
        if passed >= self.passes_needed:
            return "passed"
        return "failed" if answered - passed > self._misses_allowed else "next"

    def tells_of_a_miss(self, answered: int, passed: int) -> bool:
        """Whether the status gives away that an answer missed.

        "next" does, once the attempt could have ended.
        """
        status = self.status(answered, passed)
        earliest_end = min(self.passes_needed, self._misses_allowed + 1)
        return status == "failed" or (status == "next" and answered >= earliest_end)

    def pass_rate(self, rate: float) -> float:
        """The chance of passing an attempt, if each photo passes independently at `rate`."""
        return float(special.bdtrc(self.passes_needed - 1, self.photos_per_attempt, rate))

    @property
    def _misses_allowed(self) -> int:
        return self.photos_per_attempt - self.passes_needed
