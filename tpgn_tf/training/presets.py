"""Presets: absl flag files of training settings. Imports no TensorFlow."""

import importlib.resources
import os
from pathlib import Path
from typing import Any

from absl import flags

from tpgn_tf.errors import UsageError
from tpgn_tf.settings import define_flag
from tpgn_tf.training.config import every_field

_FOLDER = Path(str(importlib.resources.files("tpgn_tf.experiments") / "presets"))
# A user's preset may hold these flags too.
NO_SETTINGS = ("init_from", "glove", "data_dir", "run_dir", "import", "checkpoint_seconds")


def names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.flags"))


def locate(preset: str | os.PathLike[str]) -> Path:
    """The file of a bundled preset, or else the file of this name."""
    for path in (_FOLDER / f"{preset}.flags", Path(preset)):
        if path.is_file():
            return path
    raise UsageError(f"`preset={preset}` is no file, and none of {', '.join(names())}.")


def read(preset: str | os.PathLike[str]) -> dict[str, Any]:
    """The value of each of its flags."""
    path, values = locate(preset), flags.FlagValues()
    for field in every_field().values():
        define_flag(field, values=values)
    for name in NO_SETTINGS:
        flags.DEFINE_string(name, None, name, values)
    try:
        others = values(["", f"--flagfile={path}"])[1:]
    except (flags.Error, UnicodeError) as error:
        raise UsageError(f"{path}: {error}") from None
    if others:
        raise UsageError(f"{path}: {others[0]!r} is no flag. Write one flag a line.")
    return {name: values[name].value for name in values if values[name].present}
