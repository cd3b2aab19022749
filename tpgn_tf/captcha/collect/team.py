"""The team's link, and who has seen which photo, kept beside the captions to outlast a restart."""

import collections
import contextlib
import dataclasses
import json
import secrets
from pathlib import Path

from tpgn_tf.io import files
from tpgn_tf.io.formats import Format

FORMAT = Format("tpgn-tf captcha team", 1)


@dataclasses.dataclass
class Describer:
    """`seen` has what this browser wrote of each photo, which is nothing if it skipped it."""

    seen: dict[str, list[str]] = dataclasses.field(default_factory=dict)

    @property
    def written(self) -> int:
        return sum(map(len, self.seen.values()))


class Team:
    """JSON Lines: the key of the link, and then a line for each photo that someone has seen."""

    def __init__(self, captions: Path) -> None:
        self._path = captions.with_name(f".{captions.name}.team")
        self._describers: dict[str, Describer] = collections.defaultdict(Describer)
        if not self._path.exists():
            stamped = FORMAT.stamp({"key": secrets.token_urlsafe(16)})
            files.write_text(self._path, json.dumps(stamped), private=True)
        head, *lines = self._path.read_bytes().split(b"\n")
        self.key: str = FORMAT.parse(head, self._path)["key"]
        if lines and not captions.exists():  # The team starts again, with the same link.
            files.write_bytes(self._path, head)
            return
        for line in lines:
            with contextlib.suppress(ValueError):  # Blank, or cut short by a kill.
                self._note(*json.loads(line))

    def describer(self, name: str) -> Describer:
        return self._describers.get(name, Describer())

    def saw(self, name: str, photo: str, caption: str) -> None:
        self._note(name, photo, caption)
        with files.writing(self._path), self._path.open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps([name, photo, caption]))

    def _note(self, name: str, photo: str, caption: str) -> None:
        self._describers[name].seen.setdefault(photo, []).extend(filter(None, [caption]))
