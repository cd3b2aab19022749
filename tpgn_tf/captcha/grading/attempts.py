"""How verdicts on single photos add up to a verdict on the visitor."""

import dataclasses
import math

from tpgn_tf.errors import TpgnError

MAX_CHARACTERS = 500
MIN_WORDS = 5


@dataclasses.dataclass(frozen=True)
class AttemptRule:
    """An attempt shows up to `photos` photos, and needs `passes` of them described well."""

    photos: int = 3
    passes: int = 2

    def __post_init__(self) -> None:
        if not 1 <= self.passes <= self.photos:
            raise TpgnError(
                f"An attempt of {self.photos} photos cannot need {self.passes} passes. "
                "Lower `passes_needed`, or raise `photos_per_attempt`."
            )

    def status(self, answered: int, passed: int) -> str:
        """Gives "passed" or "failed" as soon as the outcome is certain, and until then "next"."""
        if passed >= self.passes:
            return "passed"
        return "failed" if passed + self.photos - answered < self.passes else "next"

    def tells_of_a_miss(self, answered: int, passed: int) -> bool:
        """Whether the status says something of the answers, though the attempt has not passed."""
        status = self.status(answered, passed)
        return status == "failed" or (status == "next" and answered >= self._first_telling)

    @property
    def _first_telling(self) -> int:
        """The first answer at which an attempt can end, so that "next" says something too."""
        return min(self.passes, self.photos - self.passes + 1)

    def pass_rate(self, rate: float) -> float:
        """The chance of passing an attempt, if each photo passes independently at `rate`."""
        return sum(
            math.comb(self.photos, passed) * rate**passed * (1 - rate) ** (self.photos - passed)
            for passed in range(self.passes, self.photos + 1)
        )
