"""Mends a row that has too many or too few cells, where only one reading fits."""

import re

from tpgn_tf.data.captions import cells
from tpgn_tf.data.captions.columns import Columns


def guessed(row: list[str], width: int, separator: str) -> list[str]:
    """The likeliest reading, by which to choose the columns when no row is whole."""
    glued = _glued(row, separator)
    if len(glued) == width:
        return glued
    return [*_padded(row, width)[: width - 1], separator.join(row[width - 1 :])]


class Mender:
    """Goes by the columns that were chosen, and by the rows that are `whole`."""

    def __init__(self, columns: Columns, whole: list[list[str]], separator: str) -> None:
        self._columns, self._separator, self._width = columns, separator, len(whole[0])
        # In prose a space follows a comma. That says nothing where one follows every separator.
        self._spaced = [
            len(whole) > 1 and 2 * sum(row[at].startswith(" ") for row in whole) > len(whole)
            for at in range(self._width)
        ]

    def mended(self, row: list[str]) -> list[str] | None:
        """The row at the table's width, or None."""
        if len(row) > self._width:
            return self._shortened(row)
        if len(row) < self._width and not any(
            _padded(row, self._width)[at].strip() for at in self._columns.captions
        ):
            return self._lengthened(row)
        return None if self._runs_on(row) else _padded(row, self._width)

    def _runs_on(self, row: list[str]) -> bool:
        after = self._columns.captions[-1] + 1
        free = after < len(row) and after not in (self._columns.photo, self._columns.split)
        return free and not self._spaced[after] and bool(re.match(r" [a-z]", row[after]))

    def _shortened(self, row: list[str]) -> list[str] | None:
        columns, width, excess = self._columns, self._width, len(row) - self._width
        if any(cells.is_photo(cell.rpartition("\r")[2]) for cell in row if "\r" in cell):
            return None  # Two rows have run together.
        glued = _glued(row, self._separator, columns.captions[0] + 1)
        if not any(self._spaced) and len(glued) >= width and not _has_text(glued[width:]):
            return glued[:width]
        if not _has_text(row[width:]):
            return None if self._runs_on(row) else row[:width]
        at = columns.captions[0]
        if columns.captions != [at] or (at < width - 1 and columns.prose != [at]):
            return None
        caption = self._separator.join(row[at : at + excess + 1]).rstrip(self._separator)
        return [*row[:at], caption, *row[at + excess + 1 :]]

    def _lengthened(self, row: list[str]) -> list[str] | None:
        """The caption's cell is missing, and the caption may be in that of a name or a number."""
        columns, row = self._columns, _padded(row, self._width)
        strays = [
            at
            for at, cell in enumerate(row)
            if at not in columns.prose and len(cells.words(cell)) > 1
        ]
        if not strays:
            return (
                row if cells.is_photo(row[columns.photo]) or " " not in row[columns.photo] else None
            )
        first, rest = row[strays[0]].split(maxsplit=1)
        if len(strays) > 1 or (strays[0] == columns.photo and not cells.is_photo(first)):
            return None
        if strays[0] != columns.photo and not first.isdecimal():
            first, rest = "", row[strays[0]]
        row[strays[0]], row[columns.captions[0]] = first, rest
        return row


def _glued(row: list[str], separator: str, start: int = 1) -> list[str]:
    """Joins each cell that starts with a space to the one before it, unless that is a photo."""
    glued = row[:start]
    for cell in row[start:]:
        if cell.startswith(" ") and not cells.is_photo(glued[-1]) and not cells.is_photo(cell):
            glued[-1] += separator + cell
        else:
            glued.append(cell)
    return glued


def _padded(row: list[str], width: int) -> list[str]:
    return row + [""] * (width - len(row))


def _has_text(row: list[str]) -> bool:
    return any(map(str.strip, row))
