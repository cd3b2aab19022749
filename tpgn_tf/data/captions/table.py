"""CSV and TSV, with any usual separator, and with or without a header."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path

from tpgn_tf.data.captions import cells, columns, delimited, headings, ragged_rows
from tpgn_tf.data.captions.entry import CaptionedPhoto, Refused
from tpgn_tf.data.captions.reading import Reading
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress, spreadsheet
from tpgn_tf.text.lines import split_lines

_SEPARATORS = "\t;|,"
_ROWS_TO_INSPECT = 50
_WORDS_IN_A_HEADING = 3

_Rows = list[tuple[int, list[str]]]


@dataclasses.dataclass(frozen=True)
class _Layout:
    """`evidence` grows with how much of the file's start reads as such a table."""

    separator: str
    first_line: int
    header: list[str]
    width: int
    evidence: tuple[bool, int, int]


def fits(text: str) -> bool:
    """Whether the text opens with rows that name photos, and not with lines of prose."""
    lines = split_lines(text[:100_000])[:_ROWS_TO_INSPECT]
    for separator in _SEPARATORS:
        rows = [row for _, row in delimited.rows(lines, separator)]
        body = rows[1:] if rows and any(map(headings.is_known, rows[0])) else rows
        if body and len(body[-1]) > 1 and 2 * sum(map(_names_a_photo, body)) > len(body):
            return True
    return False


def read(text: str, path: Path, reading: Reading) -> Iterator[CaptionedPhoto]:
    """Yields an entry for each row below the header."""
    lines = split_lines(text)
    if not any(map(str.strip, lines)):
        return
    layout = _layout(lines, path, reading)
    rows = [
        (number, row)
        for number, row in delimited.rows(lines, layout.separator)
        if number >= layout.first_line and _trimmed(row) != layout.header
    ]
    if not rows:
        return
    header = itertools.zip_longest(range(layout.width), layout.header)
    names = [heading or str(at + 1) for at, heading in header]
    whole = [row for _, row in rows if len(row) == layout.width]
    whole = whole or [ragged_rows.guessed(row, layout.width, layout.separator) for _, row in rows]
    chosen = columns.choose(names, list(map(_clean, whole)), path, reading)
    mender, mended = ragged_rows.Mender(chosen, whole, layout.separator), []
    for number, row in rows:
        place = f"{path}, line {number}"
        fitted = mender.mended(row)
        if fitted is None:
            yield _refusal(row, layout, place)
            continue
        if _trimmed(fitted) != _trimmed(row):
            mended.append(number)
        if not cells.name(fitted[chosen.photo]):
            raise _no_photo(place)
        yield chosen.entry(_clean(fitted), place)
    if mended:
        progress.warn(
            f"{path}, line {mended[0]}: does not have {layout.width} cells ({len(mended):,} such "
            "in all). What was cut off or run together was read as part of the caption."
        )


def _layout(lines: list[str], path: Path, reading: Reading) -> _Layout:
    given = {reading.options.photo_column.casefold(), reading.options.caption_column.casefold()}
    layouts = []
    for separator in _SEPARATORS:
        sample = list(itertools.islice(delimited.rows(lines, separator), _ROWS_TO_INSPECT))
        if layout := _layout_with(separator, sample, given - {""}):
            layouts.append(layout)
    if not layouts:
        raise TpgnError(
            f"{path}: not captions in a form that is known here, nor a table with a column of "
            "photos and a column of captions. If it is a table, head those columns `image,caption`."
        )
    return max(layouts, key=lambda layout: layout.evidence)


def _layout_with(separator: str, sample: _Rows, given: set[str]) -> _Layout | None:
    has_photo = [_names_a_photo(row) for _, row in sample]
    above = sample[: has_photo.index(True)] if any(has_photo) else sample
    known = [
        sum(headings.is_known(cell) or cell.casefold() in given for cell in _trimmed(row))
        * (len(_trimmed(row)) > 1)
        for _, row in above
    ]
    if any(known):
        at = known.index(max(known))
        while known[at + 1 : at + 2] == [known[at]]:  # The first was a title.
            at += 1
        header, body = _trimmed(above[at][1]), sample[at + 1 :]
    else:
        body = sample[len(above) :] or list(
            itertools.dropwhile(lambda r: not _has_id(r[1]), sample)
        )
        before = sample[: len(sample) - len(body)]
        header = _trimmed(before[-1][1]) if before else []
    full = [row for _, row in body if len(row) > 1]
    if not full and not (any(known) and not body):
        return None
    if not any(known):
        widths = [len(_trimmed(row)) for row in full]
        short = all(len(heading.split()) <= _WORDS_IN_A_HEADING for heading in header)
        header = header if short and len(header) in widths else []
    # A spreadsheet ends every row with as many separators as its widest row needs.
    width = len(header) or max(2, min(len(_trimmed(row)) for row in full))
    usual = collections.Counter(map(len, full)).most_common(1)
    if usual and len(set(map(len, full))) == 1 and not header and separator != ",":
        width = usual[0][0]
    if any(known):
        width = len(above[at][1])
    first = body[0][0] if body else sample[-1][0] + 1
    fitting = sum(_names_a_photo(row) or _has_id(row) for row in full)
    return _Layout(
        separator, first, header, width, (any(has_photo), fitting, max(known, default=0))
    )


def _refusal(row: list[str], layout: _Layout, place: str) -> CaptionedPhoto:
    """An entry for a row that fits no one reading. A row that names no photo is an error."""
    words = [word for cell in row for word in [cell, *cell.split()[:1]]]
    name = next(filter(cells.is_photo, words), None) or (len(row) > 1 and row[0].strip())
    if not name:
        raise _no_photo(place)
    cause = f"{place}: has {len(row)} cells where the table has {layout.width}"
    if len(row) == layout.width:
        cause = f"{place}: its caption seems to run on into the next column"
    fix = f"Put double quotes around text that holds {layout.separator!r}, or add what is missing."
    refused = Refused("row does not fit the table", layout.separator.join(row), f"{cause}. {fix}")
    return CaptionedPhoto(cells.name(name), cells.name(name), None, [], [refused])


def _no_photo(place: str) -> TpgnError:
    return TpgnError(
        f"{place}: names no photo. Fill it in, or remove the row. A caption that runs over two "
        "lines needs double quotes around it."
    )


def _names_a_photo(row: list[str]) -> bool:
    return any(map(cells.is_photo, row))


def _has_id(row: list[str]) -> bool:
    return len(row) > 1 and any(map(columns.is_key, row))


def _clean(row: list[str]) -> list[str]:
    return [spreadsheet.unguarded(cell).strip() for cell in row]


def _trimmed(row: list[str]) -> list[str]:
    trimmed = [cell.strip() for cell in row]
    while trimmed and not trimmed[-1]:
        trimmed.pop()
    return trimmed
