"""What users stored with each release opens whole, and the bundled models say what they said."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import requests

from tests.release import probes
from tpgn_tf.captcha.pool.pool import Pool
from tpgn_tf.data.dataset import Dataset

HERE = Path(__file__).parent
EXPECTED = {
    path.parent.name: json.loads(path.read_text())
    for path in sorted(HERE.glob("version_*/expected.json"))
}
BUNDLED = {path.stem: json.loads(path.read_text()) for path in sorted(HERE.glob("bundled/*.json"))}

every_version = pytest.mark.parametrize("version", EXPECTED)


def every_run(key):
    pairs = [(version, run) for version, expected in EXPECTED.items() for run in expected[key]]
    return pytest.mark.parametrize(("version", "run"), pairs)


@pytest.fixture
def stored(version, tmp_path):
    shutil.unpack_archive(HERE / version / "stored.zip", tmp_path)
    return tmp_path


def assert_same_captions(found, expected):
    assert [row[:2] for row in found] == [row[:2] for row in expected]
    assert [row[2] for row in found] == pytest.approx([row[2] for row in expected], abs=1e-4)


def assert_same_fields(objects, rows):
    assert len(objects) == len(rows)
    for found, row in zip(objects, rows, strict=True):
        assert {name: getattr(found, name) for name in row} == row


@pytest.mark.parametrize("name", [name for name in BUNDLED if name != "coco_autoencoder"])
def test_a_bundled_captioner_gives_the_same_captions_and_log_probabilities(name):
    assert_same_captions(probes.captions(name, probes.bundled_features(name)), BUNDLED[name])


def test_the_bundled_autoencoder_gives_the_same_vectors_and_sentences():
    found, expected = probes.autoencoded(), BUNDLED["coco_autoencoder"]
    assert found["sentences"] == expected["sentences"]
    assert found["z"] == pytest.approx(expected["z"], abs=1e-4)


@every_version
def test_prepared_data_keeps_its_photos_text_and_features(version, stored):
    written = json.loads((stored / "data" / "dataset.json").read_text())
    dataset, given = Dataset.open(stored / "data"), np.load(stored / "features.npz")
    assert_same_fields(dataset.photos, written["photos"])
    assert list(dataset.text) == written.get("text", [])
    assert list(dataset.vocabulary.words) == written["words"]
    features = [given[photo.name] for photo in dataset.photos]
    np.testing.assert_array_equal(dataset.features_of(dataset.photos), features)


@every_run("captions")
def test_a_stored_run_gives_the_same_captions(version, run, stored):
    found = probes.captions(stored / run, probes.stored_features(stored))
    assert_same_captions(found, EXPECTED[version]["captions"][run])


@every_version
def test_a_stored_language_model_gives_the_stored_trees_the_same_perplexity(version, stored):
    expected = EXPECTED[version]["blind_perplexity"]
    assert probes.blind_perplexity(stored) == pytest.approx(expected, rel=1e-4)


@every_run("resumed")
def test_a_run_killed_within_an_epoch_resumes_to_the_same_scores(version, run, stored):
    expected = EXPECTED[version]["resumed"][run]
    epochs = probes.resumed(stored, run, expected["data"])
    for found, scores in zip(epochs, expected["epochs"], strict=True):
        # With replay, a stored training loss is of an estimated number of words.
        tolerance = {"train_loss": 1e-2} if run == "fine_tuned" else {}
        for key, score in scores.items():
            assert found[key] == pytest.approx(score, rel=tolerance.get(key, 2e-3)), key


@every_version
def test_a_stored_pool_keeps_its_photos_and_its_visitors_words(version, stored):
    written = json.loads((stored / "pool" / "pool.json").read_text())
    pool = Pool.open(stored / "pool")
    assert_same_fields(pool.photos, written["photos"])
    assert_same_fields(pool.waiting, written.get("waiting", []))
    assert (pool.top_share, pool.gamma1) == (written["top_share"], written["gamma1"])
    table = probes.output("captcha_renewal", f"--pool_dir={pool.folder}").splitlines()
    assert table[1:] == EXPECTED[version]["captcha"]["renewal"]


@every_version
def test_a_stored_challenge_can_be_finished_and_a_stored_token_spent_once(version, stored):
    old = EXPECTED[version]["captcha"]
    with probes.captcha_server(stored / "pool") as url:

        def verify(token):
            fields = {"secret": probes.SECRET, "response": token}
            return requests.post(f"{url}/siteverify", data=fields, timeout=60).json()

        assert verify(old["passed"]["token"])["success"]
        assert verify(old["passed"]["token"])["error-codes"] == ["timeout-or-duplicate"]
        passed = probes.finish(url, stored / "pool", old["issued"]["id"], old["next"]["image_url"])
        assert verify(passed["token"])["success"]
