"""The three kinds of file that hold rows. Each adds to a file without changing what is in it."""

import collections
import contextlib
import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tpgn_tf.data import photo_names
from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.io import files, spreadsheet, text_files
from tpgn_tf.writers.rows import COLUMNS, Row, tags_text

_COCO_NAME = re.compile(r"(?:coco_[a-z]+\d{4}_)?(\d{12})")
_TAG = re.compile(r"\s*([^,]+) (-?\d+\.\d+)(?:,|$)")
_NUMBERS = ("log_prob", "confidence")
_TITLE_LINES = 20


class CaptionFile:
    """One that `tpgn caption` wrote, and that a person may have edited and saved again since.

    Args:
      keep: If false, what the file holds is not read, and `add` replaces it.

    Raises:
      TpgnError: The file is damaged, or holds something else than generated captions.
    """

    def __init__(self, path: Path, keep: bool = True) -> None:
        self.path = path
        content = path.read_bytes() if keep and path.exists() else b""
        self._encoding = text_files.encoding_of(content)
        try:
            self._text = content.decode(self._encoding)
        except UnicodeError:
            raise self._foreign() from None
        if not self._text.strip():
            self._text = ""
        self.rows = self._read()
        if self.rows and not any(map(self._is_generated, self.rows)):
            raise self._foreign()

    def add(self, rows: Sequence[Row]) -> None:
        """Writes the file again, atomically, with these rows at its end."""
        raise NotImplementedError

    def _read(self) -> list[Row]:
        raise NotImplementedError

    def _is_generated(self, row: Row) -> bool:
        return {"image", "caption"} <= row.keys() and bool({"log_prob", "options"} & row.keys())

    def _foreign(self) -> TpgnError:
        return UsageError(
            f"`output={self.path}` exists, and is no file of generated captions. {files.REPLACE}"
        )

    def _damaged(self, line: int, cause: object) -> TpgnError:
        return TpgnError(
            f"{self.path}, line {line}: cannot be read ({cause}). Fix it, so that the file can be "
            "continued, or name a new file."
        )

    def _write(self, old: str, new: str, newline: str) -> None:
        """In the file's own encoding, unless that lacks one of the new characters."""
        if old and not old.endswith(("\n", "\r")):
            old += newline
        try:
            content = (old + escaped(new)).encode(self._encoding)
        except UnicodeError:
            content = (old + escaped(new)).encode("utf-8-sig")
        files.write_bytes(self.path, content)


class Table(CaptionFile):
    """CSV. New rows take the file's separator, line ending, decimal mark and order of columns."""

    def _read(self) -> list[Row]:
        self._lines = io.StringIO(self._text, newline="").readlines()
        self._separator, self._decimal_mark = ",", "."
        self._records: list[tuple[int, list[str]]] = []  # Each one's last line, and its cells.
        if not self._text:
            self._encoding = "utf-8-sig"  # The byte-order mark tells a spreadsheet the encoding.
            return []
        start, self._separator = self._find_headings()
        spaced = f"{self._separator} " in self._lines[start]
        reader = csv.reader(
            self._lines[start:], delimiter=self._separator, skipinitialspace=spaced, strict=True
        )
        try:
            self._records += ((start + reader.line_num - 1, cells) for cells in reader)
        except csv.Error as error:
            line = self._records[-1][0] + 2 if self._records else start + 1
            raise self._damaged(line, error) from None
        headings = _headings(self._records[0][1])
        return [self._row(headings, cells) for _, cells in self._records[1:] if any(cells)]

    def _find_headings(self) -> tuple[int, str]:
        for number, line in enumerate(self._lines[:_TITLE_LINES]):
            for separator in ",;\t|":
                with contextlib.suppress(csv.Error):
                    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                    if {"image", "caption"} <= set(_headings(cells)):
                        return number, separator
        raise self._foreign()

    def _row(self, headings: list[str], cells: list[str]) -> Row:
        row: Row = dict(zip(headings, map(spreadsheet.unguarded, cells), strict=False))
        for name in row.keys() & _NUMBERS:
            with contextlib.suppress(ValueError):
                cell, row[name] = row[name], float(row[name].replace(",", "."))
                if "," in cell:
                    self._decimal_mark = ","
        if tags := _TAG.findall(row.get("tags", "")):
            row["tags"] = [[word, float(score)] for word, score in tags]
        return row

    def add(self, rows: Sequence[Row]) -> None:
        lines, records = list(self._lines), self._records
        newline = (_ending(lines[records[0][0]]) if records else "") or "\n"
        width = max((len(cells) for _, cells in records), default=0)
        headings = _headings(records[0][1]) if records else []
        added = [c for c in COLUMNS if c not in headings and any(c in row for row in rows)]
        for number, (last, cells) in enumerate(records if added else ()):
            if cells:
                more = [""] * (width - len(cells)) + ([""] * len(added) if number else added)
                text = lines[last].rstrip("\r\n")
                lines[last] = self._separator.join([text, *more]) + _ending(lines[last])
        headings += [""] * (width - len(headings)) + added
        table = [[self._cell(row, heading) for heading in headings] for row in rows]
        new = (
            spreadsheet.row(cells, self._separator).removesuffix("\n") + newline
            for cells in (table if records else [headings, *table])
        )
        self._write("".join(lines), "".join(new), newline)

    def _cell(self, row: Row, heading: str) -> Any:
        value = tags_text(row) if heading == "tags" else row.get(heading, "")
        if isinstance(value, float):  # As a `str`, -3,5 would be guarded like a formula.
            return collections.UserString(str(value).replace(".", self._decimal_mark))
        return value


