import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tpgn_tf.word_vectors import glove_fitting
from tpgn_tf.word_vectors.glove_fitting import cooccurrences, factorise, fit_glove

# Each sentence keeps to one of two topics: the words 1 to 10, or 11 to 20.
SENTENCES = (np.random.default_rng(0).integers(1, 11, (200, 2, 6)) + np.c_[[0, 10]]).reshape(-1, 6)


@given(st.lists(st.lists(st.integers(0, 4), max_size=14), max_size=4))
def test_counts_equal_a_plain_loop(sentences):
    expected = np.zeros((5, 5))
    for sentence in sentences:
        for (i, first), (j, second) in itertools.permutations(enumerate(sentence), 2):
            expected[first, second] += (abs(i - j) <= 10) / abs(i - j)
    np.testing.assert_allclose(cooccurrences(sentences, 5).toarray(), expected, rtol=1e-5)


@pytest.mark.parametrize("dense_share", [0, 1])
def test_products_come_to_equal_the_log_counts(monkeypatch, dense_share):
    monkeypatch.setattr(glove_fitting, "_DENSE_SHARE", dense_share)
    monkeypatch.setattr(glove_fitting, "_BLOCK_ROWS", 8)
    counts = cooccurrences(SENTENCES, 21)
    words, contexts = factorise(counts, 16, np.random.default_rng(0))
    errors = (words @ contexts.T)[counts.nonzero()] - np.log(counts.data)
    assert np.abs(errors).mean() < 0.3 * np.log(counts.data).std()
    assert (words[:, -1] == 1).all() and (contexts[:, -2] == 1).all()


def test_a_words_nearest_neighbour_shares_its_topic():
    vectors = fit_glove([*SENTENCES, *zip(range(1, 21), range(20, 0, -1), strict=True)], 21, 8, 0)
    distances = np.linalg.norm(vectors[1:, None] - vectors[1:], axis=-1) + 1e9 * np.eye(20)
    assert (distances.argmin(1) // 10 == np.arange(20) // 10).all()


def test_vectors_follow_the_seed_and_unseen_words_get_one():
    first, again, other = (fit_glove(SENTENCES, 21, 32, seed) for seed in (1, 1, 2))
    assert first.shape == (21, 32) and first.dtype == np.float32
    assert (first == again).all() and (first != other).any()
    assert 0.5 < first[0].std() / first[1:].std() < 2
    assert fit_glove([[1]], 3, 4, 0).all()
