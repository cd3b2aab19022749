import dataclasses
import json
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from tensorboard.plugins.hparams import metadata

import tpgn_tf
from tests import tiny
from tpgn_tf import TpgnError, runtime
from tpgn_tf.io import files
from tpgn_tf.models import storage, weights
from tpgn_tf.models.initialization import initial_model
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.training.run import Run
from tpgn_tf.vision.backbone_spec import BackboneSpec

QUICK = tiny.small(epochs=2)


def train(data, run_dir, settings, glove=None, **arguments):
    return tpgn_tf.train(data.folder, run_dir, glove=glove, **settings, **arguments)


def first_model(config, data, seed, glove, parent):
    return initial_model(config, data, parent, glove, seed)


def write_glove(path, words, width=6, seed=0):
    vectors = np.random.default_rng(seed).standard_normal((len(words), width))
    lines = [
        " ".join([word, *map(str, vector)]) for word, vector in zip(words, vectors, strict=True)
    ]
    path.write_text("\n".join(lines))
    return path


@pytest.mark.parametrize("architecture", ["tpgn", "cnn_lstm", "rnn", "rrnn"])
def test_each_captioner_learns_to_describe_unseen_photos(architecture, data, trained):
    photos = data.split("test")
    results = tpgn_tf.load(trained(architecture)).caption_features(data.features_of(photos))
    right = [best.text in photo.captions for [best], photo in zip(results, photos, strict=True)]
    assert sum(right) >= 8


@pytest.mark.parametrize("usable", [False, True])
def test_bfloat16_is_on_for_the_steps_alone_and_only_where_the_processor_has_it(
    usable, data, tmp_path, monkeypatch
):
    """The option is only recorded, since a processor that lacks bfloat16 may not run it."""
    options, seen = {}, set()
    monkeypatch.setattr(runtime, "uses_bfloat16", lambda precision: usable)
    monkeypatch.setattr(tf.config.optimizer, "set_experimental_options", options.update)
    watch = keras.callbacks.LambdaCallback(
        on_train_batch_begin=lambda *_, **__: seen.add(
            ("step", options.get(runtime.BFLOAT16, False))
        ),
        on_test_begin=lambda *_, **__: seen.add(
            ("validation", options.get(runtime.BFLOAT16, False))
        ),
    )
    train(data, tmp_path, tiny.small("rnn", epochs=1, bfloat16=True), callbacks=[watch])
    assert seen == {("step", usable), ("validation", False)}


def test_bfloat16_rounds_a_product_where_the_processor_has_it():
    if not runtime.uses_bfloat16("auto"):
        pytest.skip("This processor has no bfloat16")
    x = tf.constant(np.random.default_rng(0).standard_normal((64, 64)), tf.float32)
    with runtime.bfloat16(True):
        rounded = tf.function(lambda x: x @ x @ x)(x)
    assert 1e-4 < np.linalg.norm(rounded - x @ x @ x) / np.linalg.norm(rounded) < 0.02


def test_the_run_keeps_its_best_epoch_and_writes_curves_and_captions(data, trained):
    history = json.loads((trained("tpgn") / "history.json").read_text())
    ciders = [scores["cider"] for scores in history["epochs"]]
    assert ciders[history["best_epoch"] - 1] == max(ciders) > ciders[0]
    assert "d" in history["model"] and "units" not in history["model"]
    [events] = trained("tpgn").glob("events.out.*")
    records = tf.compat.v1.train.summary_iterator(str(events))
    tags = {value.tag for event in records for value in event.summary.value}
    assert {"train/loss", "validation/cider", "validation/loss", "validation/captions"} <= tags


