"""Fixtures for every test."""

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import hypothesis
import pytest
import requests

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds flickr8k/, coco_sample/, glove/ and backbone_reference.npz."""
    if not os.environ.get("TPGN_TEST_DATA"):
        pytest.skip("TPGN_TEST_DATA is not set")
    return Path(os.environ["TPGN_TEST_DATA"])


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if not chromium:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture(scope="session")
def tpgn():
    """Runs a command as a user would, and checks its exit status and that it shows no traceback."""

    def run(*arguments, status=0, env=None, **options):
        # A developer's own log level would add TensorFlow's lines to what the tests read.
        inherited = {k: v for k, v in os.environ.items() if k != "TF_CPP_MIN_LOG_LEVEL"}
        result = subprocess.run(
            [sys.executable, "-m", "tpgn_tf.experiments.dispatcher", *map(str, arguments)],
            capture_output=True,
            text=True,
            env=inherited | (env or {}),
            **options,
        )
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """A small prepared data set. Tests must not change it."""
    from tests import tiny

    return tiny.dataset(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def trained(data, tmp_path_factory):
    """Gives the run folder of an architecture that has learned `data`, training each one once."""
    from tests import tiny
    from tpgn_tf import train

    @functools.cache
    def run_dir(architecture, **changes):
        folder = tmp_path_factory.mktemp("runs") / architecture
        settings = {"epochs": 14, "decay": 1.0, "patience": 0} | changes
        train(data.folder, folder, **tiny.small(architecture, **settings))
        return folder

    return run_dir


class Server:
    """A `tpgn` command that listens on a free port."""

    secret = "a-secret-for-these-tests"

    def __init__(self, *arguments, env=None, **options):
        self.process = subprocess.Popen(
            [
                sys.executable,
                "-m",
                "tpgn_tf.experiments.dispatcher",
                arguments[0],
                "--port=0",
                *arguments[1:],
            ],
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "TPGN_CAPTCHA_SECRET": self.secret, **(env or {})},
            **options,
        )
        self.url = re.search(r"http://127\.0\.0\.1:\d+", self.process.stdout.readline())[0]

    def post(self, path, **options):
        return requests.post(self.url + path, timeout=60, **options)

    def get(self, path):
        return requests.get(self.url + path, timeout=60)

    def verify(self, token):
        return self.post("/siteverify", data={"secret": self.secret, "response": token})

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture(scope="module")
def start():
    """Starts commands that serve, and ends them after the module's tests."""
    servers = []

    def run(*arguments, **options):
        servers.append(Server(*arguments, **options))
        return servers[-1]

    yield run
    for server in servers:
        if server.process.returncode is None:
            server.kill()
