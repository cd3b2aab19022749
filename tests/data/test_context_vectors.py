import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tpgn_tf.word_vectors.context_vectors import context_vectors

WORDS = 12


def from_the_formula(counts, width):
    """Inner products of the words' vectors, which do not depend on the components' signs."""
    words, contexts = counts.sum(axis=1) + 1, counts.sum(axis=0) + 1
    shares = words / words.sum()
    ratios = np.log((counts + 0.5) / (np.outer(shares, contexts) + 0.5)) * contexts**0.125
    _, singular, axes = np.linalg.svd(ratios * shares[:, None] ** 0.25)
    vectors = ratios @ axes[:width].T / np.sqrt(singular[:width])
    return vectors @ vectors.T


def test_both_sides_are_the_principal_components_of_the_log_ratios():
    sentences = np.random.default_rng(0).integers(WORDS, size=(60, 7)).tolist()
    counts = np.zeros((WORDS, WORDS))
    for sentence in sentences:
        for first, second in itertools.pairwise(sentence):
            counts[first, second] += 1
    before, after = context_vectors(sentences, WORDS, 4)
    assert_allclose(before @ before.T, from_the_formula(counts.T, 4), atol=1e-4)
    assert_allclose(after @ after.T, from_the_formula(counts, 4), atol=1e-4)


def test_each_side_tells_words_apart_by_that_side_alone():
    the, dog, cat, barks, purrs = range(5)
    before, after = context_vectors([[the, dog, barks], [the, cat, purrs]] * 9, 5, 5)
    assert_allclose(before[dog], before[cat], atol=1e-6)
    assert np.linalg.norm(after[dog] - after[cat]) > 1


@given(
    st.lists(st.lists(st.integers(0, WORDS - 1), min_size=2, max_size=6), min_size=1, max_size=8),
    st.integers(1, 2 * WORDS),
)
def test_any_captions_give_finite_vectors_of_the_asked_width(sentences, width):
    for side in context_vectors(sentences, WORDS, width):
        assert side.shape == (WORDS, width) and np.isfinite(side).all()
