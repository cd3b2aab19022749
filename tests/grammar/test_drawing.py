from xml.etree import ElementTree

from hypothesis import given

from tests.grammar.tree_strategies import trees
from tpgn_tf.grammar.drawing import draw_svg, draw_text
from tpgn_tf.grammar.tree import parse_tree


def labels_and_words(tree):
    return sorted([node.label for node in tree.preorder()] + tree.words())


def test_wide_characters_take_two_columns():
    tree = parse_tree("(S (NP (JJ 小小的) (NN 狗)) (VB 跑))")
    assert draw_text(tree).split("\n") == [
        "        S",
        "     ┌──┴───┐",
        "     NP     │",
        "  ┌──┴──┐   │",
        "  JJ    NN  VB",
        "  │     │   │",
        "小小的  狗  跑",
    ]


@given(trees)
def test_text_shows_every_node_apart_and_ends_in_the_caption(tree):
    lines = draw_text(tree).split("\n")
    assert lines[-1].split() == tree.words()
    assert sorted(" ".join(lines[::2]).replace("│", " ").split()) == labels_and_words(tree)


@given(trees)
def test_svg_is_well_formed_and_holds_every_node(tree):
    svg = ElementTree.fromstring(draw_svg(tree))
    texts = svg.findall("{*}text")
    assert sorted(text.text for text in texts) == labels_and_words(tree)
    assert all(0 < int(text.get("x")) < int(svg.get("width")) for text in texts)
    assert all(0 < int(text.get("y")) < int(svg.get("height")) for text in texts)
