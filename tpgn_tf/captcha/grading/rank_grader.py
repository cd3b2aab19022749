"""The default grader: an answer must fit the photo shown better than it fits nearly any other.

The answer is scored against the references of every photo, and passes if the photo shown is in the
top share q, with ties counted against it. Whatever an answer says, at most that share of the
photos can be in the top, so one written without looking passes at most q of the time.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse, special

from tpgn_tf.captcha.grading.lexicon import Lexicon

_BLOCK = 256  # Answers scored at once.
_FIRST_SAMPLE, _ERROR_RATE, _ROUNDING = 1000, 1e-6, 1e-5


def photos_needed(top_share: float) -> int:
    """The fewest photos of which `top_share` is a whole photo."""
    return math.ceil(1 / top_share - 1e-9)


class RankGrader:
    """Ranks photos by the TF-IDF weight that their references give to an answer's stems.

    Args:
      references: Of every photo.
      shown: The indexes of the photos that challenges use. A photo must be in the top among these,
        which bounds blind answers, and among all, which keeps out the captioners that chose them.
      top_share: q.

    Attributes:
      weights: What each stem of `lexicon` adds to each photo's score, [stems, photos].
    """

    def __init__(
        self, references: Sequence[Sequence[str]], shown: Sequence[int], top_share: float
    ) -> None:
        self.lexicon = Lexicon(text for texts in references for text in texts)
        self._shown = np.array(shown, int)
        self._top_shown = int(top_share * len(shown) + 1e-9)
        self._top_all = int(top_share * len(references) + 1e-9)

        # A stem counts once for each reference that has it: agreement matters, repetition does not.
        counts = self._count(
            [[n for t in texts for n in self.lexicon.stems(t)] for texts in references]
        )
        idf = np.log((len(references) + 1) / ((counts > 0).sum(axis=0) + 0.5))
        tf = counts.log1p()
        norms = np.sqrt(tf.power(2).sum(axis=1)).clip(min=1e-9)
        self.weights = sparse.csr_array((tf * idf / norms[:, None]).T, dtype=np.float32)

    def passes(self, photos: Sequence[int], answers: Sequence[str]) -> np.ndarray:
        """Whether each answer describes its photo."""
        verdicts = np.zeros(len(answers), bool)
        for start in range(0, len(answers), _BLOCK):
            block = slice(start, start + _BLOCK)
            scores = self.scores(answers[block])
            own = scores[np.arange(len(scores)), photos[block]]
            verdicts[block] = own > self.thresholds(scores)
        return verdicts

    def passes_in_bulk(self, photos: Sequence[int], answers: Sequence[str]) -> np.ndarray:
        """`passes`, for a grader that shows every photo, in far less than quadratic time.

        Most answers are clearly in or out of the top among a random sample of the photos. Only
        those whose verdict has more than one chance in a million of changing go on to a larger one.
        """
        stems, total = self._count(list(map(self.lexicon.stems, answers))), self.weights.shape[1]
        by_photo, share = self.weights.T.tocsr(), self._top_all / total
        own = stems.multiply(by_photo[np.array(photos, int)]).sum(axis=1)
        verdicts, unsure, size = np.zeros(len(answers), bool), np.flatnonzero(own), _FIRST_SAMPLE
        while 2 * size < total and len(unsure):
            sample = by_photo[np.random.default_rng(size).permutation(total)[:size]].T.tocsr()
            above, level = np.zeros((2, len(unsure)), int)
            for start in range(0, len(unsure), _BLOCK):
                rows = unsure[block := slice(start, start + _BLOCK)]
                margins = (stems[rows] @ sample).toarray() - own[rows, None]
                above[block], level[block] = ((margins > m).sum(1) for m in (_ROUNDING, -_ROUNDING))
            verdicts[unsure] = inside = special.bdtr(level, size, share) < _ERROR_RATE
            unsure = unsure[~inside & (special.bdtrc(above - 1, size, share) >= _ERROR_RATE)]
            size *= 4
        left = unsure.tolist()
        verdicts[left] = self.passes([photos[i] for i in left], [answers[i] for i in left])
        return verdicts

    def scores(self, answers: Sequence[str]) -> np.ndarray:
        """How well each answer fits each photo, [answers, photos]."""
        stems = self._count([self.lexicon.stems(answer) for answer in answers])
        return (stems @ self.weights).toarray()

    def thresholds(self, scores: np.ndarray) -> np.ndarray:
        """For each row of scores, the score that a photo must beat: the best outside the top."""
        return np.maximum(
            _best_outside(scores[:, self._shown], self._top_shown),
            _best_outside(scores, self._top_all),
        )

    def _count(self, rows: list[list[int]]) -> sparse.csr_array:
        columns = np.array([number for row in rows for number in row], np.int32)
        starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
        shape = len(rows), len(self.lexicon)
        counts = sparse.csr_array((np.ones(len(columns), np.float32), columns, starts), shape)
        counts.sum_duplicates()
        return counts


def _best_outside(scores: np.ndarray, top: int) -> np.ndarray:
    return np.partition(scores, -top - 1, axis=1)[:, -top - 1]
