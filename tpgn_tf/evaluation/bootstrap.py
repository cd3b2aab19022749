"""Confidence intervals and paired tests, by resampling photos.

They show how a score depends on the choice of test photos, not on a model's training seed.
"""

import dataclasses

import numpy as np

from tpgn_tf.evaluation.scoring import METRICS, Scores

RESAMPLES = 2000
_BLOCK = 100  # Resamples held in memory at once.


@dataclasses.dataclass(frozen=True)
class Comparison:
    """How one metric differs between two captioners on the same photos.

    Attributes:
      difference: The first's score less the second's.
      interval: Its 95% confidence interval.
      p_value: Two-sided, for the hypothesis of no difference. At least 1 / (RESAMPLES + 1).
    """

    difference: float
    interval: tuple[float, float]
    p_value: float


def intervals(scores: Scores, seed: int = 0) -> dict[str, tuple[float, float]]:
    """The 95% percentile interval of each metric."""
    return dict(zip(METRICS, map(_interval, _resample(scores, seed)), strict=True))


def paired_test(a: Scores, b: Scores, seed: int = 0) -> dict[str, Comparison]:
    """Compares two captioners that were scored on the same photos, in the same order."""
    if len(a) != len(b):
        raise ValueError(f"A paired test needs the same photos, not {len(a)} and {len(b)}")
    comparisons = {}
    # The same seed draws the same photos for both, which is what pairs them.
    for name, samples in zip(METRICS, _resample(a, seed) - _resample(b, seed), strict=True):
        difference = a.values[name] - b.values[name]
        # Centred on zero, the samples show what chance alone gives. One photo shows nothing.
        as_large = np.abs(samples - difference) >= abs(difference)
        p_value = (1 + int(as_large.sum())) / (1 + RESAMPLES) if len(a) > 1 else 1.0
        comparisons[name] = Comparison(difference, _interval(samples), p_value)
    return comparisons


def _resample(scores: Scores, seed: int) -> np.ndarray:
    """The metrics of each resampled corpus, [metrics, RESAMPLES]."""
    random, photos = np.random.default_rng(seed), len(scores)
    blocks = []
    for _ in range(RESAMPLES // _BLOCK):
        draws = random.integers(photos, size=(_BLOCK, photos))
        weights = np.array([np.bincount(draw, minlength=photos) for draw in draws], float)
        blocks.append(scores.reweighted(weights))
    return np.concatenate(blocks).T


def _interval(samples: np.ndarray) -> tuple[float, float]:
    low, high = np.percentile(samples, [2.5, 97.5])
    return float(low), float(high)