class JsonLines(CaptionFile):
    def _read(self) -> list[Row]:
        rows = []
        for number, line in enumerate(self._text.split("\n"), start=1):
            try:
                rows += [json.loads(line)] if line.strip() else []
            except (ValueError, RecursionError) as error:
                raise (self._damaged(number, "not JSON") if rows else self._foreign()) from error
        if not all(isinstance(row, dict) for row in rows):
            raise self._foreign()
        return rows

    def add(self, rows: Sequence[Row]) -> None:
        newline = "\r\n" if "\r\n" in self._text else "\n"
        self._write(self._text, "".join(json.dumps(row) + newline for row in rows), newline)


class CocoResults(CaptionFile):
    """COCO's own photos go by their number, as pycocotools needs, and any others by their name."""

    def _read(self) -> list[Row]:
        try:
            self._results = json.loads(self._text or "[]")
        except (ValueError, RecursionError) as error:
            if isinstance(error, json.JSONDecodeError) and '"file_name"' in self._text:
                raise self._damaged(error.lineno, error.msg) from None
            raise self._foreign() from None
        if not isinstance(self._results, list) or {*map(type, self._results)} - {dict}:
            raise self._foreign()
        return [
            result | {"image": result.get("file_name", result.get("image_id"))}
            for result in self._results
        ]

    def _is_generated(self, row: Row) -> bool:
        keys = {"image", "image_id", "caption", "file_name"}
        return keys == row.keys() or keys | {"options"} <= row.keys()

    def add(self, rows: Sequence[Row]) -> None:
        names = [row["image"] for row in rows]
        numbers = [_COCO_NAME.fullmatch(photo_names.stem(name)) for name in names]
        ids = [int(number[1]) for number in numbers if number]
        taken = {str(result.get("image_id")) for result in self._results}
        numbered = len(set(map(str, ids)) - taken) == len(rows)
        new = [
            {"image_id": image_id, "caption": row["caption"], "file_name": row["image"]}
            | {name: value for name, value in row.items() if name != "image"}
            for image_id, row in zip(ids if numbered else names, rows, strict=True)
        ]
        write_coco_results(self.path, [*self._results, *new])


KINDS = {".csv": Table, ".jsonl": JsonLines, ".json": CocoResults}


def kind_of(path: Path) -> type[CaptionFile]:
    if path.suffix.lower() not in KINDS:
        raise UsageError(f"`output={path}` must end in .csv, .jsonl or, for COCO results, .json.")
    return KINDS[path.suffix.lower()]


def escaped(text: str) -> str:
    """As a table holds it: the bytes of a file name that is not UTF-8 become escapes."""
    return text.encode("utf-8", "backslashreplace").decode()


def _headings(cells: list[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]


def _ending(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]


def write_coco_results(path: Path, results: Iterable[Mapping[str, Any]]) -> None:
    """Each has an "image_id" and a "caption". In ASCII: pycocotools reads in the locale's code."""
    files.write_text(path, "[\n" + ",\n".join(map(json.dumps, results)) + "\n]\n")
