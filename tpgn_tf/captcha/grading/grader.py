"""What every grader does, and the choice of one."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, Self

import numpy as np

from tpgn_tf.captcha.grading.meteor_grader import GAMMA2, MeteorGrader, SentenceMeteor
from tpgn_tf.captcha.grading.rank_grader import RankGrader
from tpgn_tf.captcha.pool.pool import Pool
from tpgn_tf.errors import UsageError
from tpgn_tf.settings import Settings, setting


class Grader(Protocol):
    """Judges descriptions of photos."""

    def passes(self, photos: Sequence[int], answers: Sequence[str]) -> np.ndarray:
        """Whether each answer describes its photo, which is an index into the pool."""


@dataclasses.dataclass(frozen=True)
class Grading(Settings):
    grader: str = setting(
        "rank", "`meteor` is the paper's rule, and needs Java.", choices=("rank", "meteor")
    )
    gamma2: float = setting(GAMMA2, "With `grader=meteor`, the score to beat.", high=1)

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        if "gamma2" in values and values.get("grader") != "meteor":
            raise UsageError("`gamma2` applies only with `grader=meteor`.")
        return super().pick(values)

    def build(
        self, meteor: SentenceMeteor, pool: Pool, references: list[list[str]] | None = None
    ) -> Grader:
        """The chosen grader, with the pool's references or with others."""
        references = references or pool.references
        if self.grader == "rank":
            return RankGrader(references, pool.shown, pool.top_share)
        return MeteorGrader(references, meteor, self.gamma2)
