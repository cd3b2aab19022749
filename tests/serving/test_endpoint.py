"""`tpgn serve`: TF Serving's REST contract, batching, versions, and a graceful stop."""

import base64
import concurrent.futures
import http.client
import json
import shutil
import threading
import time

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest

import tpgn_tf
from tests import photo_model
from tests.serving.test_export import PHOTOS
from tpgn_tf.serving import batcher, endpoint
from tpgn_tf.serving.contract import ServingError
from tpgn_tf.serving.servable import Versions

ROWS = [{"b64": base64.b64encode(photo).decode()} for photo in [*PHOTOS[:2], b"no photo"]]
MODEL = "/v1/models/tiny"


@pytest.fixture(scope="module")
def client(exported):
    return endpoint.create_app(
        "tiny", Versions(exported("tpgn")[1].version.parent, False)
    ).test_client()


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
        (f"{MODEL}:predict", None, 400, "Malformed request: GET"),
        (f"{MODEL}:predict", {}, 400, "Missing 'inputs' or 'instances' key"),
        (f"{MODEL}:predict", {"instances": []}, 400, "No values in 'instances' array"),
        (f"{MODEL}:predict", {"instances": [7]}, 400, "not of expected type: string"),
        (f"{MODEL}:predict", {"instances": [{"b64": "?"}]}, 400, "Unable to base64 decode"),
        (f"{MODEL}:predict", {"instances": ["a"] * 17}, 400, "maximum input batch size 16"),
        (f"{MODEL}:predict", {"signature_name": "x"}, 400, "not found in signature def"),
        (f"{MODEL}:predict", {"signature_name": "from_features", "inputs": [[1]]}, 400, "size: 12"),
    ],
)
def test_errors_are_tf_servings(client, path, body, status, message):
    reply = client.get(path) if body is None else client.post(path, json=body)
    assert reply.status_code == status and message in reply.json["error"]


def test_no_body_breaks_the_server(client):
    leaves = st.none() | st.integers() | st.floats() | st.text(max_size=8)
    keys = st.sampled_from(["b64", "image_bytes", "features"])
    values = st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(keys, inner))

    @hypothesis.given(
        st.sampled_from(["instances", "inputs"]), values, st.sampled_from(["", "from_features"])
    )
    @hypothesis.example("inputs", [[10**400, float("nan")] * 6], "from_features")
    def send(key, value, signature):
        body = json.dumps({key: value, "signature_name": signature})
        assert client.post(f"{MODEL}:predict", data=body).status_code in (200, 400)

    send()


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


def test_it_follows_the_newest_whole_version_and_rolls_back(exported, tmp_path, capsys):
    shutil.copytree(exported("tpgn")[1].version, tmp_path / "1")
    versions = Versions(tmp_path, False)
    (tmp_path / "2").mkdir()
    (tmp_path / "2" / "saved_model.pb").write_text("half of it")
    versions.refresh()
    assert versions.current.version == 1 and "still serving version 1" in capsys.readouterr().err
    shutil.copytree(exported("rrnn")[1].version, tmp_path / "2", dirs_exist_ok=True)
    versions.refresh()
    assert "tree" in versions.current.run("serving_default", PHOTOS[:1])
    shutil.rmtree(tmp_path / "2")
    versions.refresh()
    assert versions.current.version == 1


def test_the_command_serves_a_run_and_finishes_its_requests_on_sigterm(start, tmp_path):
    folder = photo_model.save(tmp_path / "tiny")
    server = start("serve", f"--model={folder}", env={"XDG_CACHE_HOME": str(tmp_path)})
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=60)
    connection.request("POST", f"{MODEL}:predict", headers={"Content-Length": str(2**27 + 1)})
    assert connection.getresponse().status == 413
    connection.close()

    body = json.dumps({"instances": ROWS}).encode()
    connection.request("POST", f"{MODEL}:predict", body[:99], {"Content-Length": str(len(body))})
    assert server.get(MODEL).ok
    server.process.terminate()
    time.sleep(0.5)
    connection.send(body[99:])
    rows = json.load(connection.getresponse())["predictions"]
    assert rows[0]["caption"] == tpgn_tf.load(folder).caption(PHOTOS[0]).text
    assert server.process.wait(60) == 0
