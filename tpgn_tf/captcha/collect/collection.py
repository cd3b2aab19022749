"""A folder of photos, and the captions file that a team fills by describing them."""

import codecs
import collections
import contextlib
import json
import random
import re
import threading
from collections.abc import Collection, Sequence
from pathlib import Path

from tpgn_tf.captcha.collect.team import Team
from tpgn_tf.captcha.pool import intake
from tpgn_tf.data.captions.reader import read_captions
from tpgn_tf.data.photo_names import PhotoIndex
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import files, progress, spreadsheet
from tpgn_tf.text.cleaning import clean_caption
from tpgn_tf.vision import photo_reader

_COLUMNS = ("image", "caption")
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_BLANK = "\ufeff \t\r\n"
_UTF_16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class PhotoCollection:
    """Hands out the least-described photos, and appends descriptions. Threads may share it.

    Args:
      path: The captions file: a table if it ends in .csv or .tsv, and otherwise JSON Lines.

    Attributes:
      counts: The number of descriptions of each photo, by the name written for it.
    """

    def __init__(self, folders: Sequence[Path], path: Path) -> None:
        index = PhotoIndex(folders)
        self._path, self._separator = path, _SEPARATORS.get(path.suffix.lower())
        self._paths = _named_photos(folders)
        self._lock = threading.Lock()
        self.counts = dict.fromkeys(self._paths, 0)

        path.parent.mkdir(parents=True, exist_ok=True)
        with files.blocking_lock(path):  # Also shows now that we can write.
            described = self._read()[0].strip(_BLANK) not in ("", self._header().strip())
            self.team = Team(path)
        names = {photo.resolve(): name for name, photo in self._paths.items()}
        for entry in read_captions([path]) if described else ():
            if (found := index.find(entry.name)) and (name := names.get(found.resolve())):
                self.counts[name] += len(entry.captions)

    def next_photo(self, seen: Collection[str]) -> str | None:
        """One of the least-described photos that is not in `seen`, or None if there is none."""
        while True:
            with self._lock:
                waiting = {name: n for name, n in self.counts.items() if name not in seen}
            if not waiting:
                return None
            fewest = min(waiting.values())
            # At random, so that people who work at the same time seldom get the same photo.
            name = random.choice([name for name, count in waiting.items() if count == fewest])
            try:
                photo_reader.read_photo(self._paths[name])
            except TpgnError as error:
                progress.warn(str(error))
                with self._lock:
                    self.counts.pop(name, None)
            else:
                return name

    def has(self, name: str) -> bool:
        return self._paths[name].exists()

    def picture(self, name: str) -> bytes:
        """The photo as visitors will see it."""
        return intake.display_copy(self._paths[name])

    def add(self, name: str, caption: str) -> None:
        """Appends a description, atomically. Every byte that is in the file stays as it is."""
        with self._lock, files.blocking_lock(self._path):
            text, encoding = self._read()
            if not text.strip(_BLANK):
                # A byte-order mark tells spreadsheets the encoding. Our JSON is ASCII.
                text = "\ufeff" + self._header() if self._separator else ""
            # In a captions file, a bar stands between two captions.
            line = self._line(name, clean_caption(caption).replace("|", "/"))
            if text and not text.endswith("\n"):
                line = "\n" + line
            if "\r\n" in text:
                line = line.replace("\n", "\r\n")
            files.write_bytes(self._path, (text + line).encode(encoding), private=True)
            self.counts[name] = self.counts.get(name, 0) + 1

    def _read(self) -> tuple[str, str]:
        """The file's text, which our lines must be able to follow, and its encoding.

        The encoding is never guessed: after a wrong guess, no one encoding would fit all the rows.
        """
        content = self._path.read_bytes() if self._path.exists() else b""
        encoding = _UTF_16.get(content[:2], "utf-8")
        try:
            text = content.decode(encoding)
        except UnicodeError:
            raise TpgnError(
                f"{self._path}: is not Unicode, so nothing can be added safely. Save it as UTF-8 "
                '("CSV UTF-8" in a spreadsheet), or name a new file.'
            ) from None
        first = text.lstrip(_BLANK).partition("\n")[0].strip()
        if first and not self._is_ours(first):
            raise TpgnError(
                f"{self._path}: its first line is not one that captcha_collect writes, so nothing "
                "can be added safely. Name a new file; captcha_pool takes several."
            )
        return text, encoding

    def _is_ours(self, first_line: str) -> bool:
        if self._separator:
            return first_line.replace('"', "").lower() == self._header().strip()
        with contextlib.suppress(ValueError, AttributeError, RecursionError):
            return json.loads(first_line).keys() >= set(_COLUMNS)
        return False

    def _header(self) -> str:
        return self._line(*_COLUMNS) if self._separator else ""

    def _line(self, name: str, caption: str) -> str:
        if not self._separator:
            return json.dumps({"image": name, "caption": caption}) + "\n"
        return spreadsheet.row([name, caption], self._separator)


def _named_photos(folders: Sequence[Path]) -> dict[str, Path]:
    """Names each photo by its path below its folder, or among several folders, from it."""
    named = collections.defaultdict(set)
    for folder in folders:
        prefix = f"{folder.resolve().name}/" if len(folders) > 1 else ""
        for path in photo_reader.find_photos([folder]):
            name = prefix + path.relative_to(folder).as_posix()
            if not re.search(r"[\x00-\x1f\ud800-\udfff]", name):
                named[name].add(path.absolute())
            else:
                progress.warn(f"{str(path)!r} cannot be named in a captions file. Rename it.")
    if not named:
        raise TpgnError(f"{', '.join(map(str, folders))}: holds no photos. Check `images`.")
    for name, paths in named.items():
        if len(paths) > 1:
            raise TpgnError(f"Two photos would be named {name}. Give `images` their common folder.")
    return {name: paths.pop() for name, paths in named.items()}
