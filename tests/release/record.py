"""Writes what `test_release.py` holds later code to. Run it with the release installed:

    python -m tests.release.record tests/release/version_2

`stored.zip` has files that the release wrote from generated data, and `expected.json` its answers.
A bundled model that was trained again is recorded by its name, with the code of today:

    python -m tests.release.record coco_tpgn_siglip
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import requests

import tpgn_tf
from tests.captcha import scenes
from tests.release import probes

BUNDLED = Path(__file__).resolve().with_name("bundled")
SMALL = {"batch_size": 8, "learning_rate": 0.02, "dropout": 0.1, "patience": 0}
_YEAR_2200 = 7_258_118_400


def write_data():
    """`data` has trees and captions without photos. `mine` has a few photos, and new words."""
    random, vectors, captions, trees = np.random.default_rng(0), {}, [], []
    for index, (colour, animal, place) in enumerate(scenes.SCENES):
        vectors[f"{index}.jpg"] = random.normal(0, 0.05, 11).astype(np.float32)
        vectors[f"{index}.jpg"][[scenes.COLOURS.index(colour), 5 + index // 4 % 6]] += 1
        subject = f"(NP (DT a) (JJ {colour}) (NN {animal}))"
        captions += [f"{index}.jpg#0\tA {colour} {animal} runs."]
        captions += [f"{index}.jpg#1\tA {colour} {animal} in the {place}"]
        trees += [f"{index}.jpg#0\t(S {subject} (VP (VBZ runs)))"]
        trees += [f"{index}.jpg#1\t(NP {subject} (PP (IN in) (NP (DT the) (NN {place}))))"]
    np.savez("features.npz", **vectors)
    text = [f"A {colour} {animal} sleeps in the {place}" for colour, animal, place in scenes.SCENES]
    Path("captions.txt").write_text("\n".join(captions))
    Path("trees.tsv").write_text("\n".join(trees))
    Path("text.txt").write_text("\n".join(text[::2]))
    Path("mine.txt").write_text("\n".join(captions[:160]).replace("runs", "gallops"))
    given = {"features": "features.npz"}
    tpgn_tf.prepare("captions.txt", "data", trees="trees.tsv", text=["text.txt"], **given)
    tpgn_tf.prepare("mine.txt", "mine", **given)


def write_runs():
    for run, settings in {
        "rrnn": {"architecture": "rrnn", "units": 8, "epochs": 4},
        "blind": {"architecture": "rrnn_g", "units": 8, "use_image": False, "epochs": 1},
        "cnn_lstm": {"architecture": "cnn_lstm", "units": 8, "epochs": 4},
    }.items():
        tpgn_tf.train("data", run, **SMALL, **settings)
    _kill_within_third_epoch("tpgn", "--data_dir=data --d=4 --dropout=0.1 --fan_in_power=0.5")
    _kill_within_third_epoch("fine_tuned", "--preset=fine_tune --data_dir=mine --init_from=tpgn")


def _kill_within_third_epoch(run, flags):
    """The rate is low, or the rest of the epoch would blow up rounding errors."""

    def is_there():
        if not Path(run, "checkpoint.npz").exists():
            return False
        with np.load(Path(run, "checkpoint.npz")) as archive:
            history = json.loads(archive["description.json"].tobytes())["history"]
        return len(history["epochs"]) == 2 and history["batch"] > 2

    flags += " --learning_rate=3e-3 --batch_size=8 --epochs=4 --checkpoint_seconds=0"
    with subprocess.Popen(probes.command("train", f"--run_dir={run}", *flags.split())) as process:
        while process.poll() is None and not is_there():
            time.sleep(0.005)
        process.kill()
    assert is_there()


def write_captcha():
    """Leaves a half-done challenge, an unspent token, and a visitor's words about a new photo."""
    with tempfile.TemporaryDirectory() as folder:
        photos = scenes.write_photos(Path(folder, "photos"), range(60))
        new = scenes.write_photos(Path(folder, "new"), range(60, 63))
        captions = scenes.write_captions(photos / "captions.jsonl", range(60))
        results = scenes.write_results(photos / "chooser.json", range(10))
        flags = [f"--captions={captions}", f"--images={photos}", "--pool_dir=pool", "--gamma1=1"]
        probes.output("captcha_pool", *flags, f"--results={results}", f"--new_photos={new}")
    with probes.captcha_server("pool", "--renew", "--renew_share=1") as url:
        begun, done = (requests.post(f"{url}/v1/challenges", timeout=60).json() for _ in "12")
        following = probes.answer(url, Path("pool"), begun["id"], begun["image_url"])
        passed = probes.finish(url, Path("pool"), done["id"], done["image_url"])
    database = sqlite3.connect("pool/state.sqlite")
    with database:  # The one change to what the release wrote: the records must outlive minutes.
        database.execute("UPDATE state SET expires = ? WHERE key NOT LIKE 'rate:%'", [_YEAR_2200])
    database.close()
    renewal = probes.output("captcha_renewal", "--pool_dir=pool").splitlines()[1:]
    return {"issued": begun, "next": following, "passed": passed, "renewal": renewal}


def record_release(target):
    target.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(stored := Path(folder))
        write_data()
        captcha = write_captcha()
        write_runs()
        for path in [*stored.glob("*/events.out.*"), *stored.glob("*/.*")]:
            path.unlink()
        shutil.make_archive(str(target / "stored"), "zip", stored)
        features, runs = probes.stored_features(stored), ("tpgn", "rrnn", "cnn_lstm", "fine_tuned")
        stopped = {"tpgn": "data", "fine_tuned": "mine"}
        expected = {
            "captcha": captcha,
            "captions": {run: probes.captions(run, features) for run in runs},
            "blind_perplexity": probes.blind_perplexity(stored),
            "resumed": {
                run: {"data": data, "epochs": probes.resumed(stored, run, data)}
                for run, data in stopped.items()
            },
        }
    _write(target / "expected.json", expected)


def record_bundled(name):
    if name == "coco_autoencoder":
        _write(BUNDLED / f"{name}.json", probes.autoencoded())
    else:
        _write(BUNDLED / f"{name}.json", probes.captions(name, probes.bundled_features(name)))


def _write(path, content):
    path.write_text(json.dumps(content, indent=1) + "\n")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        if os.sep in argument:
            record_release(Path(argument).resolve())
        else:
            record_bundled(argument)
