"""The captions that a run has made so far, from which it goes on after a stop."""

import contextlib
import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tpgn_tf.io import files, progress
from tpgn_tf.results import Caption


class Journal:
    """JSON Lines: the run's settings, and then a line for each photo as it is done.

    A line that a kill cut short is passed over. So is a photo that has changed since.

    Args:
      settings: All that decides the captions. A journal of other settings is begun again.
    """

    def __init__(self, path: Path, settings: dict[str, Any]) -> None:
        self._path, self._head = path, json.dumps(settings, sort_keys=True)
        self._done: dict[str, list[Caption]] = {}
        head, *lines = path.read_text("ascii", "replace").split("\n") if path.exists() else [""]
        self._begun = head == self._head
        if head and not self._begun:
            progress.say(f"{path}: is of a run with another model or options, so this starts anew.")
        for line in lines if self._begun else ():
            with contextlib.suppress(ValueError, TypeError):
                key, captions = json.loads(line)
                self._done[key] = [Caption(t, p, tuple(w), *rest) for t, p, w, *rest in captions]

    def get(self, photo: Path) -> list[Caption] | None:
        return self._done.get(_key(photo)) if self._done and photo.exists() else None

    def add(self, photo: Path, captions: Sequence[Caption]) -> None:
        if not self._begun:
            files.write_text(self._path, self._head)
            self._begun = True
        with files.writing(self._path), self._path.open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps([_key(photo), list(map(dataclasses.astuple, captions))]))

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)


def _key(photo: Path) -> str:
    status = photo.stat()
    return f"{status.st_size} {status.st_mtime_ns} {photo.absolute()}"
