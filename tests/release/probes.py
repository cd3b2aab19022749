"""Asks the installed package what a user can see, through its public surface alone.

`record.py` runs these against a release, and `test_release.py` against the code of today.
"""

import contextlib
import importlib
import inspect
import json
import re
import subprocess
import sys

import numpy as np
import requests

import tpgn_tf

BUNDLED = {"flickr8k_tpgn": 2048, "flickr8k_tpgn_siglip": 768, "flickr8k_rrnn": 2048}
SECRET = "the-secret-of-the-stored-site"


def command(*arguments):
    return [sys.executable, "-P", "-m", "tpgn_tf.experiments.dispatcher", *map(str, arguments)]


def output(*arguments):
    result = subprocess.run(command(*arguments), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def keys(value, path=""):
    """The path of every key in a JSON value."""
    if isinstance(value, dict):
        inner = [found for key, item in value.items() for found in keys(item, f"{path}/{key}")]
        return sorted([*(f"{path}/{key}" for key in value), *inner])
    if isinstance(value, list):
        return sorted({found for item in value for found in keys(item, path)})
    return []


def flags():
    """Each command's flags."""
    commands = re.findall(r"^  (\w+) ", output("--help"), re.MULTILINE)
    return {n: re.findall(r"^  --(\w+)$", output(n, "--help"), re.MULTILINE) for n in commands}


def signatures(run_dir):
    """The parameters of every public function, class and method. Other attributes have none."""
    model, layers = tpgn_tf.load(run_dir), importlib.import_module("tpgn_tf.layers")
    owners = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (tpgn_tf, layers)
        for name in module.__all__
    }
    found = {name: _parameters(value) for name, value in owners.items()}
    for prefix, owner in {**owners, "model": type(model)}.items():
        for name, member in vars(owner).items() if inspect.isclass(owner) else ():
            if not name.startswith("_"):
                found[f"{prefix}.{name}"] = _parameters(member)
    return found | {f"model.{name}": [] for name in vars(model) if not name.startswith("_")}


def _parameters(value):
    function = value.__init__ if inspect.isclass(value) else value
    if not inspect.isfunction(function):
        return []
    parameters = inspect.signature(function).parameters.values()
    return [str(p.replace(annotation=p.empty)) for p in parameters]


def captions(model, features):
    """The two best captions of each row."""
    found = tpgn_tf.load(model).caption_features(features, 2)
    return [[c.text, c.tree, c.log_prob] for row in found for c in row]


def bundled_captions():
    random = np.random.default_rng(0)
    return {
        name: captions(name, 0.1 * np.abs(random.standard_normal((3, width))))
        for name, width in BUNDLED.items()
    }


def resumed(stored):
    """Finishes the TPGN run, and gives its scores and then those of every epoch."""
    run = stored / "tpgn"
    best = json.loads(output("train", f"--data_dir={stored / 'data'}", f"--run_dir={run}"))
    return [best, *json.loads((run / "history.json").read_text())["epochs"]]


def reports(stored):
    """What each command prints as JSON, and what an export gives."""
    data, rrnn = f"--data_dir={stored / 'data'}", f"--model={stored / 'rrnn'}"
    tpgn = f"--model={stored / 'tpgn'}"
    commands = {
        "caption": [rrnn, f"--features={stored / 'features.npz'}"],
        "evaluate": [rrnn, data, f"--against={stored / 'tpgn'}"],
        "inspect": [tpgn, data, f"--logdir={stored / 'logs'}"],
        "surprisal": [f"--model={stored / 'blind'}", "--tree=(NP (DT a) (NN dog))"],
        "captcha_audit": [f"--pool_dir={stored / 'pool'}"],
    }
    return {
        name: json.loads(output(name, "--json", *arguments).splitlines()[0])
        for name, arguments in commands.items()
    }


def serving_signatures(stored):
    import tensorflow as tf

    found = {}
    for run in ("tpgn", "rrnn"):
        folder = output("export", f"--model={stored / run}", f"--export_dir={stored / 'e' / run}")
        found[run] = {
            name: {
                "inputs": dict.fromkeys(function.structured_input_signature[1]),
                "outputs": {k: {v.dtype.name: 1} for k, v in function.structured_outputs.items()},
            }
            for name, function in tf.saved_model.load(folder.strip()).signatures.items()
        }
    return found


@contextlib.contextmanager
def captcha_server(pool_dir, environment):
    arguments = command("captcha_serve", f"--pool_dir={pool_dir}", "--port=0")
    env = {**environment, "TPGN_CAPTCHA_SECRET": SECRET}
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
        finally:
            process.terminate()


def answer(url, pool_dir, challenge, image_url):
    """Describes the photo that is due, with one of its references."""
    shown = requests.get(url + image_url, timeout=60).content
    for photo in json.loads((pool_dir / "pool.json").read_text())["photos"]:
        if (pool_dir / "copies" / f"{photo['key']}.jpg").read_bytes() == shown:
            body = {"answer": photo["references"][0]}
            route = f"{url}/v1/challenges/{challenge}/answer"
            return requests.post(route, json=body, timeout=60).json()
    raise AssertionError("The server showed a photo that is not in the pool.")
