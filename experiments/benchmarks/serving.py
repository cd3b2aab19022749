"""Times `tpgn serve` beside `caption_all`, or watches its memory.

    tpgn benchmark serving speed|memory [--model=M] PHOTO_DIR

The folder needs 16 JPEG photos. The clients share the machine with the server. With --beside, the
server of another installation takes its turns too.
"""

import base64
import concurrent.futures
import contextlib
import functools
import itertools
import json
import random
import re
import subprocess
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import requests

import tpgn_tf
from tpgn_tf.errors import TpgnError
from tpgn_tf.experiments import command, flags
from tpgn_tf.experiments.benchmarks import timing
from tpgn_tf.vision.photo_reader import find_photos

_MODEL = flags.model()
_REPEATS = flags.DEFINE_integer("repeats", 5, "speed: timed rounds.", 1, 100)
_BESIDE = flags.DEFINE_string("beside", None, "speed: the path of another `tpgn` program.")

_CLIENTS, _PHOTOS, _REQUESTS = 16, 64, 10_000


class _Server(NamedTuple):
    url: str
    pid: int

    def send(self, photos: Sequence[bytes]) -> None:
        """Has the clients post these photos, one a request."""
        with concurrent.futures.ThreadPoolExecutor(_CLIENTS) as clients:
            list(clients.map(self._post, photos))

    def _post(self, photo: bytes) -> None:
        body = json.dumps({"instances": [{"b64": base64.b64encode(photo).decode()}]})
        requests.post(self.url, body, timeout=600).raise_for_status()


def main(arguments: list[str]) -> None:
    if len(arguments) != 2 or arguments[0] not in ("speed", "memory"):
        raise flags.Error("Give speed or memory, and a folder of photos")
    paths = itertools.islice(itertools.cycle(find_photos(arguments[1:])), _PHOTOS)
    if not (photos := [path.read_bytes() for path in paths]):
        raise TpgnError(f"No photos in {arguments[1]}. Name a folder that has some.")
    if arguments[0] == "speed":
        _speed(photos)
    else:
        flags.refuse(["repeats", "beside"], "is for speed")
        _memory(photos)


@contextlib.contextmanager
def _serving(program: Sequence[str]) -> Iterator[_Server]:
    arguments = [*program, "serve", f"--model={_MODEL.value}", "--port=0"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            if not (urls := re.findall(r"http\S+", process.stdout.readline())):
                raise TpgnError(f"{program[0]}: the server did not start.")
            yield _Server(f"{urls[-1]}:predict", process.pid)
        finally:
            process.terminate()


def _speed(photos: list[bytes]) -> None:
    programs: dict[str, Sequence[str]] = {"tpgn serve": command.TPGN}
    if _BESIDE.value:
        programs["the other server"] = [_BESIDE.value]
    direct = functools.partial(tpgn_tf.load(_MODEL.value).caption_all, photos)
    rates, waits = {"caption_all": timing.Job(direct, len(photos)).per_second}, {}
    with contextlib.ExitStack() as stack:
        for name, program in programs.items():
            send = stack.enter_context(_serving(program)).send
            every, one = (functools.partial(send, some) for some in (photos, photos[:1]))
            rates[f"{name}, {_CLIENTS} clients"] = timing.Job(every, len(photos)).per_second
            waits[f"{name}, one photo"] = lambda one=one: 1000 * timing.seconds(one)
        for name, spread in timing.alternate(rates, _REPEATS.value).items():
            print(f"{name:30}{spread} photos/s")
        for name, spread in timing.alternate(waits, 9).items():
            print(f"{name:30}{spread} ms")


def _memory(photos: list[bytes]) -> None:
    """Five requests in six are cut short, which varies the size of batches and saves time."""
    import psutil

    draw, part = random.Random(0), _REQUESTS // 10
    supply = (p if draw.random() < 1 / 6 else p[: len(p) // 2] for p in itertools.cycle(photos))
    with _serving(command.TPGN) as server:
        for done in range(part, _REQUESTS + 1, part):
            server.send(list(itertools.islice(supply, part)))
            megabytes = psutil.Process(server.pid).memory_info().rss / 2**20
            print(f"After {done:,} requests: {megabytes:,.0f} MB", flush=True)


if __name__ == "__main__":
    command.run(main, takes_arguments=True)
