"""Flags that several CAPTCHA commands take. A command calls the ones that it wants."""

import contextlib
from collections.abc import Callable, Iterator

from absl import flags

from tpgn_tf.captcha.grading.attempts import AttemptRule
from tpgn_tf.captcha.grading.grader import Grader
from tpgn_tf.captcha.grading.meteor_grader import GAMMA2, MeteorGrader, SentenceMeteor
from tpgn_tf.captcha.grading.rank_grader import RankGrader
from tpgn_tf.captcha.pool.pool import Pool


def pool_dir() -> flags.FlagHolder[str]:
    return flags.DEFINE_string("pool_dir", "", "The pool's folder.")


def results(purpose: str) -> flags.FlagHolder[list[str]]:
    return flags.DEFINE_multi_string(
        "results", [], f"A COCO results file of a captioner {purpose}. May be repeated."
    )


def host() -> flags.FlagHolder[str]:
    return flags.DEFINE_string(
        "host", "127.0.0.1", "The address to listen on. 0.0.0.0 lets other machines in."
    )


def port(default: int) -> flags.FlagHolder[int]:
    return flags.DEFINE_integer(
        "port", default, "The port; 0 takes any free one.", lower_bound=0, upper_bound=65535
    )


class Grading:
    """The flags that say how answers are judged, which an audit and a server must share."""

    def __init__(self) -> None:
        self.grader = flags.DEFINE_enum(
            "grader", "rank", ["rank", "meteor"], "`meteor` is the paper's rule, and needs Java."
        )
        self.gamma2 = flags.DEFINE_float(
            "gamma2", GAMMA2, "With --grader=meteor, the score to beat.", 0, 1
        )
        self._photos = flags.DEFINE_integer(
            "photos_per_attempt", AttemptRule.photos, "The most photos in one attempt.", 1, 10
        )
        self._passes = flags.DEFINE_integer(
            "passes_needed", AttemptRule.passes, "How many of those must be described well.", 1, 10
        )

    def rule(self) -> AttemptRule:
        """How many photos an attempt shows and needs."""
        return AttemptRule(self._photos.value, self._passes.value)

    @contextlib.contextmanager
    def graders(self, pool: Pool) -> Iterator[Callable[[list[list[str]]], Grader]]:
        """Yields a function from references to the chosen grader. All share one Java process."""
        if self.grader.value == "rank":
            yield lambda references: RankGrader(references, pool.shown, pool.top_share)
        else:
            with SentenceMeteor() as meteor:
                yield lambda references: MeteorGrader(references, meteor, self.gamma2.value)
