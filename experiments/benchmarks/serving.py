"""Times `tpgn serve` beside `caption_all`, and watches its memory.

    python -m tpgn_tf.experiments.benchmarks.serving speed PHOTO_DIR [MODEL]
    python -m tpgn_tf.experiments.benchmarks.serving memory PHOTO_DIR [MODEL]

The folder needs 16 JPEG photos. The clients share the machine with the server.
"""

import base64
import concurrent.futures
import contextlib
import itertools
import json
import random
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

import psutil
import requests

import tpgn_tf
from tpgn_tf.saved_models import BEST_MODEL
from tpgn_tf.vision.photo_reader import find_photos

CLIENTS, PHOTOS, ROUNDS, REQUESTS = 16, 64, 5, 10_000


@contextlib.contextmanager
def server(model: str) -> Iterator[tuple[Callable[[list[bytes]], None], psutil.Process]]:
    """Gives a function that has 16 clients post these photos, one a request."""
    command = ["tpgn", "serve", f"--model={model}", "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        url = re.findall(r"http\S+", process.stdout.readline())[-1] + ":predict"

        def post(photo: bytes) -> None:
            body = json.dumps({"instances": [{"b64": base64.b64encode(photo).decode()}]})
            requests.post(url, body, timeout=600).raise_for_status()

        def send(photos: list[bytes]) -> None:
            with concurrent.futures.ThreadPoolExecutor(CLIENTS) as clients:
                list(clients.map(post, photos))

        try:
            yield send, psutil.Process(process.pid)
        finally:
            process.terminate()


def seconds(work: Callable[[list[bytes]], object], photos: list[bytes]) -> float:
    start = time.perf_counter()
    work(photos)
    return time.perf_counter() - start


def speed(photos: list[bytes], model: str) -> None:
    """The two take turns, so that both meet the same machine."""
    direct = tpgn_tf.load(model).caption_all
    with server(model) as (send, _):
        rounds = [[seconds(work, photos) for work in (direct, send)] for _ in range(ROUNDS + 1)][1:]
        alone = [1000 * seconds(send, [photo]) for photo in photos[:9]]
    figures = {
        "caption_all, photos/s": [len(photos) / own for own, _ in rounds],
        f"{CLIENTS} clients, photos/s": [len(photos) / served for _, served in rounds],
        "The second over the first": [own / served for own, served in rounds],
        "One photo alone, ms": alone,
    }
    for name, values in figures.items():
        print(f"{name}: {statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})")


def memory(photos: list[bytes], model: str) -> None:
    """Five requests in six are cut short, which varies the size of batches and saves time."""
    draw, part = random.Random(0), REQUESTS // 10
    supply = (p if draw.random() < 1 / 6 else p[: len(p) // 2] for p in itertools.cycle(photos))
    with server(model) as (send, process):
        for done in range(part, REQUESTS + 1, part):
            send(list(itertools.islice(supply, part)))
            print(
                f"After {done:,} requests: {process.memory_info().rss / 2**20:,.0f} MB", flush=True
            )


if __name__ == "__main__":
    measure, folder, name, *_ = [*sys.argv[1:], BEST_MODEL]
    paths = itertools.islice(itertools.cycle(find_photos([folder])), PHOTOS)
    {"speed": speed, "memory": memory}[measure]([path.read_bytes() for path in paths], name)
