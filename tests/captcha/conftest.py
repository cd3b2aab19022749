import re
import shutil
import socket
import ssl
import subprocess
import threading
import time

import pytest
import redis
import trustme
from werkzeug.middleware.http_proxy import ProxyMiddleware
from werkzeug.serving import make_server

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


@pytest.fixture(scope="module")
def https_proxy(tmp_path_factory):
    """Starts an HTTPS proxy on loopback, which appends to X-Forwarded-For as a site's would."""
    authority, proxies = trustme.CA(), []
    authority.cert_pem.write_to_path(certificate := tmp_path_factory.mktemp("tls") / "ca.pem")
    authority.issue_cert("127.0.0.1").configure_cert(tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))

    def run(targets, app=None):
        for target in targets.values():
            target["headers"] = {"X-Forwarded-For": "192.0.2.1"}
        proxy = make_server("127.0.0.1", 0, ProxyMiddleware(app, targets), True, ssl_context=tls)
        proxy.authority = certificate
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        proxies.append(proxy)
        return proxy

    yield run
    for proxy in proxies:
        proxy.shutdown()


@pytest.fixture
def page(browser):
    """A phone's screen. A script error, a blocked resource or another host fails the test."""
    errors, screen = [], {"width": 320, "height": 640}
    with browser.new_context(viewport=screen, ignore_https_errors=True) as context:
        elsewhere = re.compile(r"^(?!https?://127\.0\.0\.1:)")
        context.route(elsewhere, lambda route: (errors.append(route.request.url), route.abort()))
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
        yield page
    assert not errors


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
