import functools

import hypothesis.strategies as st
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from numpy.testing import assert_allclose

from tests import equations, tiny
from tpgn_tf import TpgnError
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.evaluation.likelihood import Likelihood
from tpgn_tf.grammar import rules
from tpgn_tf.grammar.tree import Tree, parse_tree
from tpgn_tf.models.rrnn import tree_stack, tree_surprisal
from tpgn_tf.models.rrnn.tree_examples import TreeExamples
from tpgn_tf.serving import text
from tpgn_tf.text.vocabulary import Vocabulary
from tpgn_tf.training.step import batch_signature

LEAVES = st.builds(
    Tree,
    st.sampled_from(["DT", "NN", "VBZ", "XX"]),
    word=st.sampled_from(["a", "dog", "runs", "zebra"]),
)
TREES = st.recursive(
    LEAVES,
    lambda below: st.builds(
        Tree, st.sampled_from(["S", "NP", "VP"]), st.lists(below, min_size=1, max_size=3).map(tuple)
    ),
    max_leaves=10,
).map(lambda tree: Tree("ROOT", (tree,)))

# Left, right and unary recursion; a tag that is both phrase and word; and one with no way to end.
UNRULY = rules.Grammar(
    [
        *[("ROOT", ("S",)), ("S", ("NP", "VP")), ("S", ("S",)), ("NP", ("NP", "PP")), ("NP", ())],
        *[("NP", ("DT", "NN")), ("PP", ("IN", "NP")), ("VP", ("VB", "S")), ("VP", ("VB",))],
        *[("VP", ("VB", "DEAD")), ("DEAD", ("DEAD",)), ("VP", ("VB", "MISSING"))],
        *[(tag, ()) for tag in ("DT", "NN", "IN", "VB")],
    ]
)


def examples_of(model, trees):
    features = tiny.features(len(trees))
    return TreeExamples(features, range(len(trees)), trees, model.spec.vocabulary, model.grammar)


@functools.cache
def compiled(architecture, use_image):
    model = tiny.model(architecture, use_image=use_image)
    batch = examples_of(model, [parse_tree("(ROOT (NN dog))")]).batch(np.arange(1))
    return model, tf.function(
        model.cross_entropy, input_signature=[batch_signature(batch)], autograph=False
    )


@pytest.mark.parametrize("architecture", ["rrnn", "rrnn_g"])
@pytest.mark.parametrize("use_image", [True, False])
@settings(max_examples=25)
@given(trees=st.lists(TREES, min_size=1, max_size=5))
def test_a_batch_scores_as_a_recursive_walk_of_each_tree(architecture, use_image, trees):
    model, surprisal = compiled(architecture, use_image)
    examples, order = examples_of(model, trees), np.arange(len(trees))[::-1]
    got = surprisal(examples.batch(order))
    for row, index in enumerate(order):
        want = equations.rrnn(model, examples.features[index], trees[index])
        for kind, costs in zip(["rules", "words"], want, strict=True):
            assert_allclose(got[kind].values[got[kind].rows == row], costs, atol=1e-5)


def test_no_prediction_sees_a_later_word_or_rule():
    model = tiny.model("rrnn")

    def bits(ending):
        tree = parse_tree(f"(ROOT (S (NP (DT a) (JJ red) (NN dog)) {ending}))")
        return next(tree_surprisal.choices(model, [tree], tiny.features(1), [0]))

    first = bits("(VP (VBZ runs) (PP (IN on) (NP (DT the) (NN grass))))")
    for ending, changed in [
        ("(VP (VBZ runs))", "VP → VBZ PP"),
        ("(VP (VBZ toy) (PP (IN on) (NP (DT the) (NN grass))))", "runs"),
    ]:
        place, other = [choice.text for choice in first].index(changed), bits(ending)
        assert_allclose([c.bits for c in other[:place]], [c.bits for c in first[:place]], atol=1e-6)
        assert abs(other[place].bits - first[place].bits) > 1e-3
    assert abs(other[place + 1].bits - first[place + 1].bits) > 1e-4  # What follows does see it.

    # Nor does a word see itself: over every word that could stand there, the chances sum to one.
    words = model.spec.vocabulary.tokens[1:]
    model.word_logits.bias.assign(-99.0 * (np.arange(len(words) + 1) == 0))  # No padding.
    trees = [Tree("ROOT", (Tree("NN", word=word),)) for word in words]
    choices = tree_surprisal.choices(model, trees, tiny.features(1), [0] * len(trees))
    assert sum(2 ** -made[-1].bits for made in choices) == pytest.approx(1, abs=1e-5)


