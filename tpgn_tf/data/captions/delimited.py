"""Makes a table of CSV, TSV or lines of a name and a caption, however loosely they are written."""

import csv
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from tpgn_tf.data.captions import cells, headings
from tpgn_tf.data.captions.base import CaptionedPhoto, Reading, Refused, Table
from tpgn_tf.data.captions.cells import SENTENCE_WORDS
from tpgn_tf.io import progress, spreadsheet
from tpgn_tf.io.text_files import split_lines

_SEPARATORS = "\t;|, "  # A space separates only the name from its caption.
_NAME_AND_CAPTION = re.compile(
    r"([^\t,;|]{1,200}?\.(?i:jpe?g|png|webp)(?:#\w+)*|[^\s,;|]*[^\s,;|.):])(?::| [-–])? +([^\t]*)"
)
_SAMPLE = 50  # Rows.
_MAX_LINES_IN_A_ROW = 100

_Row = list[str]


def names_photos(text: str) -> bool:
    """Whether the text opens with rows that name photos, and not with lines of prose."""
    lines, reading = split_lines(text[:100_000]), Reading()
    rows = _sample(lines, _separator(lines, reading))
    start, header = _header(rows, reading)
    body = rows[start:] if header else rows
    key = re.compile(r"\S*(?:\d{5}\S*|#\d+)")  # A sentence may well begin with a count or a year.
    named = (len(r) > 1 and bool(any(map(cells.is_photo, r)) or key.fullmatch(r[0])) for r in body)
    return 2 * sum(named) > len(body)


