"""Finds or makes the export that `tpgn serve` is asked for."""

import contextlib
import hashlib
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import filelock
import tensorflow as tf

from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.errors import UsageError
from tpgn_tf.io import progress
from tpgn_tf.models import ensemble, storage
from tpgn_tf.serving.export import export, version_numbers

_KEPT_EXPORTS = 4


def export_of(models: Sequence[str], backbone_path: Path | None) -> tuple[str, Path]:
    """The name to serve under, and a folder of versions or one version.

    A model or a run is exported into the user's cache, and found there the next time.
    """
    folders = [folder for folder in map(Path, models) if _is_export(folder)]
    if folders and len(models) > 1:
        raise UsageError(f"{folders[0]} is an export, so it joins no ensemble. Give it alone.")
    if folders:
        whole = folders[0].resolve()
        is_version = whole.name.isdecimal() and (whole / "saved_model.pb").exists()
        return (whole.parent if is_version else whole).name, folders[0]

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tpgn_tf", "exports")
    cache.mkdir(parents=True, exist_ok=True)
    folder, name = cache / _digest(models, backbone_path), ensemble.name_of(models)
    with filelock.FileLock(cache / ".lock"):
        if not version_numbers(folder):
            progress.say(f"Exporting {name} into {folder}. That is done once.")
            model = ensemble.load_captioner(models)
            export(model, DecodingOptions.for_model(model.spec), folder, backbone_path)
        folder.touch()
        by_age = sorted(filter(Path.is_dir, cache.iterdir()), key=os.path.getmtime)
        for old in by_age[:-_KEPT_EXPORTS]:
            with contextlib.suppress(OSError):
                shutil.rmtree(old)
    return name, folder / "1"


def _is_export(folder: Path) -> bool:
    return (folder / "saved_model.pb").exists() or bool(version_numbers(folder))


def _digest(models: Sequence[str], backbone_path: Path | None) -> str:
    """Of the weights, and of the code that would write their graph."""
    digest = hashlib.sha1(f"{tf.__version__} {backbone_path}".encode())
    for path in [*map(storage.locate, models), *sorted(Path(__file__).parents[1].rglob("*.py"))]:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