def depth(tree):
    return 1 + max(map(depth, tree.children), default=0)


@pytest.mark.parametrize("decoder", ["beam", "sample", "top5_grammar"])
@pytest.mark.parametrize("max_length", [2, 9])
def test_every_generated_tree_is_whole_and_made_of_dictionary_rules(decoder, max_length):
    model = tiny.model("rrnn", grammar=UNRULY, vocabulary=Vocabulary(["a", "(", "é", "n't"]))
    # It would rather recurse for ever, or take the unknown rule, than end.
    liked = [
        UNRULY.expansions.index(expansion)
        for expansion in [("<unk>",), ("S",), ("NP", "PP"), ("VB", "S")]
    ]
    model.rule_logits.bias.assign(4.0 * np.isin(np.arange(len(UNRULY.expansions)), liked))
    features, search = tiny.features(20), Decoder(model)
    options = DecodingOptions(decoder, max_length=max_length)
    captions = [caption for each in search.n_best(features, options, 3) for caption in each]
    trees = [parse_tree(caption.tree) for caption in captions]
    for caption, tree in zip(captions, trees, strict=True):
        assert tree.label == "ROOT" and tuple(tree.words()) == caption.words
        assert {rules.rule_at(node) for node in tree.preorder()} <= set(UNRULY.rules)
        assert len(caption.words) <= max_length and depth(tree) <= tree_stack.MAX_DEPTH
    assert max(map(depth, trees)) == tree_stack.MAX_DEPTH
    assert captions[0].log_prob == pytest.approx(
        -sum(map(sum, equations.rrnn(model, features[0], trees[0]))), abs=1e-3
    )

    draws = np.random.default_rng(0).random((20, model.max_actions(max_length)), np.float32)
    written = search.write(features, options, draws)
    actions, words = written.actions[:, 0], written.words[:, 0]
    brackets = text.Words(search).trees(actions, words, max_length)
    in_graph = [tree.decode() for tree in brackets.numpy()]
    assert in_graph == [str(model.spec.tree(row[row > 0].tolist())) for row in actions.numpy()]


def test_a_length_limit_below_the_smallest_tree_names_the_argument():
    search = Decoder(tiny.model("rrnn", grammar=UNRULY))
    with pytest.raises(TpgnError, match="`max_length`"):
        search.best(tiny.features(1), DecodingOptions(max_length=1))


def test_rules_below_the_cut_off_become_the_unknown_rule():
    common, rare = parse_tree("(ROOT (NP (NN dog)))"), parse_tree("(ROOT (VP (NN dog)))")
    grammar = rules.Grammar.from_trees([common] * 5 + [rare] * 4)
    assert set(grammar.rules) == {("ROOT", ("NP",)), ("NP", ("NN",)), ("NN", ())}
    assert grammar.expansion_id(("VP", ("NN",))) == grammar.tag_id("VP") == rules.UNKNOWN
    assert grammar.expansion_id(("NN", ())) == rules.EOP


def test_lr_perplexity_is_eq_13_with_each_node_counted_once():
    trees = [parse_tree("(ROOT (NP (NN dog)))"), parse_tree("(ROOT (NP (DT a) (NN dog)))")] * 500
    model = tiny.model("lr", grammar=rules.Grammar.from_trees(trees))
    examples = examples_of(model, trees)
    model.initialize_biases(examples)
    # Of seven nodes, only the two NPs have a choice, each between two rules.
    perplexity = Likelihood(model, examples).scores()["tag_perplexity"]
    assert perplexity == pytest.approx(2 ** (2 / 7), abs=1e-3)
