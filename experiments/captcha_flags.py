"""Flags that several CAPTCHA commands take. A command calls the ones that it wants."""

import os
from collections.abc import Callable
from pathlib import Path

from absl import flags

from tpgn_tf.captcha.grading.attempts import AttemptRule
from tpgn_tf.captcha.grading.grader import Grader
from tpgn_tf.captcha.grading.meteor_grader import GAMMA2, MeteorGrader, SentenceMeteor
from tpgn_tf.captcha.grading.rank_grader import RankGrader
from tpgn_tf.captcha.pool.pool import Pool
from tpgn_tf.captcha.server.budget import FAILURES
from tpgn_tf.captcha.server.challenges import Limits
from tpgn_tf.captcha.server.sqlite_store import SqliteStore
from tpgn_tf.captcha.server.store import Store


def pool_dir() -> flags.FlagHolder[str]:
    return flags.DEFINE_string("pool_dir", "", "The pool's folder.")


def results(purpose: str) -> flags.FlagHolder[list[str]]:
    return flags.DEFINE_multi_string(
        "results", [], f"A COCO results file of a captioner {purpose}. May be repeated."
    )


def store() -> flags.FlagHolder[str | None]:
    return flags.DEFINE_string(
        "store",
        None,
        "Where state lives: a SQLite file, or a redis:// or rediss:// URL for replicas on several "
        "machines. (default: $TPGN_CAPTCHA_STORE, or else POOL_DIR/state.sqlite)",
    )


def open_store(holder: flags.FlagHolder[str | None], pool: Pool) -> Store:
    place = holder.value or os.environ.get("TPGN_CAPTCHA_STORE") or f"{pool.folder}/state.sqlite"
    if place.startswith(("redis://", "rediss://", "unix://")):
        from tpgn_tf.captcha.server.redis_store import RedisStore  # It is slow to import.

        return RedisStore(place)
    if "://" in (place := place.removeprefix("sqlite://")):
        raise flags.Error("--store must be a file, or a sqlite://, redis:// or rediss:// URL")
    return SqliteStore(Path(place))


def limits() -> Callable[[], Limits]:
    """Defines the flags that make guessing costly, and gives a function that reads them."""
    rate = flags.DEFINE_integer(
        "rate_limit",
        Limits.rate,
        "Challenges a minute for one client. 0 turns off this limit and the budget of failures.",
        lower_bound=0,
    )
    failures = flags.DEFINE_float(
        "failures_a_day",
        Limits.failures_a_day,
        f"How fast a client's budget of {FAILURES} failed attempts fills again.",
        0.1,
        1e6,
    )
    work = flags.DEFINE_integer(
        "max_work",
        Limits.most_work,
        "The tries of the hardest proof of work; 0 asks for none, and with --rate_limit=0 that is "
        "the default.",
        0,
        10**6,
    )
    return lambda: Limits(rate.value, failures.value, work.value * bool(rate.value or work.present))


class Grading:
    """The flags that say how answers are judged, which an audit and a server must share."""

    def __init__(self) -> None:
        self.meteor = SentenceMeteor()  # Java starts at its first use, and ends with its `with`.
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

    def grader_of(self, pool: Pool, references: list[list[str]] | None = None) -> Grader:
        """The chosen grader, with the pool's references or with others."""
        references = references or pool.references
        if self.grader.value == "rank":
            return RankGrader(references, pool.shown, pool.top_share)
        return MeteorGrader(references, self.meteor, self.gamma2.value)
