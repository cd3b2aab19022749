"""Writes what `test_release.py` holds later code to. Run it with the release installed:

    python -m tests.release.record tests/release/version_1

`stored.zip` has files that the release wrote from generated data, and `expected.json` its answers.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import requests

from tests.captcha import scenes
from tests.release import probes

SMALL = "--d=4 --units=8 --batch_size=8 --learning_rate=0.02 --dropout=0.1 --patience=0"
_YEAR_2200 = 7_258_118_400


def write_data():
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
    Path("captions.txt").write_text("\n".join(captions))
    Path("trees.tsv").write_text("\n".join(trees))
    flags = "--captions=captions.txt --features=features.npz --trees=trees.tsv --data_dir=data"
    probes.output("prepare", *flags.split())


def write_runs():
    def train(flags):
        return ["train", "--data_dir=data", *SMALL.split(), *flags.split()]

    probes.output(*train("--run_dir=rrnn --architecture=rrnn --epochs=4"))
    probes.output(*train("--run_dir=blind --architecture=rrnn_g --nouse_image --epochs=1"))
    arguments = probes.command(*train("--run_dir=tpgn --epochs=4 --checkpoint_seconds=0"))
    with subprocess.Popen(arguments) as process:
        while process.poll() is None and not _is_within_third_epoch():
            pass
        process.kill()
    assert _is_within_third_epoch()


def _is_within_third_epoch():
    if not Path("tpgn/checkpoint.npz").exists():
        return False
    with np.load("tpgn/checkpoint.npz") as archive:
        history = json.loads(archive["description.json"].tobytes())["history"]
    return len(history["epochs"]) == 2 and history["batch"] > 2


def write_captcha():
    """Leaves a challenge with one photo described, and a token that has not been spent."""
    with tempfile.TemporaryDirectory() as folder:
        photos = scenes.write_photos(Path(folder), range(60))
        captions = scenes.write_captions(photos / "captions.jsonl", range(60))
        flags = [f"--captions={captions}", f"--images={photos}", "--pool_dir=pool", "--gamma1=1"]
        results = scenes.write_results(photos / "chooser.json", range(10))
        probes.output("captcha_pool", *flags, f"--results={results}")
    with probes.captcha_server("pool", os.environ) as url:
        begun, done = (requests.post(f"{url}/v1/challenges", timeout=60).json() for _ in "12")
        following = probes.answer(url, Path("pool"), begun["id"], begun["image_url"])
        passed = done
        while "token" not in passed:
            passed = probes.answer(url, Path("pool"), done["id"], passed["image_url"])
    database = sqlite3.connect("pool/state.sqlite")
    with database:  # The one change to what the release wrote: the records must outlive minutes.
        database.execute("UPDATE state SET expires = ? WHERE key NOT LIKE 'rate:%'", [_YEAR_2200])
    database.close()
    return {"issued": begun, "next": following, "passed": passed}


def main(target):
    target.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(stored := Path(folder))
        write_data()
        write_runs()
        captcha = write_captcha()
        for path in [*stored.glob("*/events.out.*"), *stored.glob("*/.*")]:
            path.unlink()
        shutil.make_archive(str(target / "stored"), "zip", stored)
        features = np.stack(list(np.load("features.npz").values()))[::20]
        expected = {
            "captcha": captcha,
            "flags": probes.flags(),
            "signatures": probes.signatures("rrnn"),
            "bundled": probes.bundled_captions(),
            "captions": {run: probes.captions(run, features) for run in ("tpgn", "rrnn")},
            "resumed": probes.resumed(stored),
            "reports": probes.reports(stored),
            "serving": probes.keys(probes.serving_signatures(stored)),
        }
    (target / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
