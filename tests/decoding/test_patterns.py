"""`pattern` and `like`: through u for a TPGN, and through the grammar for an R-RNN."""

import functools

import hypothesis.strategies as st
import numpy as np
import pytest
from hypothesis import given

from tests import tiny
from tests.models.test_tree_models import UNRULY
from tpgn_tf import TpgnError
from tpgn_tf.api.pipeline import Pipeline
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.decoding.patterns import following, pattern_tags
from tpgn_tf.grammar.tree import parse_tree
from tpgn_tf.models.ensemble import Ensemble
from tpgn_tf.models.roles import Roles
from tpgn_tf.models.rrnn.tree_stack import MAX_DEPTH
from tpgn_tf.text import tagger
from tpgn_tf.text.vocabulary import UNKNOWN
from tpgn_tf.word_vectors.word_classes import WordClasses

PHOTO = tiny.features(1)[0]
PATTERN = "DET ADJ NOUN VERB"


def with_roles(names=tagger.TAGS):
    model = tiny.model(max_length=8)
    of_word = [tagger.TAGS.index(tag) for tag in tagger.tag(model.spec.vocabulary.words)]
    classes = WordClasses([*names, "END"], [-1, -1, len(names), -1, *of_word])
    vectors = np.random.default_rng(0).normal(0, 2, (len(names) + 1, 9)).astype(np.float32)
    model.roles = Roles(classes, vectors, ())
    return model


@pytest.fixture(scope="module")
def tpgn():
    return Pipeline("tpgn", with_roles())


@pytest.fixture(scope="module")
def rrnn():
    return Pipeline("rrnn", tiny.model("rrnn", max_length=8))


def test_a_pattern_is_each_classs_u_and_nothing_else(tpgn):
    roles, tokens = tpgn.keras_model.roles, tpgn.keras_model.spec.vocabulary.tokens
    u = roles.vectors[[roles.names.index(tag) for tag in PATTERN.split()]]
    caption = tpgn.caption(PHOTO, pattern=PATTERN.lower(), beam_size=1, allow_repeats=True)
    steered = tpgn.trace(PHOTO, caption, intervene=lambda step, _: {"u": u[step]})
    best = steered.x[:, UNKNOWN + 1 :].argmax(axis=1) + UNKNOWN + 1
    assert caption.words == tuple(tokens[word] for word in best) and len(best) == 4
    assert (
        tagger.tag(caption.words) != PATTERN.split()
    )  # These u are random, and nothing is masked.
    assert caption.log_prob == pytest.approx(tpgn.score(PHOTO, [caption])[0].log_prob, abs=1e-4)


@pytest.mark.parametrize("decoder", ["diverse_beam", "sample"])
def test_a_pattern_combines_with_the_other_constraints(decoder, tpgn):
    options = {"decoder": decoder, "prefix": "the", "require": "red toy", "ban": "dog"}
    captions = tpgn.n_best(PHOTO, 3, pattern=PATTERN, **options)
    assert captions == tpgn.n_best(PHOTO, 3, like="The white zebra runs.", **options)
    for caption in captions:
        assert len(caption.words) == 4 and caption.words[0] == "the"
        assert "red toy" in caption.text and "dog" not in caption.words


@pytest.mark.parametrize("name", ["tpgn", "rrnn"])
def test_each_photo_may_have_its_own_pattern_or_none(name, request):
    pipeline, features = request.getfixturevalue(name), tiny.features(3)
    model, patterns = pipeline.keras_model, [PATTERN, "", "DET ADJ NOUN"][: 2 + (name == "tpgn")]
    ids = np.zeros((3, 5), np.int32)
    for row, tags in enumerate(map(str.split, patterns)):
        ids[row, : len(tags)] = [pattern_tags(model).index(tag) + 1 for tag in tags]
    options = DecodingOptions.for_model(model.spec)
    together = pipeline.decoder.n_best(features, options, 1, processors=[following(model, ids)])
    for photo, pattern, [caption] in zip(features, patterns, together, strict=False):
        assert caption.words == pipeline.caption(photo, pattern=pattern).words


def leaves(caption):
    return [node.label for node in parse_tree(caption.tree).preorder() if node.word]


@functools.cache
def derives(symbols, tags, levels):
    """Whether these nodes, in order, can have these leaves. It tries every rule and split."""
    if len(symbols) != 1:
        splits = range(1, len(tags)) if symbols else ()
        return any(
            derives(symbols[:1], tags[:i], levels) and derives(symbols[1:], tags[i:], levels)
            for i in splits
        )
    expansions = [right for left, right in UNRULY.rules if left == symbols[0] and levels]
    return any(
        derives(right, tags, levels - 1) if right else tags == symbols for right in expansions
    )


