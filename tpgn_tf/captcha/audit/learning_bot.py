"""A bot that never looks at a photo, and learns the pool from which of its attempts fail.

It is given more than a real one has: the pool's own references, though not which photo each is of,
and the order in which they cover the pool soonest. It knows a photo again by a hash.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from tpgn_tf.captcha.grading.attempts import AttemptRule
from tpgn_tf.captcha.grading.rank_grader import RankGrader
from tpgn_tf.captcha.pool.pool import Pool

_MOST_CANDIDATES, _BLOCK, _SURE = 4000, 256, 0.999


def covering_guesses(pool: Pool, grader: RankGrader) -> tuple[list[str], np.ndarray]:
    """A greedy cover of the shown photos by references, and where each passes: [guesses, shown]."""
    shown = pool.shown
    ranks = itertools.zip_longest(*(pool.photos[index].references for index in shown))
    texts = list(itertools.islice(filter(None, itertools.chain(*ranks)), _MOST_CANDIDATES))
    blocks = (grader.scores(texts[at : at + _BLOCK]) for at in range(0, len(texts), _BLOCK))
    passes = np.vstack([scores[:, shown] > grader.bars(scores)[:, None] for scores in blocks])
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
