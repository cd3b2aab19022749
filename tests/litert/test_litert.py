"""A LiteRT export must say what the model says. The tests share three, so they are in one file."""

import base64
import functools
import io
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

import tpgn_tf
from tests import photo_model, tiny
from tests.naming import tiny_nouns
from tpgn_tf import TpgnError
from tpgn_tf.api.pipeline import Pipeline
from tpgn_tf.inspection.word_steps import litert_steps
from tpgn_tf.inspection.writing import Writing
from tpgn_tf.layers import BlockDiagUnbind
from tpgn_tf.litert import folder
from tpgn_tf.models import storage
from tpgn_tf.models.roles import Roles
from tpgn_tf.serving import contract, endpoint
from tpgn_tf.serving.litert_servable import LiteRTServable
from tpgn_tf.serving.versions import Versions
from tpgn_tf.text import tagger
from tpgn_tf.word_vectors.word_classes import WordClasses

import tensorflow as tf  # isort: skip

ROOT = Path(__file__).parents[2]
DEFAULTS = {"decoder": "diverse_beam", "beam_size": 4, "groups": 2, "ban": ["dog"], "prefix": "a"}


@keras.saving.register_keras_serializable("test_litert")
class NormedUnbind(BlockDiagUnbind):
    def build(self, input_shape):
        self.norm = keras.layers.LayerNormalization()
        self.norm.build(input_shape[0])

    def call(self, inputs):
        return self.norm(super().call(inputs))


class NoWhite(tpgn_tf.LogitsProcessor):
    def __call__(self, scores, draft):
        [white] = draft.vocabulary.encode(["white"])
        return tf.where(tf.range(scores.shape[1]) == white, -np.inf, scores)


