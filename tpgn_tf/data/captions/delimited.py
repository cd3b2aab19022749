"""Splits delimited text into rows, whether or not its writer quoted the cells."""

import csv
from collections.abc import Iterator

from tpgn_tf.data.photos import photo_names

_MAX_LINES_IN_A_ROW = 100


def rows(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yields each row that is not empty, with the number of its first line."""
    start = 0
    while start < len(lines):
        cells, length = lines[start].split(separator), 1
        if '"' in lines[start]:
            cells, length = _quoted_row(lines, start, separator) or (cells, length)
        if any(map(str.strip, cells)):
            yield start + 1, cells
        start += length


def _quoted_row(lines: list[str], start: int, separator: str) -> tuple[list[str], int] | None:
    """Reads a row as CSV. Gives None where its quotes are part of the text, as in `"Stop" sign`."""
    ahead = lines[start : start + _MAX_LINES_IN_A_ROW]
    reader = csv.reader(
        (line.replace("\r", " ").rstrip(" ") + "\n" for line in ahead),
        delimiter=separator,
        skipinitialspace=True,
        strict=True,
    )
    try:
        cells = next(reader)
    except csv.Error:
        return None
    # A stray quote must not swallow the rows up to the next one.
    swallowed = (line for cell in cells for line in cell.split("\n")[1:] if separator in line)
    if any(photo_names.has_extension(c.strip()) for s in swallowed for c in s.split(separator)):
        return None
    if reader.line_num == 1 and len(plain := ahead[0].split(separator)) == len(cells):
        # Keeps the space after a comma, in case the comma turns out to belong to a caption.
        cells = [
            raw if raw.lstrip() == cell else cell for raw, cell in zip(plain, cells, strict=True)
        ]
    return cells, reader.line_num
