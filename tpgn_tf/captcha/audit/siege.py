"""Plays the learning bot against the server's own budget and alarm, on a simulated clock."""

import dataclasses
import random
import timeit

import numpy as np

from tpgn_tf.captcha.audit.learning_bot import LearningBot
from tpgn_tf.captcha.grading.attempts import AttemptRule
from tpgn_tf.captcha.server import alarm
from tpgn_tf.captcha.server.alarm import Alarm
from tpgn_tf.captcha.server.budget import Budget
from tpgn_tf.captcha.server.challenges import RATE_SECONDS, Limits

GOALS = (0.05, 0.5)
_SECONDS_AN_ATTEMPT = 0.05  # With no limit in its way.
_MOST_SHOWINGS = 20  # Of each photo, for each guess. Then the bot gives up.


@dataclasses.dataclass(frozen=True)
class Milestone:
    """What the bot had spent when its attempts first had the chance `rate` of passing.

    Attributes:
      work_seconds: The part of `seconds` that went on proofs of work, on one core of this machine.
    """

    rate: float
    attempts: int
    seconds: float
    addresses: int
    work_seconds: float


class _Clock:
    """The part of a store that keeps debts."""

    def __init__(self) -> None:
        self.now = 0.0
        self._paid_at: dict[str, float] = {}

    def owe(self, key: str, seconds: float, limit: float) -> float:
        debt = max(0, max(0, self._paid_at.get(key, 0) - self.now) + seconds)
        if debt <= limit or seconds <= 0:
            self._paid_at[key] = self.now + debt
        return debt


def besiege(
    passes: np.ndarray, rule: AttemptRule, limits: Limits, many_addresses: bool, seed: int
) -> list[Milestone]:
    """The goals that the bot reaches, on a site with no other visitors and a pool that stays.

    Args:
      passes: See `covering_guesses`.
      many_addresses: It takes a new one whenever a limit would make it wait.
    """
    clock, bot, draw = _Clock(), LearningBot(passes, rule), random.Random(seed)
    budget, site = Budget(clock, limits.failures_a_day), Alarm(clock, limits.most_work, quiet=True)
    a_try = min(timeit.repeat(lambda: alarm.solves("", 0, 1), number=10, repeat=5)) / 10
    pause = (
        RATE_SECONDS / limits.rate if limits.rate and not many_addresses else _SECONDS_AN_ATTEMPT
    )
    photos, addresses, worked = range(passes.shape[1]), 1, 0.0
    right = [bool(passes[bot.guess(photo), photo]) for photo in photos]
    known, reached = sum(right), list[Milestone]()
    for attempt in range(1, _MOST_SHOWINGS * passes.size // rule.photos + 2):
        while limits.rate and (wait := budget.open(str(addresses))):
            addresses, clock.now = (
                (addresses + 1, clock.now) if many_addresses else (1, clock.now + wait + 1)
            )
        work = site.work() * a_try
        clock.now, worked = clock.now + max(pause, work), worked + work
        shown, statuses, passed = draw.sample(photos, rule.photos), list[str](), 0
        while statuses[-1:] in ([], ["next"]):
            passed += right[shown[len(statuses)]]
            statuses.append(rule.status(len(statuses) + 1, passed))
        if statuses[-1] == "passed":
            budget.reward(str(addresses))
            site.passed(after_a_miss=False)
        else:
            budget.reserve(str(addresses))
            site.missed()
        bot.learn(shown[: len(statuses)], statuses)
        for photo in shown:
            was, right[photo] = right[photo], bool(passes[bot.guess(photo), photo])
            known += right[photo] - was
        while rule.pass_rate(known / len(photos)) >= (goal := GOALS[len(reached)]):
            reached.append(Milestone(goal, attempt, clock.now, addresses, worked))
            if len(reached) == len(GOALS):
                return reached
    return reached
