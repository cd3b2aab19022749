import json
import shutil

import keras
import numpy as np
import pytest

import tpgn_tf
from tests import tiny
from tpgn_tf import TpgnError, runtime
from tpgn_tf.models import storage, weights


@pytest.mark.skipif(not shutil.which("java"), reason="Java is not installed")
def test_prepare_train_and_evaluate_work_from_python(data, tmp_path):
    rows = [{"image": photo.name, "caption": photo.captions} for photo in data.photos]
    (tmp_path / "captions.json").write_text(json.dumps(rows))
    np.savez(tmp_path / "v.npz", **{photo.name: data.features[photo.row] for photo in data.photos})
    folder, run = tmp_path / "data", tmp_path / "run"
    made = tpgn_tf.prepare(tmp_path / "captions.json", folder, features=tmp_path / "v.npz")
    assert (sum(made["photos"].values()), made["captions"], made["left_out"]) == (72, 216, [])
    best = tpgn_tf.train(folder, run, architecture="rnn", units=np.int64(8), epochs=1, dropout=0)
    report = tpgn_tf.evaluate(run, folder, split="val", beam_size=1)
    assert report["word_perplexity"] == pytest.approx(best["word_perplexity"], rel=1e-4)
    assert report["photos"] == made["photos"]["val"] and "CIDEr" in report


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        ("train", {"d": 1}, "`d` is 1. It must be from 2 to 64"),
        ("train", {"epochs": 2.5}, "`epochs` is 2.5. It must be a whole number"),
        ("train", {"dropout": float("nan")}, "`dropout` is nan"),
        ("train", {"gain": float("inf")}, "`gain` is inf"),
        ("train", {"use_image": "no"}, "`use_image`"),
        ("train", {"epoch": 3}, "Did you mean `epochs`"),
        ("train", {"architecture": "gru"}, "`import`"),
        ("train", {"checkpoint_seconds": -1}, "`checkpoint_seconds`"),
        ("prepare", {"images": ".", "min_count": 0}, "`min_count` is 0"),
        ("prepare", {"images": ".", "restval": "keep"}, "one of train, drop"),
        ("prepare", {}, "`images` or `features`"),
        ("evaluate", {"split": "dev"}, "`split`"),
        ("evaluate", {"beam_size": 0}, "`beam_size`"),
        ("evaluate", {"results": "r.json"}, "`model` or `results`"),
    ],
)
def test_a_bad_argument_is_named_before_any_file_is_read(function, arguments, message):
    with pytest.raises(TpgnError, match=message):
        getattr(tpgn_tf, function)("nothing", "nowhere", **arguments)


def test_the_keras_model_is_public_and_a_keras_file_is_told_from_a_damaged_one(tmp_path):
    storage.save(tiny.model(), tmp_path)
    model = tpgn_tf.load(tmp_path).keras_model
    assert isinstance(model.decoder.rnn, keras.layers.RNN)
    keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)]).save(tmp_path / "other.keras")
    with pytest.raises(TpgnError, match=r"other\.keras: a Keras model, but not.*load_model"):
        tpgn_tf.load(tmp_path / "other.keras")
    (tmp_path / "cut.keras").write_bytes((tmp_path / "other.keras").read_bytes()[:200])
    with pytest.raises(TpgnError, match=r"cut\.keras: Keras cannot open it"):
        tpgn_tf.load(tmp_path / "cut.keras")


def test_layers_of_one_name_or_of_none_keep_their_own_weights():
    def make():
        model = keras.Model()
        model.first, model.second = (keras.layers.Dense(2, name="dense") for _ in range(2))
        model.others = {"a": [keras.layers.Dense(2), keras.layers.Dense(2)]}
        for layer in model.layers:
            layer.build((None, 2))
        return model

    saved, loaded = tiny.randomize(make()), make()
    weights.assign(loaded, weights.values(saved))
    assert {"first/kernel", "second/kernel", "others/a/1/bias"} <= set(weights.named(loaded))
    for before, after in zip(saved.weights, loaded.weights, strict=True):
        np.testing.assert_array_equal(before.value, after.value)


def test_another_keras_backend_is_refused_and_left_as_it_is(tpgn, monkeypatch):
    message = tpgn("export", status=1, env={"KERAS_BACKEND": "jax"}).stderr
    assert "jax" in message and "KERAS_BACKEND=tensorflow" in message
    monkeypatch.setattr(keras.backend, "backend", lambda: "torch")
    with pytest.raises(TpgnError, match="torch backend"):
        runtime.start_tensorflow()
