"""Whatever a user knows from Keras works."""

import json
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import tpgn_tf
from tests import tiny
from tests.training import probes
from tpgn_tf import TpgnError
from tpgn_tf.models import registry, storage, weights
from tpgn_tf.models.examples import Examples
from tpgn_tf.training.config import TrainConfig
from tpgn_tf.training.run import Run
from tpgn_tf.training.step import Loss

SEED = tf.constant([0, 0], tf.int64)


def test_every_request_of_a_layer_is_met_in_every_stage(data, tmp_path):
    stages = {
        "pretraining": tiny.small("autoencoder", cell="ProbedUnbind", interchange=0.3),
        "likelihood": {"max_length": 6},
        "self_critical": {"objective": "self_critical"},
        "fine_tuning": {"preset": "fine_tune", "validate_start": False},
    }
    parent, common = None, {"epochs": 1, "batch_size": 16, "learning_rate": 0.01}
    for stage, settings in stages.items():
        run = tmp_path / stage
        best = tpgn_tf.train(
            data.folder, run, init_from=parent, loss="probe:0.1", **settings | common
        )
        assert not probes.unmet(storage.load(run), parent and storage.load(parent)), stage
        terms = ["cross_entropy", "interchange", "probe", "regularization"]
        assert best["train_loss"] == pytest.approx(sum(best[f"train_{t}"] for t in terms), abs=1e-4)
        [events] = run.glob("events.out.*")
        records = tf.compat.v1.train.summary_iterator(str(events))
        assert {f"train/{t}" for t in terms} <= {v.tag for e in records for v in e.summary.value}
        parent = run


def test_an_outside_architecture_has_its_requests_met_and_resumes_with_the_same_dropout(
    data, tmp_path
):
    settings = {"architecture": "probed_gru", "loss": ["probe"], "batch_size": 16, "max_length": 6}
    for run, epochs in [("whole", 2), ("broken", 1), ("broken", 2)]:
        tpgn_tf.train(data.folder, tmp_path / run, epochs=epochs, **settings)
    whole, broken = (Run.read(tmp_path / run) for run in ("whole", "broken"))
    assert not probes.unmet(whole.model)
    for name, array in tiny.arrays(whole).items():
        assert_allclose(tiny.arrays(broken)[name], array, atol=1e-6)


def test_a_loss_inside_the_loop_is_the_mean_of_its_steps_and_dropout_is_for_training_alone():
    model = tiny.model("probed_gru")
    batch = Examples(tiny.features(2), range(2), [[4, 5, 2], [6, 7, 2]]).batch(np.arange(2))
    loss, probe = Loss(model, TrainConfig()), probes.probe_of(model)

    def run(training):
        terms = loss(batch, None, training=training)
        return terms["cross_entropy"], tf.add_n(loss.losses)

    exact, added = tf.function(run, autograph=False)(False)
    assert_allclose(added, 0.1 * probe.added**2 + 0.01 * probe.regularized**2, atol=1e-5)
    assert_allclose(exact, np.sum(model.cross_entropy(batch)["words"].values), rtol=1e-5)
    assert len({float(exact), float(run(True)[0]), float(run(True)[0])}) == 3


def test_an_activity_regularizer_on_the_stock_cell_is_not_fused_away():
    model = tiny.model()
    model.decoder.rnn.cell.sentence_cell.activity_regularizer = keras.regularizers.L2()
    loss = Loss(model, TrainConfig())
    loss(Examples(tiny.features(1), [0], [[4, 2]]).batch(np.arange(1)), SEED, training=True)
    assert sum(loss.losses) > 0


