"""Continues a file of captions: its rows stay as they are, and new photos are added to it."""

import collections
import functools
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tpgn_tf.io import files, progress
from tpgn_tf.io.journal import Journal
from tpgn_tf.results import Caption
from tpgn_tf.writers import caption_files
from tpgn_tf.writers.rows import Row, Source, options_text, rows_of

_WEIGHTS = re.compile(r"(^| )weights=\w+")


class Output:
    """New rows gather in a journal, and `finish` adds them. Use it under `files.lock_file(path)`.

    A row's `image` is the photo's path from the folder in which the file's first run was started.
    Where that is not the file's own folder, `relative_to` leads there. So a photo is known again
    by any path, from any working folder, and two photos never share a name.

    Args:
      images: The photos of this run.
      overwrite: Replace the file, with these photos alone.
      are_paths: If false, they are names from a file of features, and are taken as they are.
    """

    def __init__(
        self,
        path: Path,
        source: Source,
        images: Iterable[str],
        overwrite: bool = False,
        are_paths: bool = True,
    ) -> None:
        self._path, self._source = path, source
        self._overwrite, self._are_paths = overwrite, are_paths
        self._home, self._working = str(files.real_path(path).parent), os.path.realpath(".")
        self._real = functools.cache(os.path.realpath)
        saved = self._saved_rows()
        self.journal = Journal(path, source._asdict(), overwrite, self._from_version_1)
        entries = list(self.journal.entries.values())
        self._folders = self._find_folders([*saved, *(entry["rows"][0] for entry in entries)])
        self._saved = self._by_photo(saved)
        self._new = {self._key_of(entry["rows"][0]): entry for entry in entries}
        if overwrite:
            wanted = set(map(self.key, images))
            self._new = {key: entry for key, entry in self._new.items() if key in wanted}

    def key(self, image: str, folder: str = "") -> str:
        """The same for every path to one photo. A link to a file is a photo in its own right."""
        if self._are_paths:
            parent, name = os.path.split(os.path.join(folder, image))
            image = os.path.normcase(os.path.join(self._real(parent), name))
        return caption_files.escaped(image)

    def rows(self, image: str) -> list[Row]:
        """Those that the file has for a photo, or that a stopped run made of it as it is now."""
        key = self.key(image)
        entry = self._new.get(key)
        usable = entry and self._stamp(image) in (entry["stamp"], None)
        return self._saved.get(key) or (entry["rows"] if entry and usable else [])

    def add(self, image: str, rows: Sequence[Row]) -> None:
        place = {"image": image}
        if self._are_paths and not os.path.isabs(image):
            folder = next(reversed(self._folders.values()), self._working)
            if folder != self._working:
                parent, name = os.path.split(image)
                place["image"] = _relative(os.path.join(self._real(parent), name), folder)
            if folder != self._home:
                place["relative_to"] = _relative(folder, self._home)
        entry = {"stamp": self._stamp(image), "rows": [row | place for row in rows]}
        self.journal.add(self.key(image), entry)
        self._new[self.key(image)] = entry

    def finish(self) -> None:
        """Reads the file again first, since a person may have saved it during the run."""
        if self._new:
            file = self._open()
            saved = self._by_photo(file.rows)
            new = [entry["rows"] for key, entry in self._new.items() if key not in saved]
            if new:
                file.add([row for rows in new for row in rows])
        self.journal.remove()

    def _saved_rows(self) -> list[Row]:
        rows = self._open().rows
        if unnamed := sum(not row.get("model") for row in rows):
            progress.say(f"{self._path}: {unnamed:,} of its rows name no model. They are kept.")
        return rows

    def _open(self) -> caption_files.CaptionFile:
        file = caption_files.kind_of(self._path)(self._path, keep=not self._overwrite)
        ours = Source(*map(caption_files.escaped, self._source))
        for row in file.rows:
            theirs = Source(*(caption_files.escaped(_text(row, name)) for name in Source._fields))
            if any(cell and cell != own for cell, own in zip(theirs, ours, strict=True)):
                raise self._source.refusal(self._path, theirs)
        return file

    def _find_folders(self, rows: Iterable[Row]) -> dict[str, str]:
        """Where each `relative_to` leads.

        A file that was moved, or that has no such column, may find none of its photos there. If
        its names then fit from the working folder, that is meant.
        """
        names, folders = collections.defaultdict(list), {}
        for row in rows if self._are_paths else ():
            if (image := _text(row, "image")) and not os.path.isabs(image):
                names[_text(row, "relative_to")].append(image)
        for relative_to, images in names.items():
            folder = self._real(os.path.join(self._home, relative_to))
            lost = os.path.isdir(folder) and not _has_any(folder, images)
            folders[relative_to] = self._working if lost and _has_any(".", images) else folder
        return folders

    def _key_of(self, row: Row) -> str:
        relative_to = _text(row, "relative_to")
        folder = self._folders.get(relative_to) or os.path.join(self._home, relative_to)
        return self.key(_text(row, "image"), folder)

    def _by_photo(self, rows: Iterable[Row]) -> dict[str, list[Row]]:
        grouped = collections.defaultdict(list)
        for row in rows:
            grouped[self._key_of(row)].append(row)
        return grouped

    def _stamp(self, image: str) -> str | None:
        try:
            status = os.stat(image) if self._are_paths else None
        except OSError:
            return None
        return status and f"{status.st_size} {status.st_mtime_ns}"

    def _from_version_1(self, head: Any, entries: dict[str, Any]) -> dict[str, Any] | None:
        """It knew no digest of the weights, so its rows state no options."""
        if not isinstance(head, dict) or not {"model", "trained"} <= head.keys():
            return None
        model = "+".join(Path(name).name for name in head["model"])
        others = head.keys() - {"model", "trained", "backbone_path", "precision"}
        options = options_text({name: head[name] for name in others})
        if (model, options) != (self._source.model, _WEIGHTS.sub("", self._source.options)):
            if self._overwrite or "server" in head:  # Its URL may hold a password.
                return None
            raise self._source.refusal(Path(f"{self._path}.unfinished"), Source(model, options))
        upgraded = {}
        for key, made in entries.items():
            size, time, image = key.split(" ", 2)
            rows = rows_of(image, [Caption(*fields) for fields in made], Source(model, ""))
            upgraded[image] = {"stamp": f"{size} {time}", "rows": rows}
        return upgraded


class JournalOnly(Output):
    """The journal alone, for a run that saves its captions elsewhere."""

    def _saved_rows(self) -> list[Row]:
        return []

    def finish(self) -> None:
        self.journal.remove()


def _text(row: Row, column: str) -> str:
    return str(row.get(column) or "")


def _has_any(folder: str, names: Iterable[str]) -> bool:
    return any(os.path.lexists(os.path.join(folder, name)) for name in names)


def _relative(path: str, start: str) -> str:
    try:
        return os.path.relpath(path, start)
    except ValueError:  # It is on another drive.
        return path