class Erf(tpgn_tf.LogitsProcessor):
    def __call__(self, scores, draft):
        return scores + tf.math.erf(scores)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Gives a model and the folder of its export. Their weights are too few to be quantized.

    The TPGN takes photos, and has roles and a user's cell. It and the R-RNN have open nouns.
    """

    @functools.cache
    def make(name):
        place, options = tmp_path_factory.mktemp(name), {}
        if name == "tpgn":
            model = storage.load(photo_model.save(place, cell="NormedUnbind"))
            tags = [tagger.TAGS.index(tag) for tag in tagger.tag(model.spec.vocabulary.words)]
            classes = WordClasses([*tagger.TAGS, "END"], [-1, -1, len(tagger.TAGS), -1, *tags])
            model.roles = Roles(classes, tiny.features(22).reshape(11, -1)[:, :9], ())
        else:
            # At these lengths, a clip to [0, 6] would not convert.
            model = tiny.model(name, max_length=7 if name == "rrnn" else 6)
        pipeline = Pipeline(name, model)
        if name == "cnn_lstm":
            options = DEFAULTS | {"weights": "float16", "processors": [NoWhite()]}
        else:
            pipeline.decoder = tiny_nouns.decoder(model)
        return pipeline, tpgn_tf.export(pipeline, place / "small", format="litert", **options)

    return make


def features_for(model):
    """Some at random, and some that show a dog, a cat, an otter and a red panda."""
    width = model.decoder.spec.feature_width
    return np.vstack([np.random.default_rng(0).random((4, width)), np.eye(4, width)]).astype("f4")


def assert_same(got, want, tolerance=1e-3):
    assert [(c.text, c.words, c.tree) for c in got] == [(c.text, c.words, c.tree) for c in want]
    got, want = ([(c.log_prob, c.confidence) for c in each] for each in (got, want))
    assert_allclose(got, want, atol=tolerance)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("tpgn", {}),
        ("tpgn", {"require": ["owl"], "length_penalty": 1.0}),
        ("tpgn", {"pattern": "DET ADJ NOUN VERB", "ban": ["a red", "otter"]}),
        ("tpgn", {"naming": False, "beam_size": 7, "length_penalty": 1.0, "allow_repeats": True}),
        ("tpgn", {"naming": False, "prefix": "a red", "require": ["the grass", "toy"]}),
        ("tpgn", {"naming": False, "decoder": "sample", "top_k": 3, "require": ["cat"]}),
        ("rrnn", {}),
        ("rrnn", {"require": ["red panda"]}),
        ("rrnn", {"naming": False, "like": "a big cat sleeps", "require": ["bird"]}),
        ("rrnn", {"naming": False, "pattern": "(ROOT (S (NP (DT) (JJ) (NN cat)) (VP (VBZ))))"}),
        ("rrnn", {"naming": False, "decoder": "top5_grammar", "seed": 3}),
    ],
)
def test_captions_are_those_of_the_full_model(name, options, exported):
    model, path = exported(name)
    features = features_for(model)
    got, want = (m.caption_features(features, 3, **options) for m in (tpgn_tf.load(path), model))
    for pair in zip(got, want, strict=True):
        assert_same(*pair)
    assert all(phrase in got[-1][0].text for phrase in options.get("require", ()))


@pytest.mark.parametrize("name", ["tpgn", "rrnn"])
def test_tags_and_each_words_probability_are_too(name, exported):
    model, path = exported(name)
    small, photo = tpgn_tf.load(path), features_for(model)[-1]
    got, want = (dict(m.tags(photo, 100)) for m in (small, model))
    assert next(iter(got)) == "red panda" and got == pytest.approx(want, abs=1e-4)

    caption = small.caption(photo, require=["red panda"])
    steps = litert_steps(small.decoder, photo, caption)
    assert [step["word"] for step in steps] == list(caption.words)
    chances, size = model.trace(photo, caption).x, len(model.decoder.spec.vocabulary)
    assert chances.shape == (len(steps), size)
    if name == "rrnn":  # An export leaves out the tokens that are never written.
        chances[:, :4] = 0
        chances /= chances.sum(axis=1, keepdims=True)
    own = model.decoder.read([model.decoder.encode(caption.words)], photo[None])[0][0].numpy()
    assert_allclose([s["probability"] for s in steps], chances[range(len(own)), own], atol=1e-4)


def test_the_options_of_an_export_are_its_defaults(exported):
    model, path = exported("cnn_lstm")
    small, photo, fixed = tpgn_tf.load(path), tiny.features(1)[0], {"processors": [NoWhite()]}
    assert_same(small.n_best(photo, 4), model.n_best(photo, 4, **DEFAULTS, **fixed), 0.02)
    other = {"decoder": "beam", "prefix": "the"}
    want = model.n_best(photo, 4, **other, ban=["dog", "cat"], **fixed)
    assert_same(small.n_best(photo, 4, **other, ban=["cat"]), want, 0.02)
    assert json.loads((path / "export.json").read_text())["weights"] == "float16"


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda m, x: m.caption(x, max_length=5), "fixed at 6"),
        (lambda m, x: m.caption(x, processors=[NoWhite()]), "Give them to `tpgn export`"),
        (lambda m, x: m.caption(x, intervene=print), "needs the full model"),
        (lambda m, x: m.score(x, ["a dog"]), "needs the full model"),
        (lambda m, x: m.trace(x), "needs the full model"),
        (lambda m, x: m.tags(x), "needs a model on siglip"),
        (lambda m, x: m.caption(x, pattern="DET NOUN"), "one model with trained roles"),
        (lambda m, x: m.caption(x, require=["dog"]), "`ban` has 'dog'"),
        (lambda m, x: m.caption(x, require=["wombat"]), "does not know: wombat"),
        (lambda m, x: m.caption(photo_model.picture(0)), "captions features and not photos"),
        (lambda m, x: m.caption(x[:3]), r"features of shape \(photos, 8\)"),
    ],
)
def test_what_an_export_cannot_do_is_explained(use, message, exported):
    with pytest.raises(TpgnError, match=message):
        use(tpgn_tf.load(exported("cnn_lstm")[1]), tiny.features(1)[0])


def test_an_export_is_not_changed_joined_or_replaced_unasked(exported, tmp_path):
    model, path = exported("cnn_lstm")
    (tmp_path / "export.json").write_text("mine")
    for attempt, message in [
        (lambda: tpgn_tf.load(path, words=["quokka"]), "`words` cannot change"),
        (lambda: tpgn_tf.load(path, precision="float32"), "`precision` cannot change"),
        (lambda: tpgn_tf.load([path, "coco_tpgn_siglip"]), "joins no ensemble"),
        (lambda: tpgn_tf.export(path, tmp_path / "again"), "is a LiteRT export"),
        (lambda: tpgn_tf.export(model, path), "has a LiteRT export"),
        (lambda: tpgn_tf.export(model, path, format="litert"), "give `overwrite`"),
        (lambda: tpgn_tf.export(model, tmp_path, format="litert", overwrite=True), "other files"),
        (lambda: tpgn_tf.export(model, tmp_path, format="onnx"), "saved_model or litert"),
        (lambda: tpgn_tf.export(model, tmp_path, weights="int8"), "is for `format=litert`"),
    ]:
        with pytest.raises(TpgnError, match=message):
            attempt()
    assert [file.name for file in tmp_path.iterdir()] == ["export.json"]


def test_an_operation_that_litert_lacks_is_named_and_nothing_is_written(tmp_path):
    model = Pipeline("tiny", tiny.model("rnn"))
    with pytest.raises(TpgnError, match="LiteRT has no builtin Erf"):
        tpgn_tf.export(model, tmp_path / "small", format="litert", processors=[Erf()])
    assert not [*tmp_path.iterdir()]


def test_overwriting_leaves_one_whole_export_and_the_users_files(exported, tmp_path):
    path, other = shutil.copytree(exported("tpgn")[1], tmp_path / "copy"), exported("cnn_lstm")[1]
    (path / "notes.txt").write_text("mine")
    description = folder.Folder.open(other).description
    del description["files"]
    graphs = {"decoder.tflite": (other / "decoder.tflite").read_bytes()}
    folder.write(path, description, graphs, overwrite=True)
    assert {file.name for file in path.iterdir()} == {"decoder.tflite", "export.json", "notes.txt"}
    assert tpgn_tf.load(path).caption(tiny.features(1)[0]).words[0] == "a"


def flipped(content):
    return content[:-99] + bytes([content[-99] ^ 1]) + content[-98:]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("export.json", None, "partial LiteRT export, since export.json is missing"),
        ("backbone.tflite", None, "partial LiteRT export, since backbone.tflite is missing"),
        ("decoder.tflite", lambda b: b[:1000], "partial .* decoder.tflite has 1,000 of its"),
        ("backbone.tflite", flipped, "damaged LiteRT export, since backbone.tflite"),
        ("export.json", lambda b: b[:500], "export.json: damaged"),
        ("export.json", lambda b: b.replace(b'"cat"', b'"cab"'), "damaged LiteRT export"),
        ("export.json", lambda b: b.replace(b'version": 1', b'version": 2'), "Upgrade tpgn-tf"),
    ],
)
def test_a_damaged_partial_or_newer_folder_is_named(name, change, message, exported, tmp_path):
    file = shutil.copytree(exported("tpgn")[1], tmp_path / "copy") / name
    if change:
        file.write_bytes(change(file.read_bytes()))
    else:
        file.unlink()
    with pytest.raises(TpgnError, match=message):
        tpgn_tf.load(file.parent)


def png(seed):
    photo_model.picture(seed).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def test_the_server_answers_each_row_as_the_model_would(exported):
    model, path = exported("tpgn")
    client = endpoint.create_app("m", Versions(path, LiteRTServable)).test_client()

    def predict(signature, *rows):
        body = {"signature_name": signature, "instances": rows}
        return client.post("/v1/models/m:predict", json=body).json["predictions"]

    photo = {"b64": base64.b64encode(png(0)).decode()}
    good, bad = predict("serving_default", photo, {"b64": "AAAA"})
    features = tpgn_tf.load(path).features([png(0)])[0]
    assert_allclose(features, model.features([png(0)])[0], atol=0.01)
    assert good["caption"] == model.caption(features).text and not good["error"]
    assert (bad["error"], bad["caption"], bad["log_prob"]) == (contract.NOT_A_PHOTO, "", 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(contract, "MAX_PIXELS", 100)
        assert predict("describe", photo)[0]["error"] == contract.TOO_LARGE
    assert predict("from_features", features.tolist()) == [good]

    blank = {"image_bytes": photo, "pattern": "", "like": "", "ban": "", "require": ""}
    changes = {"require": "otter, "}, {"pattern": "DET NOON"}, {"ban": "a," * 33}
    steered, *refused = predict("steer", *(blank | change for change in changes))
    want = model.n_best(features, 3, require=["otter"])
    assert steered["captions"] == [caption.text for caption in want]
    assert steered["tags"] == [tag for tag, _ in model.tags(features)]
    steps, size = Writing(model.keras_model, model.decoder).steps(features, want[0]), 8
    padding = size - len(steps)
    assert steered["words"] == [*want[0].words, *[""] * padding]
    chances = [step["probability"] for step in steps] + [0] * padding
    assert_allclose(steered["word_probabilities"], chances, atol=1e-4)
    assert np.shape(steered["likeliest"]) == (size, 4) and "<" not in str(steered["likeliest"])
    assert "Did you mean NOUN" in refused[0]["error"] and "up to 32" in refused[1]["error"]

    metadata = client.get("/v1/models/m/metadata").json["metadata"]
    definition = metadata["signature_def"]["signature_def"]["steer"]
    assert (definition["inputs"].keys(), definition["outputs"].keys()) == (blank.keys(), {*steered})
    assert client.post("/describe?require=otter", data=png(0)).json["caption"] == want[0].text
    assert b"Just the thing" in client.get("/").data


def test_the_manual_has_every_input_and_output(exported):
    from ai_edge_litert.interpreter import Interpreter

    page, names = (ROOT / "docs" / "litert.md").read_text(encoding="utf-8"), set()
    for graph in [*exported("tpgn")[1].glob("*.tflite"), exported("rrnn")[1] / "decoder.tflite"]:
        for name, signature in Interpreter(str(graph)).get_signature_list().items():
            names |= {name, *signature["inputs"], *signature["outputs"]}
    names |= json.loads((exported("tpgn")[1] / "export.json").read_text()).keys()
    assert {name for name in names if f"`{name}`" not in page} == set()


@pytest.fixture
def python_without_tensorflow(tmp_path):
    """With TPGN_TEST_INSTALL set, that of a new installation with TPGN_ONLY=litert."""
    if not os.environ.get("TPGN_TEST_INSTALL"):
        for name in ("tensorflow", "keras", "matplotlib", "scipy", "sklearn"):
            (tmp_path / f"{name}.py").write_text("raise ModuleNotFoundError(name=__name__)")
        return sys.executable
    source, venv = tmp_path / "source", tmp_path / "venv"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "runs", "*.npz"))
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    install = [venv / "bin" / "pip", "install", "--quiet", source]
    subprocess.run(install, env=os.environ | {"TPGN_ONLY": "litert"}, check=True)
    assert not [*venv.glob("lib/*/site-packages/tensorflow*"), *venv.glob("lib/*/*/keras*")]
    assert sum(path.lstat().st_size for path in venv.rglob("*")) < 400 * 10**6
    return venv / "bin" / "python"


def test_commands_and_the_manuals_example_need_no_tensorflow(
    exported, python_without_tensorflow, tmp_path
):
    path = exported("tpgn")[1]
    shutil.copytree(path, tmp_path / "small")
    (tmp_path / "photo.jpg").write_bytes(png(1))
    python, tpgn = python_without_tensorflow, ("-m", "tpgn_tf.experiments.dispatcher")

    def run(*arguments, status=0):
        done = subprocess.run([python, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        return done

    small = tpgn_tf.load(path)
    want, like = small.caption(png(1)), small.caption(png(1), like="an enormous cat")
    outputs = "--json", "--tags=2", "--output=out.csv", "--html=out.html", "--sidecars"
    done = run(*tpgn, "caption", "--model=small", "--like=an enormous cat", *outputs, "photo.jpg")
    assert json.loads(done.stdout)["caption"] == like.text and not done.stderr
    assert (tmp_path / "out.html").read_text().count('aria-label="Probability"') == 3
    assert like.text in (tmp_path / "out.csv").read_text()
    refused = run(*tpgn, "caption", "--model=small", "--words=x", "photo.jpg", status=2)
    assert "--words cannot change a LiteRT export" in refused.stderr
    assert "Install the whole" in run(*tpgn, "export", status=1).stderr

    page = (ROOT / "docs" / "litert.md").read_text(encoding="utf-8")
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        assert run("-c", example).stdout.splitlines()[0] in (want.text, " ".join(want.words))

    serve = [python, *tpgn, "serve", "--model=small", "--port=0"]
    with subprocess.Popen(serve, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
            assert want.text in run(*tpgn, "caption", f"--server={url}", "photo.jpg").stdout
        finally:
            server.terminate()
