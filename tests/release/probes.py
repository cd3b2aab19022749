"""Asks the installed package what it makes of stored files, through its public surface alone.

`record.py` runs these against a release, and `test_release.py` against the code of today.
"""

import contextlib
import json
import os
import re
import subprocess
import sys

import numpy as np
import requests

import tpgn_tf

SECRET = "the-secret-of-the-stored-site-32"


def command(*arguments):
    return [sys.executable, "-P", "-m", "tpgn_tf.experiments.dispatcher", *map(str, arguments)]


def output(*arguments):
    environment = {**os.environ, "TPGN_CAPTCHA_SECRET": SECRET}
    result = subprocess.run(command(*arguments), capture_output=True, text=True, env=environment)
    assert result.returncode == 0, result.stderr
    return result.stdout


def captions(model, features, **options):
    """The two best captions of each row."""
    found = tpgn_tf.load(model).caption_features(
        features, 2, allow_repeats=True, naming=False, **options
    )
    return [[c.text, c.tree, c.log_prob] for row in found for c in row]


def bundled_features(name):
    """Three generated photos. The first three models share one stream of random numbers."""
    random = np.random.default_rng(0)
    for known, width in [
        ("flickr8k_tpgn", 2048),
        ("flickr8k_tpgn_siglip", 768),
        ("flickr8k_rrnn", 2048),
    ]:
        features = 0.1 * np.abs(random.standard_normal((3, width)))
        if name == known:
            return features
    return 0.5 * random.standard_normal((3, 768))


def stored_features(stored):
    return np.stack(list(np.load(stored / "features.npz").values()))[::20]


def autoencoded(**options):
    """The start of two sentences' z, and the sentences that come back."""
    model = tpgn_tf.load("coco_autoencoder")
    z = model.encode(["a red bus waits at a stop", "two dogs play in the snow"])
    return {"z": z[:, :8].ravel().tolist(), "sentences": model.decode(z, **options)}


def blind_perplexity(stored):
    return tpgn_tf.evaluate(stored / "blind", stored / "data")["joint_perplexity"]


def resumed(stored, run, data):
    """Finishes the epoch in which a run was killed, the third, and gives every epoch's scores."""
    tpgn_tf.train(stored / data, stored / run, epochs=3)
    return json.loads((stored / run / "history.json").read_text())["epochs"]


@contextlib.contextmanager
def captcha_server(pool_dir, *flags):
    arguments = command("captcha_serve", f"--pool_dir={pool_dir}", "--port=0", *flags)
    env = {**os.environ, "TPGN_CAPTCHA_SECRET": SECRET}
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
        finally:
            process.terminate()


def answer(url, pool_dir, challenge, image_url):
    """Describes the photo that is due, with one of its references if it has any."""
    shown = requests.get(url + image_url, timeout=60).content
    pool = json.loads((pool_dir / "pool.json").read_text())
    for photo in [*pool["photos"], *pool.get("waiting", ())]:
        if (pool_dir / "copies" / f"{photo['key']}.jpg").read_bytes() == shown:
            body = {"answer": (photo["references"] or ["A visitor wrote this of a new photo"])[0]}
            route = f"{url}/v1/challenges/{challenge}/answer"
            return requests.post(route, json=body, timeout=60).json()
    raise AssertionError("The server showed a photo that is not in the pool.")


def finish(url, pool_dir, challenge, image_url):
    """Describes photos until the challenge is over, and gives the last reply."""
    while "image_url" in (reply := answer(url, pool_dir, challenge, image_url)):
        image_url = reply["image_url"]
    return reply
