"""What a long job has done so far, from which it goes on after a stop."""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tpgn_tf.errors import TpgnError
from tpgn_tf.io import files
from tpgn_tf.io.formats import Format

FORMAT = Format("tpgn-tf journal", 2)
_ENDING = ".unfinished"
_NAME_BYTES = 255


class Journal:
    """`OUTPUT.unfinished`, in JSON Lines: the job's settings, and then a line for each entry.

    Use it under `files.lock_file(output)`. It is as private as the output is.

    Args:
      output: The file that the job writes when it is done.
      settings: All that decides the entries. The journal of other settings is refused.
      overwrite: Begin again, in place of that refusal.
      upgrade: Turns the first line and the entries of version 1, which has no stamp, into entries
        for these settings, or into None if they are for others.

    Attributes:
      entries: Each key's latest JSON value. A line that a kill cut short is passed over.
    """

    def __init__(
        self,
        output: Path,
        settings: dict[str, Any],
        overwrite: bool = False,
        upgrade: Callable[[Any, dict[str, Any]], dict[str, Any] | None] = lambda *_: None,
    ) -> None:
        self._output = files.real_path(output)
        self._head = json.loads(json.dumps(FORMAT.stamp({"settings": settings})))
        self._begun = False
        name = os.fsencode(self._output.name)
        if len(name) + len(_ENDING) > _NAME_BYTES:
            name = hashlib.sha256(name).hexdigest().encode()
        self.path = self._output.with_name(os.fsdecode(name) + _ENDING)
        self.entries: dict[str, Any] = {}
        if self.path.is_dir():
            raise TpgnError(f"{self.path}: is a folder, where a file must go. Move it away.")
        if not (self.path.exists() and self.path.stat().st_size):
            return
        head, entries = self._read()
        if (usable := entries if head == self._head else upgrade(head, entries)) is not None:
            self.entries = usable
        elif not overwrite:
            ours = isinstance(head, dict) and head.get("format") == FORMAT.name
            theirs = f" ({json.dumps(head.get('settings'))})" if ours else ""
            raise TpgnError(
                f"{self.path}: holds the work of a stopped run with other settings{theirs}. Run "
                "that command again to finish it, or give `overwrite` to discard it."
            )

    def _read(self) -> tuple[Any, dict[str, Any]]:
        head, entries = None, {}
        with self.path.open("rb") as lines:
            with contextlib.suppress(ValueError):
                head = json.loads(next(lines))
            for line in lines:
                with contextlib.suppress(ValueError, TypeError):
                    key, entries[key] = json.loads(line)
        return head, entries

    def add(self, key: str, value: Any) -> None:
        if not self._begun:
            lines = map(json.dumps, [self._head, *self.entries.items()])
            files.write_bytes(self.path, "\n".join(lines).encode(), like=self._output)
            self._begun = True
        with files.writing(self.path), self.path.open("a", encoding="ascii") as journal:
            journal.write("\n" + json.dumps([key, value]))
        self.entries[key] = value

    def remove(self) -> None:
        """Call it once the output is written."""
        self.path.unlink(missing_ok=True)
