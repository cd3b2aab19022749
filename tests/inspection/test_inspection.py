import csv
import dataclasses
import io
import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.projector.projector_plugin import ProjectorPlugin
from werkzeug.test import Client

from tests import equations, tiny
from tests.naming import tiny_nouns
from tpgn_tf import Caption, TpgnError
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.evaluation import given_captions
from tpgn_tf.inspection import clusters, probes, study, vectors
from tpgn_tf.inspection.projector import log_roles
from tpgn_tf.inspection.vectors import Words
from tpgn_tf.inspection.writing import Writing
from tpgn_tf.models import storage
from tpgn_tf.text.tagger import TAGS
from tpgn_tf.text.vocabulary import END, Vocabulary


def projector(logdir, plugin=None):
    """What TensorBoard's own plugin serves from a folder: each tensor, with its metadata."""
    routes = (plugin or ProjectorPlugin(TBContext(logdir=str(logdir)))).get_plugin_apps()

    def get(route, **query):
        return Client(routes[route]).get(query_string={"run": ".", **query})

    served = {}
    for entry in sorted(get("/info").json["embeddings"], key=lambda entry: entry["tensorName"]):
        name = entry["tensorName"]
        tensor = np.frombuffer(get("/tensor", name=name).data, np.float32)
        table = io.StringIO(get("/metadata", name=name).text)
        rows = list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))
        served[name.split()[1]] = tensor.reshape(entry["tensorShape"]), rows
    return served


def test_each_u_belongs_to_the_word_it_produced_when_beams_were_reordered():
    model, features = tiny.model(), tiny.features(8)
    beam, greedy = (
        Decoder(model).best(features, DecodingOptions(beam_size=size, max_length=6))
        for size in (5, 1)
    )
    assert any(a.words[:4] != b.words[:4] for a, b in zip(beam, greedy, strict=True))
    words = Words.of([caption.words for caption in beam], range(8))
    unbinding, filler = vectors.unbound(model, features, words)
    for row, caption in enumerate(beam):
        ids = [*model.spec.vocabulary.encode(caption.words), END][:6]
        want, log_probs = equations.tpgn(model, features[row], ids)
        assert log_probs[range(len(ids)), ids].sum() == pytest.approx(caption.log_prob, abs=1e-4)
        own = words.sentence == row
        assert_allclose(unbinding[own], want[: own.sum()], atol=1e-5)
        got = tf.nn.log_softmax(model.readout(filler[own]))
        assert_allclose(got, log_probs[: own.sum()], atol=1e-4)


def test_words_know_their_place_and_part_of_speech():
    words = Words.of([["a", "black", "dog", "is", "in", "water"], ["two", "men"]], [4, 2])
    assert " ".join(TAGS[part] for part in words.tag) == "DET ADJ NOUN VERB ADP NOUN NUM NOUN"
    assert list(words.position[5:]) == [6, 1, 2] and list(words.photo[5:]) == [4, 2, 2]
    assert list(words.previous_word[5:]) == ["in", "", "two"]


def test_probes_find_a_planted_signal_and_none_in_noise_or_in_memorised_photos():
    random = np.random.default_rng(0)
    words = Words.of(
        random.choice(["the", "dog", "is"], (200, 1)).repeat(5, 1).tolist(), range(200)
    )
    sources = {
        "signal": np.eye(40)[words.tag] + 0.05 * random.standard_normal((1000, 40)),
        "noise": random.standard_normal((1000, 40)),
        "photo": random.standard_normal((200, 40))[words.photo],
    }
    scores = probes.study(words, {k: v.astype(np.float32) for k, v in sources.items()}, seed=0)
    assert scores["signal"]["linear"]["value"] == scores["signal"]["k=10"]["value"] == 1
    assert 0.55 < scores["signal"]["k=2"]["value"] < 0.8
    assert scores["Previous word alone"]["linear"]["value"] > 0.8
    for blind in ("noise", "photo", "Position alone"):
        assert all(score["value"] < 0.48 for score in scores[blind].values())


def test_the_interval_of_a_cluster_probe_spans_the_clusterings():
    """The parts lie on a ring, and every way of cutting it in two is as good for k-means."""
    words = Words.of([["the", "dog", "is", "in"] * 6] * 60, range(60))
    angles = np.arange(len(words)) % 24 / 24 * 2 * np.pi
    parts = np.repeat([0, 1, 2], [12, 6, 6])[np.arange(len(words)) % 24]
    words, ring = dataclasses.replace(words, tag=parts), np.c_[np.cos(angles), np.sin(angles)]
    first, second = (probes.study(words, {"u": ring}, seed)["u"]["k=2"] for seed in (0, 1))
    assert first["margin"] > 0.05  # The photos are all alike, so none of it is theirs.
    assert abs(first["value"] - second["value"]) < first["margin"]


