import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import tpgn_tf

ROOT = Path(__file__).parent.parent


def test_a_wheel_holds_one_package_with_its_data_and_works_from_the_checkouts_root(tmp_path):
    source = tmp_path / "source"
    for name in ("tpgn_tf", "layers", "experiments", "saved_models"):
        shutil.copytree(
            ROOT / name,
            source / name,
            ignore=shutil.ignore_patterns("[0-9]*", "*_litert", "__pycache__"),
        )
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    wanted = {
        f"{'' if path.is_relative_to(source / 'tpgn_tf') else 'tpgn_tf/'}{path.relative_to(source)}"
        for path in source.glob("*/**/*")
        if path.is_file() and not path.name.startswith(".") and path.suffix != ".config"
    }
    build = "from setuptools import build_meta; build_meta.build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    assert next(tmp_path.glob("*.whl")).stat().st_size < 100 * 10**6
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == wanted
        wheel.extractall(tmp_path / "site")

    script = "import importlib.util as u; print(u.find_spec('tpgn_tf.layers').origin)"
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    origin = subprocess.check_output([sys.executable, "-c", script], cwd=source, env=env, text=True)
    assert Path(origin.strip()).is_relative_to(tmp_path / "site")


DOG = "flickr8k/images/2677656448_6b7e7702af.jpg", {"dog", "dogs"}
BUS = "coco_sample/images/000000252639.jpg", {"bus"}


@pytest.mark.parametrize(
    ("name", "megabytes", "photo", "subject"),
    [
        ("flickr8k_tpgn", 25, *DOG),
        ("flickr8k_tpgn_siglip", 25, *DOG),
        ("flickr8k_rrnn", 15, *DOG),
        ("coco_tpgn_siglip", 15, *BUS),
        ("coco_rrnn_siglip", 15, *BUS),
    ],
)
def test_a_bundled_model_is_small_has_a_card_and_sees_a_subject_of_its_kind(
    name, megabytes, photo, subject, real_data
):
    assert (ROOT / "saved_models" / name / "model.npz").stat().st_size <= megabytes * 10**6
    assert "tpgn train" in (ROOT / "saved_models" / name / "README.md").read_text()
    model = tpgn_tf.load(name)
    assert model.keras_model.confidence is not None
    assert subject & set(model.caption(real_data / photo, naming=False).words)


def test_the_bundled_autoencoder_gives_back_a_new_caption():
    autoencoder, text = tpgn_tf.load("coco_autoencoder"), "two red cows stand on a wet train"
    assert autoencoder.decode(autoencoder.encode([text])) == [text]
