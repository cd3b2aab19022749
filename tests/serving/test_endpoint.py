"""`tpgn serve`: TF Serving's REST contract, batching, versions, and a graceful stop."""

import base64
import concurrent.futures
import contextlib
import http.client
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import requests

import tpgn_tf
from tests import photo_model
from tests.serving.test_export import PHOTOS
from tpgn_tf.serving import batcher, endpoint, export_cache
from tpgn_tf.serving.client import Client
from tpgn_tf.serving.contract import NOT_FINITE, ServingError
from tpgn_tf.serving.servable import SavedModelServable
from tpgn_tf.serving.versions import Versions

ROWS = [{"b64": base64.b64encode(photo).decode()} for photo in [*PHOTOS[:2], b"no photo"]]
MODEL = "/v1/models/tiny"


@pytest.fixture(scope="module")
def client(served):
    return endpoint.create_app("tiny", served("tpgn")).test_client()


@pytest.mark.parametrize("signature", ["serving_default", "explain"])
def test_every_form_of_request_gets_what_a_session_gives(client, exported, signature):
    want = exported("tpgn")[1]([*PHOTOS[:2], b"no photo"], signature)
    named = [{"image_bytes": row} for row in ROWS]
    for body in [
        {"instances": ROWS},
        {"instances": named},
        {"inputs": ROWS},
        {"inputs": {"image_bytes": ROWS}},
    ]:
        got = client.post(
            f"{MODEL}/versions/1:predict", json=body | {"signature_name": signature}
        ).json
        rows = got.get("predictions")
        columns = (
            {name: [row[name] for row in rows] for name in rows[0]} if rows else got["outputs"]
        )
        assert bool(rows) == ("instances" in body) and set(columns) == set(want)
        assert (columns["caption"], columns["error"]) == (want["caption"], want["error"])
        assert columns["log_prob"] == pytest.approx(want["log_prob"], abs=1e-4)


def test_describe_gives_the_beam_and_each_words_chance(client, exported):
    model = tpgn_tf.load(exported("tpgn")[0])
    body = {"signature_name": "describe", "instances": ROWS[:1]}
    [row] = client.post(f"{MODEL}:predict", json=body).json["predictions"]
    best = model.n_best(PHOTOS[0], 3)
    chances = np.exp(model.score(PHOTOS[0], best[:1])[0].word_log_probs)[: len(best[0].words)]
    assert row["captions"] == [caption.text for caption in best]
    assert row["word_probabilities"][: len(chances)] == pytest.approx(chances, abs=1e-3)


def test_status_and_metadata(client):
    [status] = client.get(MODEL).json["model_version_status"]
    assert (status["version"], status["state"], status["status"]["error_code"]) == (
        "1",
        "AVAILABLE",
        "OK",
    )
    reply = client.get(f"{MODEL}/versions/1/metadata").json
    assert reply["model_spec"] == {"name": "tiny", "signature_name": "", "version": "1"}
    default = reply["metadata"]["signature_def"]["signature_def"]["serving_default"]
    assert default["inputs"]["image_bytes"]["dtype"] == "DT_STRING"
    assert default["outputs"]["caption"]["tensor_shape"]["dim"] == [{"size": "-1", "name": ""}]


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("/v1/models/other", None, 404, "Could not find any versions of model other"),
        (f"{MODEL}/versions/2", None, 404, "Could not find version 2 of model tiny"),
        ("/v1/models/other:predict", {}, 404, "Servable not found for request: Latest(other)"),
        (f"{MODEL}/versions/2:predict", {}, 404, "Specific(tiny, 2)"),
        (f"{MODEL}/labels/new-one:predict", {}, 400, "Unrecognized servable version label"),
        (f"{MODEL}/versions/{2**64 - 1}:regress", {}, 400, "Failed to convert version"),
        (f"{MODEL}:predict", {"instances": ["a"] * 17}, 400, "maximum input batch size 16"),
        ("/V1/Models/tiny/VERSIONS/1:Predict", {}, 400, "Missing 'inputs' or 'instances' key"),
        (f"{MODEL}:predict", None, 400, "Malformed request: GET"),
        ("/v1/foo", None, 400, "Malformed request"),
        ("/v1/models", {}, 400, "Malformed request: POST"),
        ("/v1/models/debug/tiny", None, 400, "Malformed request"),
        (f"{MODEL}/metadata", {}, 400, "Malformed request"),
        (f"{MODEL}/version/1:regress", {}, 400, "Malformed request"),
        (f"{MODEL}/versions/HELLO:regress", {}, 400, "Malformed request"),
        (f"{MODEL}/versions/1/labels/new:regress", {}, 400, "Malformed request"),
    ],
)
def test_errors_are_tf_servings(client, path, body, status, message):
    reply = client.get(path) if body is None else client.post(path, json=body)
    assert reply.status_code == status and message in reply.json["error"]


