import numpy as np
import pytest
from scipy import stats

from tpgn_tf.evaluation.bootstrap import intervals, paired_test
from tpgn_tf.evaluation.scoring import METRICS, Scores


def scores_with(cider):
    """Scores whose photos differ in CIDEr alone."""
    photos = len(cider)
    scores = Scores({}, np.ones((photos, 10)), np.ones((photos, 23)), np.ones(photos), cider)
    scores.values.update(zip(METRICS, scores.reweighted(np.ones((1, photos)))[0], strict=True))
    return scores


@pytest.fixture
def cider():
    return np.random.default_rng(0).gamma(2, 0.3, 500)


def test_the_interval_of_a_mean_is_the_textbook_one(cider):
    expected = stats.ttest_1samp(cider, 0).confidence_interval()
    assert intervals(scores_with(cider), 0)["CIDEr"] == pytest.approx(expected, abs=0.004)


def test_the_seed_decides_the_draws(cider):
    scores = scores_with(cider)
    assert intervals(scores, 1) == intervals(scores, 1) != intervals(scores, 2)


def test_the_paired_test_agrees_with_the_paired_t_test(cider):
    noise = np.random.default_rng(1).normal(0, 0.05, len(cider))
    other = cider + noise - noise.mean() - 0.004  # Far inside either one's own interval.
    expected = stats.ttest_rel(cider, other)
    comparison = paired_test(scores_with(cider), scores_with(other), 0)["CIDEr"]
    assert comparison.difference == pytest.approx(0.004)
    assert comparison.p_value == pytest.approx(expected.pvalue, abs=0.02)
    assert comparison.interval == pytest.approx(expected.confidence_interval(), abs=5e-4)


def test_a_captioner_does_not_differ_from_itself(cider):
    for comparison in paired_test(scores_with(cider), scores_with(cider), 0).values():
        assert (comparison.difference, comparison.interval, comparison.p_value) == (0, (0, 0), 1)


def test_one_photo_proves_nothing():
    assert paired_test(scores_with(np.ones(1)), scores_with(np.zeros(1)), 0)["CIDEr"].p_value == 1
