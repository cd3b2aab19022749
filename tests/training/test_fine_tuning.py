import json

import numpy as np
import pytest

import tpgn_tf
from tests import tiny
from tpgn_tf import TpgnError
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.models import storage, weights
from tpgn_tf.training.replay import ReplayBuffer
from tpgn_tf.training.run import Run

FINE_TUNE = {"validate_start": True, "new_word_count": 2, "rehearsal": 1.0, "batch_size": 16}


@pytest.fixture(scope="module")
def renamed(tmp_path_factory, data):
    """The same world, in which a cat is a "katze". The prepared vocabulary lacks that word."""
    made = tiny.dataset(tmp_path_factory.mktemp("renamed"), ["dog", "katze", "bird"], seed=1)
    Dataset(made.folder, made.backbone, data.vocabulary, made.photos).save()
    return Dataset.open(made.folder)


@pytest.mark.parametrize("architecture", ["tpgn", "cnn_lstm"])
def test_a_new_word_is_said_of_its_kind_alone(renamed, trained, tmp_path, capsys, architecture):
    parent = trained(architecture)
    best = tpgn_tf.train(renamed.folder, tmp_path, init_from=parent, epochs=2, **FINE_TUNE)
    start = json.loads((tmp_path / "history.json").read_text())["start"]
    assert "New words (1): katze" in (said := capsys.readouterr().err) and "epoch 0" in said
    assert best["cider"] > start["cider"]
    photos = renamed.split("test")
    captions = tpgn_tf.load(tmp_path).caption_features(renamed.features_of(photos))
    assert ["katze" in c[0].words for c in captions] == ["katze" in p.tokens[0] for p in photos]


def test_replay_does_not_teach_the_old_word_for_a_new_one(renamed, trained, tmp_path):
    parent = trained("tpgn")
    tpgn_tf.train(renamed.folder, tmp_path, init_from=parent, epochs=1, **FINE_TUNE)
    whole, kept = ReplayBuffer.of(storage.load(parent), renamed), ReplayBuffer.read(tmp_path)
    cats, dogs = ([sum(x in t for t in b.tokens) for b in (whole, kept)] for x in ("cat", "dog"))
    assert cats[1] < cats[0] / 2 and dogs[1] == dogs[0] > 0


def test_a_run_that_only_does_harm_ends_with_its_start(data, trained, tmp_path):
    parent, ruin = trained("tpgn"), {"learning_rate": 3.0, "average": 0.0, "epochs": 2}
    best = tpgn_tf.train(data.folder, tmp_path, init_from=parent, **FINE_TUNE | ruin)
    old, new = (weights.values(storage.load(run)) for run in (parent, tmp_path))
    assert best["epoch"] == 0 and all(np.array_equal(old[name], new[name]) for name in old)


def test_replay_keeps_what_the_new_photos_lack(data, trained, tmp_path):
    dogs = tiny.dataset(tmp_path / "dogs", seed=1)
    dogs.photos = [photo for photo in dogs.photos if "dog" in photo.tokens[0]]
    dogs.save()
    photos = [photo for photo in data.photos if "dog" not in photo.tokens[0]]

    def remembered(rehearsal):
        settings = {"rehearsal": rehearsal, "epochs": 12, "patience": 0, "learning_rate": 0.004}
        run = tmp_path / str(rehearsal)
        tpgn_tf.train(dogs.folder, run, init_from=trained("cnn_lstm"), batch_size=8, **settings)
        captions = Decoder(Run.read(run).model).best(data.features_of(photos))
        return np.mean(
            [p.tokens[0].split()[2] in c.words for p, c in zip(photos, captions, strict=True)]
        )

    assert remembered(0.0) < 0.5 and remembered(1.0) > 0.8


def test_a_resumed_run_replays_the_same(renamed, trained, tmp_path):
    settings = FINE_TUNE | {"init_from": trained("tpgn")}
    tpgn_tf.train(renamed.folder, tmp_path / "whole", epochs=2, **settings)
    tpgn_tf.train(renamed.folder, tmp_path / "broken", epochs=1, **settings)
    tpgn_tf.train(renamed.folder, tmp_path / "broken", epochs=2)
    whole, broken = (tiny.arrays(Run.read(tmp_path / run)) for run in ("whole", "broken"))
    assert all(np.array_equal(whole[name], broken[name]) for name in whole)


def test_fine_tuning_needs_a_model(data, tmp_path):
    with pytest.raises(TpgnError, match="init_from=coco_tpgn_siglip"):
        tpgn_tf.train(data.folder, tmp_path, **FINE_TUNE)