@functools.cache
def unruly():
    return Decoder(tiny.model("rrnn", grammar=UNRULY))


PHRASES = st.sampled_from([("NP",), ("DT", "NN"), ("VB",), ("IN", "NP"), ("NP", "VB"), ("NN",)])


@given(st.lists(PHRASES, min_size=1, max_size=4), st.integers(0, 100))
def test_every_sample_has_the_pattern_if_the_grammar_has_any_tree_for_it(phrases, seed):
    tags = sum(phrases, ())
    options = DecodingOptions("sample", max_length=8, pattern=" ".join(tags), seed=seed)
    if not derives(("ROOT",), tags, MAX_DEPTH):
        with pytest.raises(TpgnError, match="has no tree for"):
            unruly().best(tiny.features(1), options)
        return
    [samples] = unruly().n_best(tiny.features(1), options, 8)
    assert [tuple(leaves(sample)) for sample in samples] == [tags] * 8


def test_a_sampled_tree_keeps_enough_leaves_for_what_is_required():
    options = DecodingOptions(
        "sample", max_length=12, require=["the white cat runs on grass", "toy"]
    )
    [samples] = unruly().n_best(tiny.features(1), options, 64)
    assert len(samples) == 64
    assert all(phrase in sample.text for sample in samples for phrase in options.require)


def test_an_rrnn_takes_tags_a_sentence_or_a_tree(rrnn):
    caption = rrnn.caption(PHOTO, pattern=f"{PATTERN} ADP DET NOUN")
    assert leaves(caption) == ["DT", "JJ", "NN", "VBZ", "IN", "DT", "NN"]
    assert rrnn.caption(PHOTO, like="a red bus waits at the corner") == caption

    shape = "(NP (NP (NP (DT) (JJ white) (NN )) (POS)) (NN _))"
    caption = rrnn.caption(PHOTO, pattern=shape)
    labels = [node.label for node in parse_tree(caption.tree).preorder()]
    assert labels == ["ROOT", "NP", "NP", "NP", "DT", "JJ", "NN", "POS", "NN"]
    assert caption.words[1] == "white"
    assert caption.log_prob == pytest.approx(rrnn.score(PHOTO, [caption])[0].log_prob, abs=1e-4)
    borrowed = rrnn.caption(PHOTO, like=shape.replace("white", "purple"))
    assert borrowed == rrnn.caption(PHOTO, pattern=shape.replace("white", ""))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("tpgn", {"pattern": "DET NUON"}, "unknown tag NUON. Did you mean NOUN.*has: DET ADJ"),
        ("tpgn", {"pattern": "DET END"}, "unknown tag END"),
        ("tpgn", {"pattern": "NOUN " * 9}, "too long: it has 9 words, and `max_length` is 8"),
        ("tpgn", {"like": "dog " * 9}, "`like` is too long"),
        ("tpgn", {"like": " . "}, "has no words"),
        ("tpgn", {"pattern": "DET", "like": "a"}, "Give one"),
        ("tpgn", {"pattern": "DET", "prefix": "a dog"}, "room for 1 of the 2 words"),
        ("tpgn", {"pattern": "DET", "intervene": print}, "would both set u"),
        ("tpgn", {"pattern": "(NP (DT))"}, "only an R-RNN"),
        ("rrnn", {"pattern": "NOUN DET"}, "has no tree for NOUN DET"),
        ("rrnn", {"pattern": "(S (NP) (VP (VBZ)))"}, "leaf under NP"),
        ("rrnn", {"pattern": "(NP (NN) (DT))"}, "needs NP → NN DT"),
        ("rrnn", {"pattern": "(NP (DT) (NN yak))"}, "does not know: yak"),
        ("rrnn", {"pattern": "(NP (DT) (NN)"}, "`pattern`: the tree leaves 1"),
        ("rrnn", {"pattern": "(S " * 15 + "(NN)" + ")" * 15}, "more than 16 levels"),
    ],
)
def test_a_bad_pattern_is_explained_before_any_photo_is_read(name, options, message, request):
    with pytest.raises(TpgnError, match=message):
        request.getfixturevalue(name).caption("absent.jpg", **options)


def test_a_model_without_roles_or_without_a_tagger_says_so():
    for model in (tiny.model(), tiny.model("rnn"), Ensemble([with_roles(), with_roles()])):
        with pytest.raises(TpgnError, match="one model with trained roles"):
            Pipeline("plain", model).caption(PHOTO, pattern=PATTERN)
    clustered = Pipeline("clustered", with_roles([f"C{index}" for index in range(10)]))
    assert clustered.caption(PHOTO, like="a red dog") == clustered.caption(
        PHOTO, pattern="C0 C1 C2"
    )
    with pytest.raises(TpgnError, match="does not know: zebra"):
        clustered.caption(PHOTO, like="a zebra")