def test_infinite_features_fail_their_own_row(client):
    body = {"signature_name": "from_features", "inputs": [[float("inf")] * 12, [0] * 12]}
    outputs = client.post(f"{MODEL}:predict", json=body).json["outputs"]
    assert outputs["error"] == [NOT_FINITE, ""] and outputs["caption"][1]


def test_requests_share_batches_one_that_raises_harms_no_other_and_a_full_queue_refuses():
    sizes, gate, batch = [], threading.Event(), batcher.Batcher()

    def run(signature, rows):
        sizes.append(len(rows))
        gate.wait(60)
        return {"inverse": np.array([1 / row for row in rows])}

    with concurrent.futures.ThreadPoolExecutor(65) as threads:
        first = threads.submit(batch, run, "", [1])
        while not sizes:
            time.sleep(0.01)
        results = [threads.submit(batch, run, "", [number]) for number in range(64)]
        while batch._queued() < 64:
            time.sleep(0.01)
        with pytest.raises(ServingError, match=r"queue .* is full"):
            batch(run, "", [1])
        gate.set()
    assert sizes.count(16) == 4 and results[0].exception().status == 500
    assert [r.result()["inverse"][0] for r in [first, *results[1:]]] == [1, *1 / np.arange(1, 64)]


def test_it_follows_the_newest_whole_version_and_rolls_back(
    exported, tmp_path, capsys, monkeypatch
):
    warmed = []
    monkeypatch.setattr(
        SavedModelServable, "run", lambda _, signature, rows: warmed.append(signature)
    )
    shutil.copytree(exported("cnn_lstm")[1].version, tmp_path / "1")
    versions = Versions(tmp_path, SavedModelServable)
    first = versions.current
    assert sorted(warmed) == sorted(first.inputs) and len(warmed) > 2
    (tmp_path / "2").mkdir()
    (tmp_path / "2" / "saved_model.pb").write_text("half of it")
    versions.refresh()
    assert versions.current.version == 1 and "still serving version 1" in capsys.readouterr().err
    shutil.copytree(exported("rrnn")[1].version, tmp_path / "2", dirs_exist_ok=True)
    versions.refresh()
    assert versions.current.version == 2 and versions.current.digest != first.digest
    shutil.rmtree(tmp_path / "2")
    versions.refresh()
    assert versions.current.version == 1 and versions.current.digest == first.digest


def test_an_export_is_cached_until_its_model_or_its_inputs_change(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    model, written = tmp_path / "model.npz", []

    def write(folder):
        written.append(folder)
        (folder / "1").mkdir(parents=True)

    for weights, words in ["aa", "aa", "ba", "bb", "ca", "da", "da"]:
        model.write_text(weights)
        with export_cache.cached(write, [str(tmp_path)], [words]) as version:
            assert version.is_dir()
    assert len(written) == 5 and sum(folder.exists() for folder in written) == 4


@pytest.fixture
def serve(tmp_path):
    """Starts the command, and gives its address as soon as it listens."""
    with contextlib.ExitStack() as stack:

        def start(*flags):
            command = [sys.executable, "-m", "tpgn_tf.experiments.dispatcher", "serve", "--port=0"]
            environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            process = subprocess.Popen([*command, *flags], env=environment, **pipes)
            stack.enter_context(process)
            stack.callback(process.kill)
            said = next(line for line in process.stderr if "503" in line)
            return process, re.search(r"http://\S+", said)[0]

        yield start


def test_the_command_answers_503_then_serves_and_finishes_its_requests_on_sigterm(serve, tmp_path):
    folder = photo_model.save(tmp_path / "tiny", "rnn")
    (tmp_path / "my_cell.py").touch()
    process, url = serve(f"--model={folder}", f"--import={tmp_path / 'my_cell.py'}")
    early = [requests.get(url + path, timeout=60) for path in (MODEL, "/", "/static/page.css")]
    assert [reply.status_code for reply in early] == [503, 503, 200]
    assert "loading" in early[0].json()["error"] and "loading" in early[1].text
    assert Client(url, timeout=600, retries=0).address == url + MODEL  # It waits.
    assert not (tmp_path / "cache/tpgn_tf/exports").exists()  # The module may change.

    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)
    connection.request("POST", f"{MODEL}:predict", headers={"Content-Length": str(2**27 + 1)})
    assert connection.getresponse().status == 413
    connection.close()
    assert requests.get(url, headers={"Host": "other.example"}, timeout=60).status_code == 403

    body = json.dumps({"instances": ROWS}).encode()
    connection.request("POST", f"{MODEL}:predict", body[:99], {"Content-Length": str(len(body))})
    assert requests.get(url + MODEL, timeout=60).ok
    process.terminate()
    time.sleep(0.5)
    connection.send(body[99:])
    rows = json.load(connection.getresponse())["predictions"]
    assert rows[0]["caption"] == tpgn_tf.load(folder).caption(PHOTOS[0]).text
    assert process.wait(60) == 0