def test_k_means_numbers_its_clusters_from_the_largest_and_copes_with_few_points():
    points = np.repeat(np.float32([[0, 0], [9, 9], [0, 9]]), [2, 5, 3], axis=0)
    for k in (3, 10):
        assert list(clusters.k_means(points, k, seed=0)) == [2] * 2 + [0] * 5 + [1] * 3


def test_the_log_folder_works_after_a_move_and_words_stay_text(data, trained, tpgn, tmp_path):
    model = storage.load(trained("tpgn"))
    odd = ["<b>$_^$x" if word == "a" else word for word in model.spec.vocabulary.words]
    model.spec = tiny.spec(
        config=model.spec.config, word_vectors=model.spec.word_vectors, vocabulary=Vocabulary(odd)
    )
    storage.save(model, tmp_path / "odd")
    flags = [f"--model={tmp_path / 'odd'}", f"--baseline={trained('cnn_lstm')}", "--json"]
    result = tpgn("inspect", *flags, f"--data_dir={data.folder}", f"--logdir={tmp_path / 'logs'}")
    human = json.loads(result.stdout)["Human captions"]
    assert {"Untrained TPGN u", "cnn_lstm hidden state", "Position alone"} <= set(human)
    assert human["TPGN u"]["linear"]["value"] > human["Always the commonest"]["linear"]["value"]

    stored = json.loads((tmp_path / "logs" / "probes.json").read_text())
    assert (stored["model"], stored["split"]) == ("odd", "val") and stored["Interventions"]

    moved = shutil.move(tmp_path / "logs", tmp_path / "elsewhere")
    served = projector(moved)
    assert list(served) == ["val/unbinding", "val/filler"]
    tensor, rows = served["val/unbinding"]
    assert list(rows[0]) == ["word", "position", "part_of_speech", "cluster", "caption"]
    assert len(rows) == len(tensor) and rows[1]["caption"].startswith("<b>$_^$x red dog")
    want, _ = equations.tpgn(model, data.features_of(data.split("val"))[0], [4, 4])
    assert_allclose(tensor[1], want[1], atol=1e-3)

    page = (moved / "roles.html").read_text()
    assert "&lt;b&gt;" in page and "<b>" not in page
    assert page.count('src="') == page.count('src="data:') == 6
    assert b"roles/map_k10" in next(moved.glob("events.out.*")).read_bytes()


def test_training_logs_the_same_words_after_each_epoch(data, tmp_path):
    for epoch, seed in [(1, 0), (2, 1), (2, 1)]:
        log_roles(data, tmp_path, tiny.model(seed=seed), epoch)
    served = projector(tmp_path)
    assert list(served) == [
        f"epoch_00{n}/{name}" for n in (2, 1) for name in ("unbinding", "filler")
    ]
    (first, rows), (second, again) = served["epoch_001/unbinding"], served["epoch_002/unbinding"]
    assert [row["word"] for row in rows] == [row["word"] for row in again]
    assert np.abs(first - second).max() > 0.1


def test_a_running_projector_follows_a_folder_that_is_made_again(data, tmp_path):
    log_roles(data, run := tmp_path / "run", tiny.model(seed=0), 1)
    plugin = ProjectorPlugin(TBContext(logdir=str(run)))
    before = projector(run, plugin)["epoch_001/unbinding"][0]
    shutil.rmtree(run)
    log_roles(data, run, tiny.model(seed=1), 1)
    after = projector(run, plugin)["epoch_001/unbinding"][0]
    assert_allclose(after, projector(run)["epoch_001/unbinding"][0])
    assert np.abs(after - before).max() > 0.1


@pytest.mark.parametrize("file", ["roles.html", "probes.json", "map_k2.png"])
def test_a_file_in_the_log_folder_is_not_replaced_unasked(file, data, tmp_path):
    (tmp_path / file).write_text("mine")
    with pytest.raises(TpgnError, match=f"has a {file}"):
        study.inspect("flickr8k_tpgn", None, data, "val", tmp_path, 0)
    assert (tmp_path / file).read_text() == "mine"


def test_another_architecture_is_refused(data, trained, tmp_path):
    with pytest.raises(TpgnError, match="no unbinding vectors"):
        study.inspect(trained("cnn_lstm"), None, data, "val", tmp_path, 0)
    with pytest.raises(TpgnError, match="no unbinding vectors"):
        study.intervene(trained("rnn"), data, "val", 0)


def test_an_open_noun_is_shown_with_the_probability_of_its_stand_in():
    model, [features] = tiny.model("cnn_lstm"), tiny.features(1)
    decoder, caption = tiny_nouns.decoder(model), Caption("a otter runs", 0, ("a", "otter", "runs"))
    [score] = given_captions.scores(model, features, [caption], decoder=decoder)
    steps = Writing(model, decoder).steps(features, caption)
    assert [step["word"] for step in steps] == list(caption.words) and not score.unknown
    assert_allclose(
        [step["probability"] for step in steps], np.exp(score.word_log_probs), rtol=1e-4
    )
