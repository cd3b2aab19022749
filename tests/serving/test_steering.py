"""Steering and open nouns: an export must say what Python says."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tpgn_tf
from tests import tiny
from tests.naming import tiny_nouns
from tests.serving.session import Session
from tests.serving.test_export import PHOTOS
from tpgn_tf.serving import text
from tpgn_tf.serving.contract import STEERING

STEERED = [
    {},
    {"pattern": "det adj NOUN VERB"},
    {"like": "The enormous sink sleeps under a table."},
    {"ban": ["runs", "a red", "zebra"]},
    {"require": ["The grass", "toy"]},
    {"require": ["bird"], "ban": ["white"], "pattern": "DET ADJ NOUN VERB"},
]
NAMED = [
    {"require": ["otter"]},
    {"require": ["otter"], "ban": ["runs"]},
    {"require": ["Red panda", "grass"]},
    {"ban": ["otter", "panda"]},
    {"require": ["owl"], "pattern": "DET NOUN VERB"},
]


@pytest.fixture(scope="module")
def naming(trained, tmp_path_factory):
    """Gives a trained model that follows patterns and has open nouns, and its export."""

    @functools.cache
    def make(architecture):
        model = tpgn_tf.load(
            trained("tpgn", **tiny.ROLES) if architecture == "tpgn" else trained("rrnn")
        )
        model.decoder = tiny_nouns.decoder(model.keras_model)
        return model, Session(tpgn_tf.export(model, tmp_path_factory.mktemp("export")))

    return make


def steer(session, photos, rows):
    texts = [{k: v if isinstance(v, str) else ", ".join(v) for k, v in r.items()} for r in rows]
    return session(photos, "steer", **{k: [row.get(k, "") for row in texts] for k in STEERING})


def assert_as_in_python(got, row, want):
    assert (got["error"][row], got["caption"][row]) == ("", want.text)
    assert got.get("tree", {row: None})[row] == want.tree
    assert got["log_prob"][row] == pytest.approx(want.log_prob, abs=2e-3)
    assert got["confidence"][row] == pytest.approx(want.confidence, abs=2e-3)


def things(*places):
    """A photo of each of these tiny nouns."""
    return 3 * np.eye(tiny.WIDTH, dtype=np.float32)[list(places)]


@pytest.mark.parametrize("architecture", ["tpgn", "rrnn"])
def test_each_row_is_steered_and_named_as_in_python(architecture, naming):
    model, session = naming(architecture)
    rows, photos = STEERED + NAMED, things(0, 1, 0, 0, 1, 0, 0, 1, 0, 2, 4)
    got, answered = steer(session, photos, rows), 0
    for row, (photo, options) in enumerate(zip(photos, rows, strict=True)):
        try:
            want = model.caption(photo, **options)
        except tpgn_tf.TpgnError:  # The tiny grammar has no such tree.
            assert got["error"][row] and not got["caption"][row]
        else:
            assert_as_in_python(got, row, want)
            answered += 1
    assert answered >= 8 and "otter" in got["caption"][6] and "red panda" in got["caption"][8]


@pytest.mark.parametrize("architecture", ["tpgn", "rrnn"])
def test_things_are_named_and_tagged_as_in_python(architecture, naming):
    model, session = naming(architecture)
    photos = things(0, 2, 3, 5)
    plain, described = (session(photos, name) for name in ("serving_default", "describe"))
    for row, photo in enumerate(photos):
        want, tags = model.caption(photo), model.tags(photo)
        assert_as_in_python(plain, row, want)
        assert_as_in_python(described, row, want)
        assert described["tags"][row][0] == tags[0][0]
        assert_allclose(described["tag_scores"][row], [score for _, score in tags], atol=1e-4)
    assert "otter" in plain["caption"][1] and "red panda" in plain["caption"][2]


def test_open_nouns_are_explained_scored_and_traced_as_in_python(naming):
    model, session = naming("tpgn")
    photos, captions = things(2, 3), ["The otter runs.", "a red red panda's toy"]
    traced = session(photos, "trace", caption=captions)
    explained, described = (session(photos, name) for name in ("explain", "describe"))
    for row, (photo, caption) in enumerate(zip(photos, captions, strict=True)):
        [score], trace = model.score(photo, [caption]), model.trace(photo, caption)
        assert [word for word in traced["words"][row] if word] == list(score.words)
        assert traced["log_prob"][row] == pytest.approx(score.log_prob, abs=2e-3)
        assert_allclose(traced["u"][row][: len(trace.u)], trace.u, atol=2e-3)
        assert not any(traced["unknown"][row])

        own = model.trace(photo)
        size, [score] = len(own.words), model.score(photo, [model.caption(photo)])
        assert explained["words"][row][:size] == described["words"][row][:size] == list(own.words)
        assert_allclose(explained["unbinding_vectors"][row][:size], own.u, atol=2e-3)
        chances = described["word_probabilities"][row][:size]
        assert_allclose(chances, np.exp(score.word_log_probs), atol=2e-3)


def test_bad_steering_fails_its_own_row_and_says_why(naming):
    model, session = naming("tpgn")
    bad = [
        (
            {"pattern": "DET NUON"},
            "tags are DET ADJ NOUN VERB ADP CCONJ NUM PRON ADV X, and not NUON",
        ),
        ({"pattern": "DET " * 500}, "too long"),
        ({"pattern": "DET", "like": "a dog"}, "not both"),
        ({"pattern": "(NP (DT) (NN))"}, "not a tree"),
        ({"like": "."}, "`like` has no words"),
        ({"require": ["zebra", "dog", "a yak"]}, "does not know: zebra, yak"),
        ({"require": ["a"] * 9}, "up to 8 words or phrases"),
        ({"require": ["a dog " * 300]}, "`require` has over"),
        ({"require": ["otter", "owl"]}, "require only one"),
        ({"require": ["red panda"], "ban": ["panda"]}, "`ban` rules out"),
        ({"require": ["dog"], "ban": ["dog"]}, "no caption meets"),
        ({"ban": ["a"] * 5000}, "up to 32 words or phrases"),
    ]
    photos = things(*[0] * (len(bad) + 1))
    got = steer(session, photos, [options for options, _ in bad] + [{"ban": [" ", ""]}])
    for error, (_, message) in zip(got["error"], bad, strict=False):
        assert message in error
    assert not any(got["caption"][:-1])
    assert_as_in_python(got, len(bad), model.caption(photos[0]))
    assert "does not know" in session(photos[:1], "steer", require=[b"\xff\xfe"])["error"][0]


def test_a_model_without_roles_takes_words_and_no_pattern(exported):
    folder, session = exported("tpgn")
    got = steer(session, PHOTOS[:2], [{"require": ["dog"], "ban": ["cat"]}, {"like": "a dog"}])
    want = tpgn_tf.load(folder).caption(PHOTOS[0], require=["dog"], ban=["cat"])
    assert_as_in_python(got, 0, want)
    assert "trained roles" in got["error"][1] and "tags" not in got


def test_nouns_of_several_words_are_joined_as_in_python():
    decoder = tiny_nouns.decoder(tiny.model("rnn"))
    sentences = ["red panda", "", "a red red panda red panda", "panda red", "red"]
    got = text.Words(decoder).joined(text.tokenize(sentences)).to_list()
    want = [decoder.joined(sentence.split()) for sentence in sentences]
    assert [tuple(token.decode() for token in row) for row in got] == want
    assert want[2] == ("a", "red", "red panda", "red panda")
