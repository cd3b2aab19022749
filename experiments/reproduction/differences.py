"""Whether two groups of runs differ by more than their seeds and the test photos explain."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats

from tpgn_tf.evaluation.scoring import METRICS, Scores

FOLDS = 20


@dataclasses.dataclass(frozen=True)
class Difference:
    """The first group's mean less the second's, and half the width of its 95% interval."""

    mean: float
    margin: float

    @property
    def verdict(self) -> str:
        """On the claim that the first group scores higher."""
        if abs(self.mean) <= self.margin:
            return "within noise"
        return "holds" if self.mean > 0 else "fails"


def jackknife(scores: Scores) -> dict[str, list[float]]:
    """Each metric with one fold of the photos left out in turn. Runs share their folds."""
    folds = min(FOLDS, len(scores))
    kept = np.arange(len(scores)) % folds != np.arange(folds)[:, None]
    return dict(zip(METRICS, scores.reweighted(kept.astype(float)).T.tolist(), strict=True))


def difference(
    first: Sequence[Mapping[str, Any]], second: Sequence[Mapping[str, Any]], metric: str
) -> Difference:
    """Compares two groups of records, each of two seeds or more.

    Three variances add: that of each group's mean over its seeds, and the jackknife's over the
    photos, which are paired. The interval is Welch's.
    """
    values = [np.array([run["test"][metric] for run in group]) for group in (first, second)]
    folds = np.subtract(
        *(np.mean([run["jackknife"][metric] for run in group], 0) for group in (first, second))
    )
    variances = np.array(
        [*(v.var(ddof=1) / len(v) for v in values), (len(folds) - 1) * folds.var()]
    )
    freedoms = np.array([*map(len, values), len(folds)]) - 1
    mean, variance = float(values[0].mean() - values[1].mean()), variances.sum()
    if not variance:
        return Difference(mean, 0.0)
    freedom = variance**2 / (variances**2 / freedoms).sum()
    return Difference(mean, float(stats.t.ppf(0.975, freedom)) * math.sqrt(variance))
