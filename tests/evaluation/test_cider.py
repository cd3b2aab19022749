import hypothesis
import hypothesis.strategies as st
import pytest
from pycocoevalcap.cider.cider import Cider

from tpgn_tf.evaluation.cider import CiderD

WORDS = st.sampled_from(["a", "dog", "runs", "on", "the", "grass", "café"])
PHOTO = st.tuples(
    st.lists(WORDS, max_size=12), st.lists(st.lists(WORDS, min_size=1), min_size=1, max_size=4)
)


@hypothesis.given(st.lists(PHOTO, min_size=1, max_size=6))
def test_equals_pycocoevalcap(photos):
    candidates, references = zip(*photos, strict=True)
    _, expected = Cider().compute_score(
        {i: [" ".join(tokens) for tokens in photo] for i, photo in enumerate(references)},
        {i: [" ".join(tokens)] for i, tokens in enumerate(candidates)},
    )
    cider = CiderD(references)
    assert [cider.score(i, c) for i, c in enumerate(candidates)] == pytest.approx(expected)


def test_the_only_reference_scores_ten_and_nothing_scores_zero():
    dog, cat = ["one", "dog", "runs", "home"], ["two", "cats", "sit", "still"]
    cider = CiderD([[dog], [cat]])
    assert cider.score(0, dog) == pytest.approx(10)
    assert cider.score(0, cat) == cider.score(0, []) == 0
