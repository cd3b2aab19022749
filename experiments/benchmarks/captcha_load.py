"""Measures the CAPTCHA server on loopback, with a made-up pool of 10,000 photos.

    tpgn benchmark captcha_load [--photos=10000] [--attempts=600] [--store=redis://…]

It prints one JSON object. The clients run on the same machine, and take some of its time.
"""

import concurrent.futures
import http.client
import json
import os
import secrets
import subprocess
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from tpgn_tf.captcha.grading.attempts import MAX_CHARACTERS
from tpgn_tf.captcha.grading.rank_grader import RankGrader
from tpgn_tf.captcha.pool.pool import Pool, PoolPhoto
from tpgn_tf.errors import TpgnError
from tpgn_tf.experiments import command, flags
from tpgn_tf.experiments.benchmarks import timing

_PHOTOS = flags.DEFINE_integer("photos", 10_000, "The pool's size.", 50, 100_000)
_ATTEMPTS = flags.DEFINE_integer("attempts", 600, "Attempts under load.", 1, 100_000)
_CLIENTS = flags.DEFINE_integer("clients", 8, "Attempts under way at once.", 1, 64)
_STORE = flags.DEFINE_string("store", "", "The server's --store. (default: a new SQLite file)")

# About Flickr8k's shape: five references a photo, of eleven words, with Zipf's frequencies.
_REFERENCES, _WORDS, _VOCABULARY = 5, 11, 10_000
_SINGLE_ATTEMPTS, _GRADINGS = 200, 1000
_LETTERS = list("abcdefghijklmnopqrstuvwxyz")


def main(_: list[str]) -> None:
    random = np.random.default_rng(0)
    vocabulary = np.array([_gibberish(random, n) for n in random.integers(3, 11, _VOCABULARY)])
    with tempfile.TemporaryDirectory() as folder:
        pool = _make_pool(Path(folder), vocabulary, random)
        # One word in each answer is new, so that it is looked up as a typo.
        answers = [
            f"{s} {_gibberish(random, 7)}" for s in _sentences(vocabulary, _GRADINGS, random)
        ]
        worst = [
            " ".join(_gibberish(random, 8) for _ in range(MAX_CHARACTERS // 9)) for _ in answers
        ]
        grader = RankGrader(pool.references, pool.shown, pool.top_share)
        figures = {
            "photos": len(pool.shown),
            "grading_ms": _percentiles(_seconds_to_grade(grader, text) for text in answers),
            "grading_gibberish_ms": _percentiles(_seconds_to_grade(grader, text) for text in worst),
            **_measure_server(pool, answers),
        }
    print(json.dumps(figures, indent=2))


def _gibberish(random: np.random.Generator, letters: int) -> str:
    return "".join(_LETTERS[index] for index in random.integers(len(_LETTERS), size=letters))


def _sentences(vocabulary: np.ndarray, count: int, random: np.random.Generator) -> list[str]:
    frequency = 1 / np.arange(1, len(vocabulary) + 1)
    words = random.choice(vocabulary, (count, _WORDS), p=frequency / frequency.sum())
    return list(map(" ".join, words.tolist()))


def _make_pool(folder: Path, vocabulary: np.ndarray, random: np.random.Generator) -> Pool:
    """Every photo is shown, which is the slowest case. They are links to a few 640×480 JPEGs."""
    texts = iter(_sentences(vocabulary, _REFERENCES * _PHOTOS.value, random))
    pool, jpeg = Pool(folder), timing.noise_jpeg(8, 85)
    for n in range(_PHOTOS.value):
        references = [next(texts) for _ in range(_REFERENCES)]
        pool.photos.append(PoolPhoto(f"{n:040x}", f"{n}.jpg", n, references))
    paths = list(map(pool.path, pool.photos))
    paths[0].parent.mkdir()
    for n, path in enumerate(paths):
        if n % 1000:  # File systems limit the links to one file.
            path.hardlink_to(paths[n - n % 1000])
        else:
            path.write_bytes(jpeg)
    pool.save()
    return pool


def _seconds_to_grade(grader: RankGrader, answer: str) -> float:
    return timing.seconds(lambda: grader.passes([0], [answer]))


def _measure_server(pool: Pool, answers: list[str]) -> dict[str, Any]:
    store = _STORE.value or pool.folder / "state.sqlite"
    serve = [*command.TPGN, "captcha_serve", "--port=0"]
    start = time.perf_counter()
    with subprocess.Popen(
        [*serve, f"--pool_dir={pool.folder}", f"--store={store}", "--rate_limit=0"],
        stdout=subprocess.PIPE,
        env={**os.environ, "TPGN_CAPTCHA_SECRET": secrets.token_hex(32)},
        text=True,
    ) as server:
        try:
            assert server.stdout
            if not (address := server.stdout.readline().strip().partition("http://")[2]):
                raise TpgnError("The server did not start, for the reason above.")
            _Client(address).request("GET", "/healthz")
            start_up = time.perf_counter() - start

            alone = _Client(address).attempts(answers, _SINGLE_ATTEMPTS)
            each = max(1, _ATTEMPTS.value // _CLIENTS.value)
            clients = [_Client(address) for _ in range(_CLIENTS.value)]
            start = time.perf_counter()
            with concurrent.futures.ThreadPoolExecutor(len(clients)) as threads:
                loaded = list(threads.map(lambda client: client.attempts(answers, each), clients))
            rate = each * len(clients) / (time.perf_counter() - start)
            return {
                "start_up_s": round(start_up, 2),
                "answer_request_ms": _percentiles(alone),
                "answer_request_under_load_ms": _percentiles(s for part in loaded for s in part),
                "attempts_per_s": round(rate, 1),
                "server_memory_mb": round(psutil.Process(server.pid).memory_info().rss / 1e6),
            }
        finally:
            server.terminate()


class _Client:
    def __init__(self, address: str) -> None:
        self._connection = http.client.HTTPConnection(address, timeout=30)

    def request(self, method: str, path: str, body: Any = None) -> bytes:
        self._connection.request(method, path, body and json.dumps(body).encode())
        response = self._connection.getresponse()
        if response.status != 200:
            raise TpgnError(f"{path}: the server answered {response.status}.")
        return response.read()

    def attempts(self, answers: list[str], count: int) -> list[float]:
        """Plays whole attempts, photos and all. Returns the seconds that each answer took."""
        seconds: list[float] = []
        for _ in range(count):
            reply = json.loads(self.request("POST", "/v1/challenges"))
            path = f"/v1/challenges/{reply['id']}/answer"
            while "image_url" in reply:
                self.request("GET", reply["image_url"])
                body, start = {"answer": answers[len(seconds) % len(answers)]}, time.perf_counter()
                reply = json.loads(self.request("POST", path, body))
                seconds.append(time.perf_counter() - start)
        return seconds


def _percentiles(seconds: Iterable[float]) -> dict[str, float]:
    median, high = np.percentile(list(seconds), [50, 99]) * 1000
    return {"p50": round(median, 2), "p99": round(high, 2)}


if __name__ == "__main__":
    command.run(main)
