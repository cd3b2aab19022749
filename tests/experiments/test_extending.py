"""Follows docs/extending.md."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests import photo_model, tiny
from tpgn_tf import TpgnError, load
from tpgn_tf.vision import catalogue

import tensorflow as tf  # isort: skip

PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"```\w+\n(.*?)```", PAGE, re.DOTALL)
MODELS, TRAIN_MODELS, LOSS, CONSTRAINT, BACKBONE, USE_THREE, FROM_PYTHON, PLAIN_KERAS = BLOCKS

needs_java = pytest.mark.skipif(not shutil.which("java"), reason="Java is not installed")


def run(command, folder):
    """Runs it beside the page's four files, and a photo."""
    files = {"models": MODELS, "loss": LOSS, "constraint": CONSTRAINT, "backbone": BACKBONE}
    for name, code in files.items():
        assert len(code.splitlines()) <= 40
        (folder / f"my_{name}.py").write_text(code)
    photo_model.picture(0).save(folder / "photo.jpg")
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@needs_java
def test_an_outside_loss_constraint_and_backbone_and_the_python_examples(tmp_path):
    (tmp_path / "photos").mkdir()
    rows = ["image,caption"]
    for seed in range(40):
        photo_model.picture(seed).save(tmp_path / "photos" / f"{seed}.png")
        rows.append(f"{seed}.png,A {['red', 'black'][seed % 2]} picture.")
    (tmp_path / "captions.csv").write_text("\n".join(rows))
    [caption] = re.findall(
        r"^photo.jpg\t(.+)$", run(["sh", "-ec", USE_THREE], tmp_path).stdout, re.M
    )
    assert set(caption.split()) <= {"red", "picture"}
    history = json.loads((tmp_path / "runs" / "colours" / "history.json").read_text())
    assert history["epochs"][0]["train_confidence_penalty"] < 0

    done = run([sys.executable, "-c", FROM_PYTHON + PLAIN_KERAS], tmp_path)
    assert set(done.stdout.splitlines()[-1].split()) <= {"a", "red", "black", "picture"}
    assert (tmp_path / "export" / "1" / "saved_model.pb").exists()


@needs_java
def test_an_outside_cell_and_architecture_train_caption_score_and_export(tmp_path):
    backbone = catalogue.resolve(str(photo_model.save_backbone(tmp_path / "backbone")), 16)
    tiny.dataset(tmp_path / "data", backbone=backbone, width=12)
    done = run(["sh", "-ec", TRAIN_MODELS], tmp_path)
    assert done.stdout.count("CIDEr") == 2

    captions = re.findall(r"^photo.jpg\t(.+)$", done.stdout, re.MULTILINE)
    for name, caption in zip(["normed", "gru"], captions, strict=True):
        served = tf.saved_model.load(tmp_path / "runs" / name / "export" / "1")
        photo = tf.constant([(tmp_path / "photo.jpg").read_bytes()])
        assert served.signatures["serving_default"](photo)["caption"][0] == caption
        with pytest.raises(TpgnError, match=r"model\.npz: .*`import`"):
            load(tmp_path / "runs" / name)
    with np.load(tmp_path / "runs" / "normed" / "model.npz") as stored:
        assert np.abs(stored["decoder/rnn/cell/norm/beta"]).min() > 0


@pytest.mark.parametrize(
    ("given", "cause"), [("nowhere", "no such module"), ("broken.py", "line 2: ZeroDivisionError")]
)
def test_a_module_that_cannot_be_imported_is_explained(given, cause, tpgn, tmp_path):
    (tmp_path / "broken.py").write_text("import os\n1 / 0\n")
    assert cause in tpgn("export", f"--import={given}", status=1, cwd=tmp_path).stderr
