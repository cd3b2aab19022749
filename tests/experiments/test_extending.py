"""Follows docs/extending.md."""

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

PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text()
MODULE, COMMANDS, _ = re.findall(r"```\w+\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.skipif(not shutil.which("java"), reason="Java is not installed")
def test_an_outside_cell_and_architecture_train_resume_caption_score_and_export(tmp_path):
    assert len(MODULE.splitlines()) <= 40
    (tmp_path / "my_models.py").write_text(MODULE)
    backbone = catalogue.resolve(str(photo_model.save_backbone(tmp_path / "backbone")), 16)
    tiny.dataset(tmp_path / "data", backbone=backbone, width=12)
    photo_model.picture(0).save(tmp_path / "photo.jpg")
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["sh", "-ec", COMMANDS], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Resuming") == done.stdout.count("CIDEr") == 2

    captions = re.findall(r"^photo.jpg\t(.+)$", done.stdout, re.MULTILINE)
    for run, caption in zip(["normed", "gru"], captions, strict=True):
        served = tf.saved_model.load(tmp_path / "runs" / run / "export" / "1")
        photo = tf.constant([(tmp_path / "photo.jpg").read_bytes()])
        assert served.signatures["serving_default"](photo)["caption"][0] == caption
        with pytest.raises(TpgnError, match=r"model\.npz: .*`import`"):
            load(tmp_path / "runs" / run)
    with np.load(tmp_path / "runs" / "normed" / "model.npz") as stored:
        assert np.abs(stored["decoder/rnn/cell/norm/beta"]).min() > 0


@pytest.mark.parametrize(
    ("given", "cause"), [("nowhere", "no such module"), ("broken.py", "line 2: ZeroDivisionError")]
)
def test_a_module_that_cannot_be_imported_is_explained(given, cause, tpgn, tmp_path):
    (tmp_path / "broken.py").write_text("import os\n1 / 0\n")
    assert cause in tpgn("export", f"--import={given}", status=1, cwd=tmp_path).stderr
