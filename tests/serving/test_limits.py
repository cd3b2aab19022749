"""The limits of `tpgn serve` on memory, and whom it answers."""

import concurrent.futures
import gzip
import http.client
import json
import subprocess
import sys
import threading
import time
import tracemalloc
import types

import numpy as np
import pytest

from tpgn_tf.serving import endpoint, predict_json, request_body
from tpgn_tf.serving.contract import ServingError

PREDICT = "/v1/models/m:predict"
INPUTS = {"serving_default": {"image_bytes": None}}


def measuring_app(run=None, **options):
    """Its model answers with the length of each row."""

    def lengths(signature, rows):
        return {"length": np.array([len(row["image_bytes"]) for row in rows], np.float32)}

    servable = types.SimpleNamespace(version=1, digest="", inputs=INPUTS, run=run or lengths)
    return endpoint.create_app("m", types.SimpleNamespace(current=servable), **options)


def body_of(size):
    return b'{"instances": ["%s"]}' % (b"a" * (size - 19))


@pytest.mark.parametrize(
    ("options", "host", "origin", "status"),
    [
        ({}, "localhost:8501", None, 200),
        ({}, "[::1]:8501", "http://[::1]:8501", 200),
        ({}, "127.0.0.1:8501", "http://127.0.0.1:8501", 200),
        ({}, "other.example:8501", None, 403),
        ({}, "localhost.other.example", "http://localhost.other.example", 403),
        ({}, "localhost:8501", "https://other.example", 403),
        ({}, "localhost:8501", "http://localhost:3000", 403),
        ({}, "localhost:8501", "null", 403),
        ({"allowed_hosts": ["my.example"]}, "My.example", "https://my.example", 200),
        ({"allowed_hosts": ["my.example"]}, "127.0.0.1:8501", "https://my.example", 200),
        ({"allowed_hosts": ["my.example"]}, "other.example", None, 403),
        ({"any_host": True}, "box:8501", "http://box:8501", 200),
        ({"any_host": True}, "box:8501", "https://other.example", 403),
    ],
)
def test_only_the_servers_own_host_and_origin_are_answered(options, host, origin, status):
    headers = {"Host": host, "Origin": origin} if origin else {"Host": host}
    reply = measuring_app(**options).test_client().post(PREDICT, data=body_of(30), headers=headers)
    loading = endpoint.create_loading_app(**options).test_client().get("/", headers=headers)
    assert (reply.status_code, loading.status_code) == (status, 503 if status == 200 else 403)


@pytest.mark.parametrize(
    ("start", "item", "end", "outcome"),
    [
        (b'{"instances": [', b"[],", b"[]]}", 413),
        (b'{"instances": [', b"0.5,", b"0]}", 413),
        (b'{"instances": ["a"], "x": {', b'"k":{},', b'"k":0}}', 413),
        (b'{"instances": ["\\ud83d\\udc15', b"a", b'"]}', 413),
        ('{"x": "🐕", "instances": ["'.encode(), b"a", b'"]}', 413),
        (b'{"instances": ["a"], "x": ', b"[", b"", 400),
        (b'{"instances": [{"b64": "', b"AAAA", b'"}]}', 200),
    ],
)
def test_parsing_takes_under_three_times_the_body(start, item, end, outcome, monkeypatch):
    size, status = 2**21, 200
    monkeypatch.setattr(predict_json, "_MAX_WIDE_BYTES", size // 8)
    monkeypatch.setattr(predict_json, "_MAX_TOKENS", 2**12)
    tracemalloc.start()
    try:
        predict_json.parse(lambda: b"".join([start, item * (size // len(item)), end]), INPUTS)
    except ServingError as error:
        status = error.status
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert status == outcome and peak < 3 * size


def test_gzip_is_read_and_counts_at_its_unpacked_size(monkeypatch):
    monkeypatch.setattr(request_body, "MAX_BODY_BYTES", 1000)
    client = measuring_app().test_client()

    def post(body, encoding="gzip"):
        return client.post(PREDICT, data=body, headers={"Content-Encoding": encoding})

    assert post(gzip.compress(body_of(1000))).json == {"predictions": [{"length": 981}]}
    assert post(gzip.compress(body_of(1001))).status_code == 413
    assert post(gzip.compress(body_of(600)) * 2).status_code == 413
    assert "gzip" in post(gzip.compress(body_of(600))[:-9]).json["error"]
    assert [post(body_of(30), name).status_code for name in ("gzip", "br")] == [400, 415]


def test_bodies_enter_memory_in_turn_and_too_many_are_refused(monkeypatch):
    monkeypatch.setattr(request_body, "MAX_BODY_BYTES", 1000)
    monkeypatch.setattr(request_body, "MAX_BYTES_IN_HAND", 4000)
    gate, parsed, parse = threading.Event(), [], predict_json.parse
    monkeypatch.setattr(predict_json, "parse", lambda *a, **k: parsed.append(1) or parse(*a, **k))
    app = measuring_app(lambda _, rows: gate.wait(60) and {"n": np.full(len(rows), len(rows))})

    def post():
        packed = gzip.compress(body_of(900))
        return app.test_client().post(PREDICT, data=packed, headers={"Content-Encoding": "gzip"})

    with concurrent.futures.ThreadPoolExecutor(5) as threads:
        replies = concurrent.futures.as_completed([threads.submit(post) for _ in range(5)], 60)
        refused = next(replies).result()
        time.sleep(0.1)
        in_memory = len(parsed)
        gate.set()
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1") and in_memory <= 1
    assert [reply.result().json for reply in replies] == [{"predictions": [{"n": 1}]}] * 4


def test_uploads_count_while_they_arrive_and_the_largest_gets_503():
    program = """
from tpgn_tf.io import web_server
def app(environ, start_response):
    start_response("200 OK", [])
    return [b"%d" % len(environ["wsgi.input"].read())]
listener = web_server.listen("127.0.0.1", 0)
print(listener.getsockname()[1], flush=True)
web_server.serve(app, listener, max_bytes_in_hand=100_000)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as server:
        try:
            port = int(server.stdout.readline())
            large, small = (http.client.HTTPConnection("127.0.0.1", port, 60) for _ in "ab")
            large.request("POST", "/", bytes(80_000), {"Content-Length": "90000"})
            for _ in range(12):  # Each is a turn of the server's loop, in which it reads 8 kB.
                small.request("POST", "/", b"")
                small.getresponse().read()
            small.request("POST", "/", bytes(45_000))
            assert small.getresponse().read() == b"45000"
            large.send(bytes(10_000))
            reply = large.getresponse()
            assert reply.status == 503 and "uploads" in json.load(reply)["error"]
            large.request("POST", "/", bytes(90_000))
            assert large.getresponse().read() == b"90000"
        finally:
            server.terminate()