def test_a_run_stopped_within_an_epoch_ends_exactly_as_an_unbroken_one(data, tmp_path):
    settings, taken = QUICK | {"interchange": 0.3}, []
    train(data, tmp_path / "whole", settings)

    def interrupt(batch, logs):
        taken.append(batch)
        if len(taken) == 15:
            raise KeyboardInterrupt

    callbacks = [keras.callbacks.LambdaCallback(on_train_batch_begin=interrupt)]
    with pytest.raises(KeyboardInterrupt):
        train(data, tmp_path / "broken", settings, checkpoint_seconds=0, callbacks=callbacks)
    train(data, tmp_path / "broken", {}, callbacks=callbacks)
    assert taken == [*range(11), *range(4), *range(3, 11)]
    whole, broken = (Run.read(tmp_path / name) for name in ("whole", "broken"))
    assert broken.history.epochs[-1] == pytest.approx(whole.history.epochs[-1])
    for name, array in tiny.arrays(whole).items():
        assert_allclose(tiny.arrays(broken)[name], array, atol=1e-6)


def test_hparams_tell_runs_of_one_name_apart_and_hold_no_setting_that_a_resume_changes(
    data, trained, tmp_path
):
    def started(run):
        [events] = run.glob("events.out.*")
        records = tf.compat.v1.train.summary_iterator(str(events))
        values = {value.tag: value for event in records for value in event.summary.value}
        content = values[metadata.SESSION_START_INFO_TAG].metadata.plugin_data.content
        return metadata.parse_session_start_info_plugin_data(content), values

    groups = set()
    for _ in range(2):
        train(data, tmp_path / "run", {"epochs": 1}, init_from=trained("rnn"))
        start, values = started(tmp_path / "run")
        groups.add(start.group_name)
        shutil.rmtree(tmp_path / "run")
    assert len(groups) == 2 and "epochs" not in start.hparams
    assert tf.make_ndarray(values["settings/epochs"].tensor) == 1
    inputs = [start.hparams[name].string_value for name in ("init_from", "data_dir", "backbone")]
    assert inputs == [str(trained("rnn")), str(data.folder), data.backbone.name]


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_last_good_state(data, tmp_path):
    with pytest.raises(TpgnError, match=r"not finite.*`learning_rate`"):
        train(data, tmp_path, QUICK | {"learning_rate": 1e30}, checkpoint_seconds=0)
    assert all(np.isfinite(array).all() for array in tiny.arrays(Run.read(tmp_path)).values())


def test_resuming_refuses_other_settings_other_data_and_a_second_writer(data, trained, tmp_path):
    with pytest.raises(TpgnError, match=r"began with `d=5`, not 6"):
        train(data, trained("tpgn"), {"d": 6})
    with pytest.raises(TpgnError, match="other data"):
        train(tiny.dataset(tmp_path, ["dog", "cat", "fox"]), trained("tpgn"), {})
    with files.lock_folder(trained("tpgn")), pytest.raises(TpgnError, match="another process"):
        train(data, trained("tpgn"), {})


def test_a_model_without_a_checkpoint_is_not_overwritten(data, tmp_path):
    storage.save(tiny.model(), tmp_path)
    with pytest.raises(TpgnError, match="no checkpoint"):
        train(data, tmp_path, QUICK)


def test_the_autoencoder_needs_z_and_hands_its_decoder_on(data, tmp_path):
    # Every colour here has the same neighbours, so contexts or fitted GloVe would merge them.
    settings = tiny.small("autoencoder", epochs=20, decay=1.0, patience=0, context_width=0)
    scores = train(data, tmp_path, settings, write_glove(tmp_path / "g.txt", data.vocabulary.words))
    # Without z, the colour, the animal and the form of a sentence are guesses.
    assert scores["word_accuracy_z_shuffled"] < 0.75 and scores["word_accuracy"] > 0.8
    train(data, tmp_path / "still", {"epochs": 1, "learning_rate": 0.0}, init_from=tmp_path)
    parent, child = (storage.load(run) for run in (tmp_path, tmp_path / "still"))
    assert child.name == "tpgn"
    for name, array in weights.values(parent.decoder).items():
        assert_allclose(weights.values(child.decoder)[name], array, atol=1e-6)


