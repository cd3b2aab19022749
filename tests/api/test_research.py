"""Traces, scores, prefixes, interventions, ensembles and the autoencoder, from Python."""

import functools
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tpgn_tf
from tests import equations, photo_model, tiny
from tpgn_tf import TpgnError
from tpgn_tf.models import storage
from tpgn_tf.text.vocabulary import END, Vocabulary

PHOTO = tiny.features(3)[2]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @functools.cache
    def folder(architecture="tpgn", seed=0, **changes):
        model = tiny.model(architecture, seed, max_length=12, **changes)
        if hasattr(model, "readout"):  # So that its captions end.
            model.readout.bias.assign(
                model.readout.bias + 1.5 * (np.arange(len(model.spec.vocabulary)) == END)
            )
        storage.save(model, path := tmp_path_factory.mktemp(architecture))
        return path

    return folder


@pytest.fixture(scope="module")
def model(saved):
    return tpgn_tf.load(saved())


def test_a_trace_and_a_score_are_those_of_the_equations(model):
    words = ("a", "red", "yak", "runs")
    ids = [*model.keras_model.spec.vocabulary.encode(words), END]
    u, log_probs = equations.tpgn(model.keras_model, PHOTO, ids)
    trace = model.trace(PHOTO, "A red yak runs.")
    assert trace.words == words and (trace.S.shape, trace.p.shape) == ((4, 3, 3), (4, 3))
    assert_allclose(trace.u, u[:4], atol=1e-5)
    assert_allclose(np.log(trace.x), log_probs[:4], atol=1e-4)
    for S, unbinding, filler in zip(trace.S, trace.u, trace.f, strict=True):
        assert_allclose(np.kron(np.eye(3), S) @ unbinding, filler, atol=1e-5)
    with pytest.raises(AttributeError, match="It has S, c1, p"):
        _ = trace.h

    score, short = model.score(PHOTO, ["A red yak runs.", "a"])
    assert (score.words, score.unknown, short.unknown) == (words, ("yak",), ())
    assert_allclose(score.word_log_probs, log_probs[range(4), ids[:4]], atol=1e-4)
    assert score.log_prob == pytest.approx(log_probs[range(5), ids].sum(), abs=1e-4)
    assert short.word_log_probs == pytest.approx(score.word_log_probs[:1], abs=1e-5)


@pytest.mark.parametrize("architecture", ["tpgn", "cnn_lstm", "rnn", "rrnn"])
def test_a_models_own_caption_scores_its_log_prob(architecture, saved):
    model = tpgn_tf.load(saved(architecture))
    caption, trace = model.caption(PHOTO), model.trace(PHOTO)
    for score in model.score(PHOTO, [caption, caption.tree or caption.text]):
        assert score.log_prob == pytest.approx(caption.log_prob, abs=1e-4)
    ids = model.keras_model.spec.vocabulary.encode(trace.words)
    assert trace.words == caption.words
    assert_allclose(np.log(trace.x[range(len(ids)), ids]), score.word_log_probs, atol=1e-4)
    if caption.tree:
        assert len(trace.h) == len(trace.s) == len(trace.nodes) == caption.tree.count("(")
        assert_allclose(trace.s[0], trace.s[1])  # No word has come before either node.


@pytest.mark.parametrize("decoder", ["beam", "diverse_beam", "sample"])
def test_every_caption_begins_with_the_prefix_and_counts_it(decoder, model):
    captions = model.n_best(PHOTO, 3, prefix="The white cat's", decoder=decoder)
    assert all(caption.words[:4] == ("the", "white", "cat", "'s") for caption in captions)
    best = min(captions, key=lambda caption: len(caption.words))
    assert model.score(PHOTO, [best])[0].log_prob == pytest.approx(best.log_prob, abs=1e-4)


def test_an_intervention_sees_the_traced_values_and_its_own_are_used(model):
    seen = []
    plain = model.caption(PHOTO, beam_size=1, intervene=lambda step, values: seen.append(values))
    assert plain.words == model.caption(PHOTO, beam_size=1).words
    assert_allclose(
        [values["u"] for values in seen][: len(plain.words)], model.trace(PHOTO, plain).u, atol=1e-6
    )

    other = model.trace(tiny.features(1, seed=5)[0], "a red dog")

    def transplant(step, values):
        return {"S": other.S[step], "u": other.u[step]} if step < 3 else values

    said = model.caption(PHOTO, intervene=transplant, prefix="a red dog", max_length=3)
    ids = model.keras_model.spec.vocabulary.encode(other.words)
    assert said.log_prob == pytest.approx(np.log(other.x[range(3), ids]).sum(), abs=1e-4)
    edited = model.trace(PHOTO, said, intervene=transplant)
    for name in ("S", "u", "f", "x"):
        assert_allclose(edited.values[name], other.values[name], atol=1e-5)
    [score] = model.score(PHOTO, [said], intervene=transplant)
    assert sum(score.word_log_probs) == pytest.approx(said.log_prob, abs=1e-4)
    unedited = [model.score(PHOTO, ["a yak"], intervene=i)[0] for i in (None, lambda *_: None)]
    assert unedited[0].log_prob == pytest.approx(unedited[1].log_prob, abs=1e-4)