def read(text: str, path: Path, reading: Reading) -> Table:
    """A column with no heading has its number as one."""
    lines = split_lines(text)
    separator = _separator(lines, reading)
    numbered = list(_rows(lines, separator))
    start, header = _header([row for _, row in numbered[:_SAMPLE]], reading)
    body = [(number, row) for number, row in numbered[start:] if row != header]
    fitter = _Fitter([row for _, row in body[:: len(body) // 200 + 1]], len(header), separator)
    names: list[str] = []
    for number, heading in itertools.zip_longest(range(1, fitter.width + 1), header, fillvalue=""):
        name = " ".join(str(heading).split()) or str(number)
        names.append(f"{name} {number}" if name in names else name)

    table, joined = Table(path, []), []
    for number, row in () if header else numbered[:start]:
        title = Refused("line above the table", separator.join(row), f"{path}, line {number}")
        table.malformed.append(CaptionedPhoto("", "", None, [], [title]))
    for number, row in body:
        if (fitted := fitter.fit(row)) is None:
            place = f"{path}, line {number}"
            table.malformed.append(_malformed(row, fitter.width, separator, place))
            continue
        if fitted is not row and _trimmed(fitted) != _trimmed(row):
            joined.append(number)
        values = (spreadsheet.unguarded(cell).strip() for cell in fitted)
        table.rows.append((f"line {number}", dict(zip(names, values, strict=True))))
    if joined:
        progress.say(
            f"{path}, line {joined[0]}: does not have {fitter.width} cells ({len(joined):,} such "
            "in all). What was cut off or run together was read as part of the caption."
        )
    return table


def _rows(lines: list[str], separator: str) -> Iterator[tuple[int, _Row]]:
    """Yields each row that is not empty or a rule, with the number of its first line."""
    start = 0
    while start < len(lines):
        line, length = lines[start], 1
        if separator == " ":
            match = _NAME_AND_CAPTION.fullmatch(line.strip())
            row = list(match.groups()) if match else [line]
        else:
            row = line.split(separator)
            if '"' in line:
                row, length = _quoted_row(lines, start, separator) or (row, length)
        if any(cell.strip(" \t\r\n\xa0-:=") for cell in row):
            yield start + 1, row
        start += length


def _quoted_row(lines: list[str], start: int, separator: str) -> tuple[_Row, int] | None:
    """Reads a row as CSV. Gives None where its quotes are part of the text, as in `"Stop" sign`."""
    padding = re.compile(rf'" +(?={re.escape(separator)}|$)')
    ahead = lines[start : start + _MAX_LINES_IN_A_ROW]
    spelled = (line.replace("\r", " ") for line in ahead)
    reader = csv.reader(
        (line + "\n" if '""' in line else padding.sub('"', line) + "\n" for line in spelled),
        delimiter=separator,
        skipinitialspace=True,
        strict=True,
    )
    try:
        row = next(reader)
    except csv.Error:
        return None
    # A stray quote must not swallow the rows up to the next one.
    swallowed = (line for cell in row for line in cell.split("\n")[1:] if separator in line)
    if any(cells.is_photo(cell) for line in swallowed for cell in line.split(separator)):
        return None
    if reader.line_num == 1 and len(plain := ahead[0].split(separator)) == len(row):
        # Keeps the space after a comma, in case the comma turns out to belong to a caption.
        row = [raw if raw.lstrip() == cell else cell for raw, cell in zip(plain, row, strict=True)]
    return row, reader.line_num


def _sample(lines: list[str], separator: str) -> list[_Row]:
    return [row for _, row in itertools.islice(_rows(lines, separator), _SAMPLE)]


def _separator(lines: list[str], reading: Reading) -> str:
    """The one that gives the most rows of data and known headings; then, of several cells."""

    def evidence(separator: str) -> tuple[int, int]:
        rows = _sample(lines, separator)
        data = sum(_is_data(row, reading) for row in rows)
        if separator == " ":
            return (data if 10 * data > 9 * len(rows) else 0), 0
        return data + max(map(_known, rows), default=0), sum(len(_glued(r)) > 1 for r in rows)

    return max(_SEPARATORS, key=evidence)


def _header(rows: list[_Row], reading: Reading) -> tuple[int, _Row]:
    """The index of the first row of data, and the headings if there are any. Titles come before."""
    is_data = [_is_data(row, reading) for row in rows]
    photos = (at for at, row in enumerate(rows) if is_data[at] and any(map(cells.is_photo, row)))
    known = [0 if is_data[at] else _known(rows[at]) for at in range(next(photos, len(rows)))]
    if any(known):
        at = known.index(max(known))
        while known[at + 1 : at + 2] == [known[at]]:  # The first was a title.
            at += 1
        return at + 1, rows[at]
    wide = [at for at, row in enumerate(rows) if len(_trimmed(row)) > 1]
    first = is_data.index(True) if any(is_data) else next(iter(wide), 0) + 1
    for at in reversed([at for at in wide if at < first]):
        if _may_be_headings(_trimmed(rows[at]), reading):
            return at + 1, rows[at]
    if not wide and rows and headings.is_known(rows[0][0]):
        return 1, rows[0]
    return next((at for at in wide if len(_glued(rows[at])) > 1 or is_data[at]), 0), []


def _known(row: _Row) -> int:
    return sum(map(headings.is_known, _trimmed(row))) if len(_trimmed(row)) > 1 else 0


def _may_be_headings(row: _Row, reading: Reading) -> bool:
    """They are short, and no ids, unless all are numbers, as a data frame's may be."""
    ids = (cell[:1].isdigit() or reading.matches(cell) for cell in row)
    prose = (len(cell.split()) > (1 if cell.endswith(".") else SENTENCE_WORDS) for cell in row)
    return "".join(row).isdecimal() or not (any(ids) or any(prose))


def _is_data(row: _Row, reading: Reading) -> bool:
    """Whether it names a photo, or has an id beside some words."""
    if len(row) < 2:
        return False
    keyed = any(cells.is_key(cell) or reading.matches(cells.name(cell)) for cell in row)
    worded = (len(cells.words(cell)) > 1 and not headings.is_known(cell) for cell in row)
    return any(map(cells.is_photo, row)) or (keyed and any(worded) and _known(row) < 2)


class _Fitter:
    """Fits a row that has too many or too few cells to the table, where only one reading does."""

    def __init__(self, sample: list[_Row], headed: int, separator: str) -> None:
        rows = [row for row in sample if len(row) > 1]
        self._separator = separator
        # In prose a space follows a comma. That says nothing where one follows every separator.
        self._spaced = 2 * sum(all(c.startswith(" ") for c in r[1:]) for r in rows) > len(rows)
        if not self._spaced or (not headed and not any(_is_data(r, Reading()) for r in rows)):
            rows = list(map(_glued, rows))
        fewest = min(map(len, rows), default=1)
        self.width = headed if headed and len(rows) < 2 else max(headed, fewest)
        whole = [row for row in rows if len(row) == self.width] or rows
        worded = {at for row in whole for at, cell in enumerate(row) if cells.words(cell)}
        keyed = {at for at in worded if all(cells.is_key(r[at]) for r in whole if at < len(r))}
        self._prose = sorted(at for at in worded - keyed if at < self.width) or [self.width - 1]
        self._padded = {at for at in worded if all(r[at:][:1] and r[at][:1] == " " for r in whole)}

    def fit(self, row: _Row) -> _Row | None:
        if len(row) > self.width:
            return self._shortened(row)
        if len(row) < self.width:
            return self._lengthened(row)
        return None if self._runs_on(row) else row

    def _runs_on(self, row: _Row) -> bool:
        """Whether an unquoted comma seems to have pushed a caption's end into the next column."""
        return self._separator == "," and any(
            re.match(r" [a-z]", row[at + 1])
            and len(cells.words(row[at])) > 1
            and not (self._spaced or at + 1 in self._padded or cells.is_photo(row[at + 1]))
            for at in self._prose
            if at + 1 < self.width
        )

    def _shortened(self, row: _Row) -> _Row | None:
        if any(cells.is_photo(cell.rpartition("\r")[2]) for cell in row if "\r" in cell):
            return None  # Two rows have run together.
        glued = _glued(row, self._separator)
        if not self._spaced and len(glued) >= self.width >= len(_trimmed(glued)):
            return glued[: self.width]
        if len(_trimmed(row)) <= self.width:
            return self.fit(row[: self.width])
        at = self._prose[0]
        end = at + len(row) - self.width + 1
        apart = (c for c in row[at + 1 : end] if c[:1] != " " and len(c.split()) >= SENTENCE_WORDS)
        if len(self._prose) > 1 or any(apart):  # It may be a second caption, or a note.
            return None
        return [*row[:at], self._separator.join(row[at:end]).rstrip(self._separator), *row[end:]]

    def _lengthened(self, row: _Row) -> _Row:
        """A lost separator leaves the caption in the cell of a name or a number."""
        match = _NAME_AND_CAPTION.fullmatch(row[-1].strip())
        if match and self._prose == [len(row)] and (cells.is_photo(match[1]) or match[1].isdigit()):
            row = [*row[:-1], *match.groups()]
        return row + [""] * (self.width - len(row))


def _malformed(row: _Row, width: int, separator: str, place: str) -> CaptionedPhoto:
    name = cells.name(next(filter(cells.is_photo, row), row[0]))
    cause = f"has {len(row)} cells where the table has {width}"
    if len(row) == width:
        cause = "its caption seems to run on into the next column"
    detail = f"{place}: {cause}. Put double quotes around text that holds {separator!r}."
    refused = Refused("row does not fit the table", separator.join(row), detail)
    return CaptionedPhoto(name, name, None, [], [refused])


def _glued(row: _Row, separator: str = ",") -> _Row:
    """Joins each cell that starts with a space to the prose before it."""
    glued = row[:1]
    for cell in row[1:]:
        if cell.startswith(" ") and cells.words(glued[-1]) and not cells.is_photo(cell):
            glued[-1] += separator + cell
        else:
            glued.append(cell)
    return glued


def _trimmed(row: _Row) -> _Row:
    trimmed = [cell.strip() for cell in row]
    while trimmed and not trimmed[-1]:
        trimmed.pop()
    return trimmed