def test_another_spread_draws_its_weight_anew_and_no_other(data, trained):
    parent = storage.load(trained("tpgn"))
    config = dataclasses.replace(parent.spec.config, bias_spread=0.0)
    old, new = weights.values(parent), weights.values(first_model(config, data, 0, None, parent)[0])
    bias = "decoder/rnn/cell/unbinding_cell/bu"
    assert [name for name in old if not np.allclose(old[name], new[name])] == [bias]
    assert not new[bias].any()


def test_resuming_refuses_other_vectors_another_parent_and_other_features(data, trained, tmp_path):
    same, other = (
        write_glove(tmp_path / f"{n}.txt", data.vocabulary.words, seed=n) for n in (0, 1)
    )
    parent, run, once = tmp_path / "parent", tmp_path / "run", tiny.small(epochs=1)
    train(data, parent, once, same)
    scores = train(data, run, once, same, init_from=parent)
    assert train(data, run, once, same, init_from=parent) == scores
    with pytest.raises(TpgnError, match=r"began with `glove=0.txt`, and .*1.txt has other"):
        train(data, run, once, other)
    with pytest.raises(TpgnError, match=r"began with `init_from=.*parent`"):
        train(data, run, once, init_from=trained("tpgn"))
    with pytest.raises(TpgnError, match="began with no `init_from`"):
        train(data, parent, once, init_from=run)
    with pytest.raises(TpgnError, match="the features differ"):
        train(tiny.dataset(tmp_path / "data", seed=1), run, once)
    shutil.rmtree(parent)
    assert train(data, run, once, init_from=parent) == scores


@pytest.mark.parametrize("architecture", ["tpgn", "cnn_lstm", "rrnn"])
def test_init_from_grows_the_vocabulary_and_keeps_the_old_words(architecture, trained, tmp_path):
    parent = storage.load(trained(architecture))
    wider = tiny.dataset(tmp_path, ["dog", "cat", "fox"])
    model, _ = first_model(parent.spec.config, wider, 0, None, parent)
    assert model.spec.vocabulary.words == (*parent.spec.vocabulary.words, "fox")
    grown = weights.values(model)
    for name, old in weights.values(parent).items():
        assert_array_equal(grown[name][tuple(map(slice, old.shape))], old)


def test_init_from_takes_new_words_from_the_same_glove_and_refuses_another(data, tmp_path):
    words, config = [*data.vocabulary.words, "fox"], tiny.spec(context_width=0).config
    same, other = (write_glove(tmp_path / f"{seed}.txt", words, seed=seed) for seed in (0, 1))
    parent, _ = first_model(config, data, 0, same, None)
    wider = tiny.dataset(tmp_path / "wider", ["dog", "cat", "fox"])
    table = first_model(config, wider, 0, same, parent)[0].decoder.embeddings.numpy()
    in_file = np.loadtxt(same, usecols=range(1, 7))
    assert_allclose(table[-1] - table[4], in_file[-1] - in_file[0], atol=1e-5)
    with pytest.raises(TpgnError, match=r"other word vectors \(0\.txt\)"):
        first_model(config, wider, 0, other, parent)
    with pytest.raises(TpgnError, match="Raise `d` to 4"):
        first_model(config, data, 0, write_glove(tmp_path / "wide.txt", words, width=10), None)


@pytest.mark.parametrize(
    ("settings", "widths"),
    [
        ({"context_width": 4}, (10, 4)),
        ({"context_width": 0}, (6, 0)),
        ({"context_width": 150}, (14, 8)),
        ({"deembedding": "tied"}, (6, 0)),
    ],
)
def test_contexts_follow_glove_as_far_as_the_filler_has_room(settings, widths, data, tmp_path):
    glove = write_glove(tmp_path / "glove.txt", data.vocabulary.words)
    model, _ = first_model(tiny.spec(d=5, **settings).config, data, 0, glove, None)
    assert (model.spec.word_vectors.width, model.spec.word_vectors.context_width) == widths