def test_keras_callbacks_see_the_scores_set_the_rate_save_and_stop(data, tmp_path):
    history, rates = keras.callbacks.History(), []
    callbacks = [
        keras.callbacks.EarlyStopping("val_cider", min_delta=100, patience=3),
        keras.callbacks.ReduceLROnPlateau("val_cider", factor=0.1, patience=2, min_delta=100),
        keras.callbacks.LambdaCallback(
            on_epoch_begin=lambda *_: rates.append(float(history.model.optimizer.learning_rate))
        ),
        keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}.keras"),
        keras.callbacks.CSVLogger(tmp_path / "log.csv"),
        keras.callbacks.TensorBoard(tmp_path / "board", histogram_freq=1),
        keras.callbacks.TerminateOnNaN(),
        keras.callbacks.ProgbarLogger(),
        history,
    ]
    run, settings = tmp_path / "run", tiny.small("rnn", decay=0.5, patience=0)
    tpgn_tf.train(data.folder, run, epochs=9, callbacks=callbacks, **settings)
    epochs = json.loads((run / "history.json").read_text())["epochs"]
    assert rates == pytest.approx([2e-3, 1e-3, 5e-4, 2.5e-5])
    assert history.history["val_cider"] == [scores["cider"] for scores in epochs]
    assert history.history["loss"] == [scores["train_loss"] for scores in epochs]
    assert "val_cider" in (tmp_path / "log.csv").read_text()
    last, saved = weights.values(Run.read(run).model), storage.load(tmp_path / "4.keras")
    assert all(np.array_equal(last[name], value) for name, value in weights.values(saved).items())

    def stop(batch, logs):
        history.model.stop_training = batch == 2

    more = [callbacks[2], history, keras.callbacks.LambdaCallback(on_train_batch_end=stop)]
    tpgn_tf.train(data.folder, run, callbacks=more)
    assert rates[4:] == pytest.approx([1.25e-5]) and Run.read(run).history.step == 4 * 11 + 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"callbacks": [print]}, "no Keras callback"),
        ({"loss": "nothing"}, "no registered loss term"),
        ({"loss": "probe:much"}, "as in `loss=probe:0.1`"),
    ],
)
def test_a_bad_callback_or_term_is_named(arguments, cause, data, tmp_path):
    with pytest.raises(TpgnError, match=cause):
        tpgn_tf.train(data.folder, tmp_path, **tiny.small("rnn"), **arguments)


def test_every_architecture_survives_a_keras_file_in_a_new_process(data, tmp_path):
    expected = {}
    for name in ["tpgn", "cnn_lstm", "rnn", "lr", "rrnn_g", "rrnn", "autoencoder"]:
        model = tiny.model(name)
        model.save(tmp_path / f"{name}.keras")
        batch = model.training_examples(data).batch(np.arange(4))
        expected[name] = sum(float(np.sum(p.values)) for p in model.cross_entropy(batch).values())
    assert set(expected) == {
        n for n in registry.names() if "tpgn_tf" in registry.model_class(n).__module__
    }
    script = """
import json, pathlib, sys
import keras, numpy as np, tpgn_tf.architectures
from tpgn_tf.data.dataset import Dataset

data, found = Dataset.open(pathlib.Path(sys.argv[1])), {}
for path in pathlib.Path(sys.argv[2]).glob("*.keras"):
    model = keras.saving.load_model(path)
    batch = model.training_examples(data).batch(np.arange(4))
    found[path.stem] = sum(float(np.sum(p.values)) for p in model.cross_entropy(batch).values())
print(json.dumps(found))
"""
    printed = subprocess.check_output([sys.executable, "-c", script, data.folder, tmp_path])
    assert json.loads(printed) == pytest.approx(expected)


def test_a_keras_file_keeps_the_confidence_the_roles_and_an_ensembles_members(trained, tmp_path):
    features, run = tiny.features(3), trained("tpgn", **tiny.ROLES)
    for names in ([run, trained("cnn_lstm")], run):
        model = tpgn_tf.load(names)
        model.keras_model.save(tmp_path / "saved.keras")
        again = tpgn_tf.load(tmp_path / "saved.keras")
        assert again.caption_features(features) == model.caption_features(features)
    assert_array_equal(again.keras_model.roles.vectors, model.keras_model.roles.vectors)


def test_plain_fit_trains_a_model_that_opens_as_a_captioner(data, trained, tmp_path):
    model, features = tpgn_tf.load(trained("tpgn")).keras_model, data.features_of(data.photos)
    words = model.word_ids(["The grass runs."] * len(features))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=0)
    model.compile(keras.optimizers.Adam(0.03), loss)
    model.fit([features, words], words, batch_size=8, epochs=6, verbose=0)
    model.save(tmp_path / "tuned.keras")
    captioner = tpgn_tf.load(tmp_path / "tuned.keras")
    assert (captioner.name, captioner.caption(features[0]).text) == ("tuned", "the grass runs")
