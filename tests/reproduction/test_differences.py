import numpy as np
import pytest
from scipy import stats

from tpgn_tf.evaluation.scoring import Scores
from tpgn_tf.experiments.reproduction.differences import FOLDS, difference, jackknife


def record(cider):
    """A run whose photos have these CIDEr scores."""
    photos = len(cider)
    scores = Scores({}, np.ones((photos, 10)), np.ones((photos, 23)), np.zeros(photos), cider)
    return {"test": {"CIDEr": cider.mean()}, "jackknife": jackknife(scores)}


def test_where_only_seeds_differ_the_interval_is_welchs():
    first, second = [0.50, 0.53, 0.52], [0.44, 0.49, 0.45]
    groups = ([record(np.full(40, value)) for value in group] for group in (first, second))
    found = difference(*groups, "CIDEr")
    expected = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert (found.mean - found.margin, found.mean + found.margin) == pytest.approx(tuple(expected))


def test_where_only_photos_differ_it_is_the_paired_t_interval():
    first, second = np.random.default_rng(0).random((2, FOLDS))
    found = difference([record(first)] * 3, [record(second)] * 3, "CIDEr")
    expected = stats.ttest_rel(first, second).confidence_interval()
    assert (found.mean - found.margin, found.mean + found.margin) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(
    ("lead", "verdict"), [(0.2, "holds"), (-0.2, "fails"), (0.005, "within noise")]
)
def test_a_verdict_needs_more_than_the_noise(lead, verdict):
    photos, seeds = np.random.default_rng(0).random(100), [0.0, 0.01, 0.03]
    groups = ([record(photos + shift + seed) for seed in seeds] for shift in (lead, 0))
    assert difference(*groups, "CIDEr").verdict == verdict