def test_a_new_word_takes_the_contexts_of_its_nearest_known_word(data, tmp_path):
    glove, config = (
        write_glove(tmp_path / "glove.txt", data.vocabulary.words),
        tiny.spec(d=5).config,
    )
    [dog] = [line for line in glove.read_text().splitlines() if line.startswith("dog ")]
    glove.write_text(f"{glove.read_text()}\n{dog.replace('dog', 'fox')}")
    parent, _ = first_model(config, data, 0, glove, None)
    wider = tiny.dataset(tmp_path / "wider", ["dog", "cat", "fox"])
    model, _ = first_model(config, wider, 0, glove, parent)
    table = model.decoder.embeddings.numpy()
    fox, dog, runs = table[model.spec.vocabulary.encode(["fox", "dog", "runs"])]
    assert_allclose(fox[6:], dog[6:], atol=1e-5)
    assert np.linalg.norm(fox - dog) < 0.1 * np.linalg.norm(runs - dog)


def test_a_model_stored_without_a_context_width_has_none():
    stored = tiny.spec().to_json()
    del stored["config"]["context_width"], stored["word_vectors"]["context_width"]
    spec = ModelSpec.from_json(stored)
    assert spec.config.context_width == spec.word_vectors.context_width == 0


def test_init_from_names_what_does_not_fit(data, trained, tmp_path):
    other_backbone = tiny.dataset(tmp_path / "other", backbone=BackboneSpec("siglip"))
    for dataset, settings, cause in [
        (data, {"d": 4}, "`d=5`"),
        (data, {"architecture": "rnn"}, "cannot start"),
        (other_backbone, {}, "from siglip"),
    ]:
        with pytest.raises(TpgnError, match=cause):
            train(dataset, tmp_path / "run", settings, init_from=trained("tpgn"))


def test_tree_models_ask_for_trees(data, tmp_path):
    bare = tiny.dataset(tmp_path / "data")
    for photo in bare.photos:
        photo.trees = [None] * 3
    bare.save()
    with pytest.raises(TpgnError, match="`trees`"):
        train(bare, tmp_path / "run", {"architecture": "rrnn"})


def test_self_critical_training_raises_the_cider_of_a_half_trained_model(data, tmp_path):
    settings = tiny.small(
        "cnn_lstm", average=0.5, learning_rate=7e-4, decay=1.0, patience=0, max_length=8
    )
    before = train(data, tmp_path / "likelihood", settings | {"epochs": 2})
    settings |= {"objective": "self_critical", "epochs": 6}
    after = train(data, tmp_path / "critical", settings, init_from=tmp_path / "likelihood")
    assert after["cider"] > before["cider"] + 0.5
    with pytest.raises(TpgnError, match="`init_from`"):
        train(data, tmp_path / "fresh", {"objective": "self_critical"})


def test_a_regression_starts_each_photo_nearest_to_the_z_of_its_own_captions(data, tmp_path):
    train(data, tmp_path / "pre", tiny.small("autoencoder", epochs=1))
    settings = tiny.small(image_start="regression", epochs=1, learning_rate=0.0)
    train(data, tmp_path / "run", settings, init_from=tmp_path / "pre")
    autoencoder, model = storage.load(tmp_path / "pre"), storage.load(tmp_path / "run")
    photos = data.split("train")[:9]  # One of each kind.
    examples = model.examples(data.features, photos)
    z = autoencoder.encode(examples.words.padded(np.arange(27))).numpy().reshape(9, 3, -1).mean(1)
    start = model.first_sentence(data.features_of(photos)).numpy()
    assert list(np.linalg.norm(start[:, None] - z, axis=2).argmin(axis=1)) == list(range(9))
    with pytest.raises(TpgnError, match="tpgn pretrain"):
        train(data, tmp_path / "fresh", settings)
