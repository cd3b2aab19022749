"""Random trees for property tests."""

from hypothesis import strategies as st

from tpgn_tf.grammar.tree import Tree

_LABELS = st.sampled_from(["S", "NP", "WHADVP", "PRP$", ",", "-LRB-"])
_WORDS = st.sampled_from(["a", "dog", "(", ")", "'s", '"', "<", "&", "#", "café", "小狗", "🐕"])

trees = st.recursive(
    st.builds(Tree, _LABELS, st.just(()), _WORDS),
    lambda below: st.builds(
        Tree, _LABELS, st.lists(below, min_size=1, max_size=4).map(tuple), st.none()
    ),
    max_leaves=12,
)