def test_an_edited_sentence_is_what_the_next_step_reads(model):
    def second_u(first_sentence):
        seen = []

        def edit(step, values):
            seen.append(values["u"].copy())
            return {"S": first_sentence} if step == 0 else None

        model.caption(PHOTO, intervene=edit, prefix="a dog", max_length=2)
        return seen[1]

    trace = model.trace(PHOTO, "a dog")
    assert_allclose(second_u(trace.S[0]), trace.u[1], atol=1e-6)
    assert np.abs(second_u(np.ones((3, 3))) - trace.u[1]).max() > 1e-3


@pytest.mark.parametrize(
    ("architecture", "options", "message"),
    [
        ("tpgn", {"prefix": "a yak"}, "does not know: yak"),
        ("tpgn", {"prefix": "a dog", "max_length": 1}, "Raise `max_length`"),
        ("tpgn", {"intervene": lambda *_: {"u": [0]}}, r"shape \(9,\)"),
        ("tpgn", {"intervene": lambda *_: {"f": 0}}, "only S and u"),
        ("tpgn", {"intervene": lambda _, values: values["u"]}, "must return a dict"),
        ("tpgn", {"decoder": "diverse_beam", "groups": 2, "beam_size": 3}, "must divide"),
        ("rnn", {"intervene": print}, "only a single TPGN"),
        ("rrnn", {"prefix": "a"}, "not for an R-RNN"),
    ],
)
def test_what_makes_no_sense_is_explained(architecture, options, message, saved):
    with pytest.raises(TpgnError, match=message):
        tpgn_tf.load(saved(architecture)).caption(PHOTO, **options)


def test_a_caption_that_cannot_be_scored_is_explained(model, saved):
    with pytest.raises(TpgnError, match="has 0 words"):
        model.score(PHOTO, [" . "])
    with pytest.raises(TpgnError, match="Give Penn brackets"):
        tpgn_tf.load(saved("rrnn")).score(PHOTO, ["a dog"])


def test_an_ensemble_takes_the_mean_of_the_probabilities(saved):
    folders = [saved(), saved("cnn_lstm", 1)]
    ensemble = tpgn_tf.load(folders)
    caption = ensemble.caption(PHOTO)
    [score] = ensemble.score(PHOTO, [caption])
    each = [tpgn_tf.load(f).score(PHOTO, [caption])[0].word_log_probs for f in folders]
    assert_allclose(np.exp(score.word_log_probs), np.exp(each).mean(axis=0), atol=1e-5)
    assert score.log_prob == pytest.approx(caption.log_prob, abs=1e-4)

    other_words = saved(vocabulary=Vocabulary(["a", "yak"]))
    for other, cause in [(other_words, "another vocabulary"), (saved("rrnn"), "writes trees")]:
        with pytest.raises(TpgnError, match=cause):
            tpgn_tf.load([saved(), other])


def test_the_autoencoder_gives_back_what_it_learned(data, tmp_path, capsys):
    settings = tiny.small("autoencoder", learning_rate=0.001, decay=1.0)
    settings |= {"d": 8, "dropout": 0, "average": 0, "context_width": 0}
    words = data.vocabulary.words  # Fitted vectors would make the animals all alike.
    rows = (
        " ".join([word, *map(str, 3 * row)])
        for word, row in zip(words, np.eye(len(words)), strict=True)
    )
    (glove := tmp_path / "glove.txt").write_text("\n".join(rows))
    tpgn_tf.train(data.folder, tmp_path, **settings, glove=glove, epochs=30, patience=0)
    autoencoder, texts = tpgn_tf.load(tmp_path), ["a white cat runs", "a red dog's toy"]
    z = autoencoder.encode([*texts, "a yak"])
    assert z.shape == (3, 64) and "does not know yak" in capsys.readouterr().err
    assert autoencoder.decode(z[:2]) == texts
    with pytest.raises(TpgnError, match=r"\(sentences, 64\)"):
        autoencoder.decode(z[0])

    given = [tokens for photo in data.split("test") for tokens in photo.captions]
    exact = np.mean(np.array(autoencoder.decode(autoencoder.encode(given))) == given)
    report = tpgn_tf.evaluate(tmp_path, data.folder)
    assert 0.5 < report["exact_matches"] == exact <= report["words_recovered"]


def test_the_score_command_names_unknown_words_and_missing_photos(tpgn, tmp_path):
    folder = photo_model.save(tmp_path / "model")
    photo_model.picture(0).save(tmp_path / "a.png")
    (tmp_path / "given.csv").write_text(
        "image,caption\ngone.png,a dog\na.png,A red yak.\na.png,a dog"
    )
    flags = [f"--model={folder}", f"--captions={tmp_path / 'given.csv'}", f"--images={tmp_path}"]
    result = tpgn("score", *flags, "--json", status=1)
    first, second = map(json.loads, result.stdout.splitlines())
    assert (first["image"], first["caption"], first["unknown"]) == ("a.png", "A red yak.", ["yak"])
    [want] = tpgn_tf.load(folder).score(tmp_path / "a.png", ["a dog"])
    assert second["log_prob"] == pytest.approx(want.log_prob, abs=1e-4)
    assert result.stderr.splitlines()[1:] == ["gone.png: not found in --images."]
