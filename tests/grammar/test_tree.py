import pytest
from hypothesis import given

from tests.grammar.tree_strategies import trees
from tpgn_tf.errors import TpgnError
from tpgn_tf.grammar.tree import MAX_DEPTH, parse_tree


@given(trees)
def test_parsing_undoes_printing_under_any_spacing(tree):
    assert parse_tree(str(tree)) == tree
    assert parse_tree(str(tree).replace("(", "\n\t( ").replace(")", " )")) == tree
    assert parse_tree(str(tree).replace(" (", "(")) == tree


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "found 0"),
        ("(A a) (B b)", "found 2"),
        ("(S (A a)", r"1 `\(` open"),
        ("(S (A a)))", "too many"),
        ("(NP a dog)", "'a' stands outside a leaf"),
    ],
)
def test_anything_but_one_tree_is_refused(text, message):
    with pytest.raises(TpgnError, match=message):
        parse_tree(text)


def test_depth_is_limited():
    deepest = "(S " * (MAX_DEPTH - 1) + "(A a" + ")" * MAX_DEPTH
    assert str(parse_tree(deepest)) == deepest
    with pytest.raises(TpgnError, match="limit of 200"):
        parse_tree(f"(S {deepest})")
