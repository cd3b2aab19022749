"""The folder of versions that a server follows. Imports no TensorFlow."""

import gc
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.io import progress
from tpgn_tf.litert.folder import is_export
from tpgn_tf.serving.predict_json import Inputs

_POLL_SECONDS = 1.0


class Servable:
    """One loaded version.

    Attributes:
      digest: Of its weights.
      inputs: Those of each signature.
      pattern_tags: The tags that a pattern may have. Empty if the model follows no pattern.
      signature_defs: As TF Serving's metadata route gives them.
    """

    version: int
    digest: str
    inputs: dict[str, Inputs]
    pattern_tags: Sequence[str]
    signature_defs: dict[str, Any]

    def run(self, signature: str, rows: list[dict[str, Any]]) -> dict[str, np.ndarray]:
        """Every output has a row for each row of inputs. Strings are bytes."""
        raise NotImplementedError


class Versions:
    """Serves the highest number in a folder, as TF Serving does: a new one once it is warm.

    Args:
      load: Opens a version, from its folder and its number.

    Attributes:
      current: A request keeps the one that it began with.
    """

    def __init__(self, folder: Path, load: Callable[[Path, int], Servable]) -> None:
        self._folder, self._open = folder, load
        self._tried: object = None
        if _is_version(folder):  # One version, which stays.
            number = int(folder.name) if folder.name.isdecimal() else 1
            self.current = load(folder, number)
        else:
            self._tried, self.current = self._newest(), self._load(max(version_numbers(folder)))

    def follow(self, stop: threading.Event) -> None:
        while self._tried and not stop.wait(_POLL_SECONDS):
            self.refresh()

    def refresh(self) -> None:
        """A version that does not load is tried again once its files have changed."""
        try:
            if (newest := self._newest()) and newest != self._tried:
                self._tried = newest
                if newest[0] != self.current.version:
                    self.current = self._load(newest[0])
                    progress.say(f"Now serving version {newest[0]}.")
                    gc.collect()
        except (TpgnError, OSError) as error:
            progress.warn(f"still serving version {self.current.version}. {error}")

    def _newest(self) -> tuple[int, int] | None:
        """Its number, and its size so far."""
        if not (numbers := version_numbers(self._folder)):
            return None
        paths = numbers[max(numbers)].rglob("*")
        return max(numbers), sum(path.stat().st_size for path in paths if path.is_file())

    def _load(self, number: int) -> Servable:
        return self._open(version_numbers(self._folder)[number], number)


def version_numbers(export_dir: Path) -> dict[int, Path]:
    paths = export_dir.iterdir() if export_dir.is_dir() else ()
    return {int(path.name): path for path in paths if path.name.isdecimal()}


def given_export(models: Sequence[str]) -> tuple[str, Path] | None:
    """The name and the folder of an export, if that is what `models` names."""
    folders = [path for path in map(Path, models) if _is_version(path) or version_numbers(path)]
    if not folders:
        return None
    if len(models) > 1:
        raise UsageError(f"{folders[0]} is an export, so it joins no ensemble. Give it alone.")
    whole = folders[0].resolve()
    return (whole.parent if whole.name.isdecimal() and _is_version(whole) else whole).name, whole


def _is_version(folder: Path) -> bool:
    return (folder / "saved_model.pb").exists() or is_export(folder)
