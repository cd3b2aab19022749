"""A bot that never looks at a photo, and learns the pool from which of its attempts fail.

It is given more than a real one has: the pool's own references, though not which photo each is of,
and the order in which they cover the pool soonest. It knows a photo again by a hash.
"""

import dataclasses
import itertools
import math
import random
import timeit
from collections.abc import Sequence

import numpy as np

from tpgn_tf.captcha.grading.attempts import AttemptRule
from tpgn_tf.captcha.grading.rank_grader import RankGrader
from tpgn_tf.captcha.pool.pool import Pool
from tpgn_tf.captcha.server.limits import RATE_SECONDS, Alarm, Budget, Limits, solves

GOALS = (0.05, 0.5)
_MOST_CANDIDATES, _BLOCK, _SURE = 4000, 256, 0.999
_SECONDS_AN_ATTEMPT = 0.05  # With no limit in its way.
_MOST_SHOWINGS = 20  # Of each photo, for each guess. Then the bot gives up.


def covering_guesses(pool: Pool, grader: RankGrader) -> tuple[list[str], np.ndarray]:
    """A greedy cover of the shown photos by references, and where each passes: [guesses, shown]."""
    shown = pool.shown
    ranks = itertools.zip_longest(*(pool.photos[index].references for index in shown))
    texts = list(itertools.islice(filter(None, itertools.chain(*ranks)), _MOST_CANDIDATES))
    blocks = (grader.scores(texts[at : at + _BLOCK]) for at in range(0, len(texts), _BLOCK))
    passes = np.vstack([scores[:, shown] > grader.thresholds(scores)[:, None] for scores in blocks])
    gains, left, order = passes.sum(axis=1), np.ones(len(shown), bool), list[int]()
    while gains.max() > 0 or not order:
        order.append(best := int(gains.argmax()))
        gains -= passes[:, left & passes[best]].sum(axis=1)
        left &= ~passes[best]
    return [texts[index] for index in order], passes[order]


class LearningBot:
    """Takes each photo down the list of guesses.

    It keeps, by Bayes's rule, the chance that the guess it has reached is right, and moves on when
    the next is the likelier.

    Args:
      passes: From `covering_guesses`. Only how many more photos each guess covers is used.
    """

    def __init__(self, passes: np.ndarray, rule: AttemptRule) -> None:
        firsts = passes.argmax(axis=0)[passes.any(axis=0)]
        self._unfound = np.bincount(firsts, minlength=len(passes)).tolist()
        self._photos, self._rule = passes.shape[1], rule
        self._guess: dict[int, int] = {}
        self._chance: dict[int, float] = {}

    def guess(self, photo: int) -> int:
        if photo not in self._guess:
            self._guess[photo], self._chance[photo] = self._after(-1)
        return self._guess[photo]

    def learn(self, photos: Sequence[int], statuses: Sequence[str]) -> None:
        """From the reply to each answer of one attempt."""
        before = [self._chance[photo] for photo in photos]
        weights = {
            verdicts: math.prod(p if v else 1 - p for p, v in zip(before, verdicts, strict=True))
            for verdicts in itertools.product((0, 1), repeat=len(photos))
            if all(self._rule.status(n, sum(verdicts[:n])) == s for n, s in enumerate(statuses, 1))
        }
        for at, photo in enumerate(photos):
            right = sum(weight for verdicts, weight in weights.items() if verdicts[at])
            chance = min(_SURE, right / sum(weights.values()))
            self._unfound[self._guess[photo]] -= (chance > 0.9) - (before[at] > 0.9)
            self._chance[photo] = chance
            if chance < before[at] and chance < (following := self._after(self._guess[photo]))[1]:
                self._guess[photo], self._chance[photo] = following

    def _after(self, guess: int) -> tuple[int, float]:
        """The next guess whose photos are not all found, and its chance."""
        later = range(guess + 1, len(self._unfound))
        guess = next((each for each in later if self._unfound[each] > 0), 0)
        share = max(self._unfound[guess], 0.5) / max(1, sum(self._unfound[guess:]))
        return guess, min(share, 0.5)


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


def simulate(
    passes: np.ndarray, rule: AttemptRule, limits: Limits, many_addresses: bool, seed: int
) -> list[Milestone]:
    """Plays the bot against the server's own budget and alarm, and gives the goals that it reaches.

    The site has no other visitors, and its pool does not renew.

    Args:
      passes: See `covering_guesses`.
      many_addresses: It takes a new one whenever a limit would make it wait.
    """
    clock, bot, draw = _SimulatedBuckets(), LearningBot(passes, rule), random.Random(seed)
    budget, alarm = Budget(clock, limits.failures_a_day), Alarm(clock, limits.max_work, quiet=True)
    seconds_a_try = min(timeit.repeat(lambda: solves("", 0, 1), number=10, repeat=5)) / 10
    pause = _SECONDS_AN_ATTEMPT
    if limits.rate_limit and not many_addresses:
        pause = RATE_SECONDS / limits.rate_limit
    photos, addresses, worked = range(passes.shape[1]), 1, 0.0
    right = [bool(passes[bot.guess(photo), photo]) for photo in photos]
    known, reached = sum(right), list[Milestone]()
    for attempt in range(1, _MOST_SHOWINGS * passes.size // rule.photos_per_attempt + 2):
        while limits.rate_limit and (wait := budget.open(str(addresses))):
            if many_addresses:
                addresses += 1
            else:
                clock.now += wait + 1
        work = alarm.work() * seconds_a_try
        clock.now, worked = clock.now + max(pause, work), worked + work
        shown, statuses, passed = draw.sample(photos, rule.photos_per_attempt), list[str](), 0
        while statuses[-1:] in ([], ["next"]):
            passed += right[shown[len(statuses)]]
            statuses.append(rule.status(len(statuses) + 1, passed))
        if statuses[-1] == "passed":
            budget.reward(str(addresses))
            alarm.passed(after_a_miss=False)
        else:
            budget.reserve(str(addresses))
            alarm.missed()
        bot.learn(shown[: len(statuses)], statuses)
        for photo in shown:
            was, right[photo] = right[photo], bool(passes[bot.guess(photo), photo])
            known += right[photo] - was
        while rule.pass_rate(known / len(photos)) >= (goal := GOALS[len(reached)]):
            reached.append(Milestone(goal, attempt, clock.now, addresses, worked))
            if len(reached) == len(GOALS):
                return reached
    return reached


class _SimulatedBuckets:
    """`LeakyBuckets` on a clock that the simulation moves."""

    def __init__(self) -> None:
        self.now = 0.0
        self._empty_at: dict[str, float] = {}

    def fill(self, key: str, seconds: float, limit: float) -> float:
        level = max(0, max(0, self._empty_at.get(key, 0) - self.now) + seconds)
        if level <= limit or seconds <= 0:
            self._empty_at[key] = self.now + level
        return level
