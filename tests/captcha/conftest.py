import shutil
import socket
import subprocess
import time

import pytest
import redis

from tests.captcha import scenes
from tpgn_tf.captcha.pool.pool import Pool


@pytest.fixture(scope="session")
def photo_dir(tmp_path_factory):
    return scenes.write_photos(tmp_path_factory.mktemp("photos"), range(len(scenes.SCENES)))


@pytest.fixture(scope="session")
def pool(tmp_path_factory, photo_dir, tpgn):
    """All the scenes, of which a captioner named `chooser` has taken out the first ten."""
    folder = tmp_path_factory.mktemp("pool")
    tpgn(
        "captcha_pool",
        f"--captions={scenes.write_captions(folder / 'captions.jsonl', range(len(scenes.SCENES)))}",
        f"--images={photo_dir}",
        f"--pool_dir={folder / 'pool'}",
        f"--results={scenes.write_results(folder / 'chooser.json', range(10))}",
        "--gamma1=1",
    )
    return Pool.open(folder / "pool")


@pytest.fixture(scope="session")
def describe(pool):
    """Looks at a photo's bytes, and describes it as a person would."""
    indexes = {pool.path(photo).read_bytes(): i for i, photo in enumerate(pool.photos)}
    return lambda content: scenes.answer(indexes[content])


class RedisServer:
    def __init__(self, folder):
        self._folder = folder
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.start()

    def start(self):
        self._process = subprocess.Popen(
            ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""],
            cwd=self._folder,
            stdout=subprocess.DEVNULL,
        )
        while self._process.poll() is None:
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", self.port)):
                    return
            time.sleep(0.02)
        raise RuntimeError("redis-server did not start")

    def stop(self):
        self._process.kill()
        self._process.wait()

    def client(self):
        return redis.Redis.from_url(self.url)


@pytest.fixture
def redis_server(tmp_path):
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed")
    server = RedisServer(tmp_path)
    yield server
    server.stop()
