import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.grammar.tree_strategies import trees
from tpgn_tf.errors import TpgnError
from tpgn_tf.grammar.tree import parse_tree
from tpgn_tf.grammar.tree_file import normalise, read_trees
from tpgn_tf.text.tokenizer import tokenize

PLAIN = "(S (NP (DT a) (NN dog)) (VP (VBZ runs)))"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("trees") / "trees.txt"

    def read(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return [(photo, str(tree)) for photo, tree in read_trees(path)]

    return read


@pytest.mark.parametrize(
    "text",
    [
        *(f"({root} {PLAIN})" for root in ("ROOT", "TOP", "S1", "")),
        PLAIN,
        f"( (TOP {PLAIN}) (. .))",
        "(S-TPC=2 (NP-SBJ-1 (DT A) (NN DOG)) (VP (VBZ runs) (NP (-NONE- *T*-1))) (X (. .)) (. !))",
        f"# Parsed on Monday\r\n(())\r\n\r\n{PLAIN}".replace(" (", "\r\n  ("),
    ],
)
def test_every_convention_gives_the_same_tree(read, text):
    assert read(text) == read(text, "utf-16") == [(None, f"(ROOT {PLAIN})")]


def test_keys_are_optional(read):
    text = f'my dog (1).jpg#0\t{PLAIN}\n{PLAIN}\nb.jpg#12 {PLAIN}\n"c.jpg#1"\t"{PLAIN}"\n'
    assert [photo for photo, _ in read(text)] == ["my dog (1).jpg", None, "b.jpg", "c.jpg"]


def test_leaves_are_spelled_as_captions_are():
    tree = parse_tree(r"(S (`` ``) (NN Ann's) ('' '') (-LRB- -LSB-) (CD 1\/2) (-RRB- -RRB-) (. .))")
    assert normalise(tree).words() == tokenize('"Ann\'s" [1/2).')
    assert str(normalise(tree)).endswith("(-RRB- -RRB-)))")


@given(st.lists(trees, min_size=1, max_size=3), st.sampled_from([" (", "\n(", "\n\t("]))
def test_normalised_trees_are_read_back_unchanged(read, forest, opening):
    expected = [str(normalise(tree)) for tree in forest]
    assert [normalise(tree).words() for tree in forest] == [tree.words() for tree in forest]
    text = "\n".join(tree.replace(" (", opening) for tree in expected)
    assert [tree for _, tree in read(text, "utf-8-sig")] == expected


@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        (PLAIN[:-1], "open"),
        (f"a.jpg#0\t{PLAIN[:-1]}\nb.jpg#0\t{PLAIN})", "open"),
        (PLAIN + ")", "too many"),
        ("A dog runs", "outside a leaf"),
        ("(S (-NONE- *))", "no words"),
        ("(S " * 5000 + "(A a" + ")" * 5001, "limit of 200"),
        ("(S " * 199 + "(A a" + ")" * 200, "limit of 200"),
    ],
    ids=range(7),
)
def test_a_fault_is_given_with_its_line(read, faulty, message):
    with pytest.raises(TpgnError, match=f"trees.txt, line 3: .*{message}"):
        read(f"{PLAIN}\n\n{faulty}\n{PLAIN}\n")


def test_the_deepest_tree_is_read(read):
    deepest = "(ROOT " + "(S " * 198 + "(A a" + ")" * 200
    assert read(deepest) == [(None, deepest)]
