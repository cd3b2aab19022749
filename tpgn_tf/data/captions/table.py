"""CSV and TSV, with any usual separator, and with or without a header."""

import ast
import contextlib
import dataclasses
import itertools
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from tpgn_tf import progress
from tpgn_tf.data.captions import delimited
from tpgn_tf.data.captions.entry import CaptionedPhoto, read_split
from tpgn_tf.data.captions.fields import Fields
from tpgn_tf.data.photos import photo_names
from tpgn_tf.errors import TpgnError
from tpgn_tf.text.lines import split_lines

_SEPARATORS = "\t;|,"
_ROWS_TO_INSPECT = 50
_CAPTION_NUMBER = re.compile(r"(\.\w+)#\d+$")
_LIST_OF_TEXTS = re.compile(r"""\[\s*["'].*["']\s*\]""", re.DOTALL)


@dataclasses.dataclass(frozen=True)
class _Layout:
    separator: str
    first_line: int
    header: list[str] | None
    width: int
    photo: int
    captions: list[int]
    split: int | None


def fits(text: str) -> bool:
    """Whether the text opens with rows that name photos, and not with lines of prose."""
    lines = split_lines(text[:100_000])[:_ROWS_TO_INSPECT]
    for separator in _SEPARATORS:
        rows = list(delimited.rows(lines, separator))
        headed = rows and Fields.named(_trimmed(rows[0][1])).photo is not None
        if rows and len(rows[-1][1]) > 1 and _photo_columns(rows[1:] if headed else rows):
            return True
    return False


def read(text: str, path: Path) -> Iterator[CaptionedPhoto]:
    """Yields an entry for each row below the header."""
    lines = split_lines(text)
    if not any(map(str.strip, lines)):
        return
    layout = _layout(lines, path)
    rejoined = []
    for number, cells in delimited.rows(lines, layout.separator):
        if number < layout.first_line or _trimmed(cells) == layout.header:
            continue
        place = f"{path}, line {number}"
        if len(_trimmed(cells)) > layout.width:
            cells = _rejoined(cells, layout, place)
            rejoined.append(number)
        yield _entry(cells, layout, place)
    if rejoined:
        progress.warn(
            f"{path}: {len(rejoined):,} rows have more than {layout.width} cells, the first at "
            f"line {rejoined[0]}. The extra cells were read as part of the caption."
        )


def _layout(lines: list[str], path: Path) -> _Layout:
    samples = {
        separator: list(itertools.islice(delimited.rows(lines, separator), _ROWS_TO_INSPECT))
        for separator in _SEPARATORS
    }
    for find in (_layout_from_header, _layout_from_content):
        found = [layout for item in samples.items() if (layout := find(*item, path))]
        if found:
            return min(found, key=lambda layout: layout.first_line)
    raise TpgnError(
        f"{path}: not COCO, Karpathy, Flickr or JSON Lines captions, nor a table with a column of "
        "photos and a column of captions. If it is a table, head those columns `image,caption`."
    )


def _layout_from_header(
    separator: str, sample: list[tuple[int, list[str]]], path: Path
) -> _Layout | None:
    for position, (number, cells) in enumerate(sample):
        if any(map(_is_photo, cells)):
            break
        header = _trimmed(cells)
        fields = Fields.named(header)
        if fields.photo is not None and fields.captions:
            photos = _photo_columns(sample[position + 1 :])
            photo = photos[0] if photos and fields.photo not in photos else fields.photo
            photo = fields.photo if photo in fields.captions else photo
            return _Layout(
                separator, number + 1, header, len(header), photo, fields.captions, fields.split
            )
    return None


def _layout_from_content(
    separator: str, sample: list[tuple[int, list[str]]], path: Path
) -> _Layout | None:
    """Takes the column of file names and the one column of sentences, under any header or none."""
    table = [(number, _trimmed(cells)) for number, cells in sample]
    body = list(itertools.dropwhile(lambda row: not any(map(_is_photo, row[1])), table))
    full = [cells for _, cells in body if len(cells) > 1]
    if not full or not (photos := _photo_columns(body)):
        return None
    width = min(map(len, full))
    columns = {at: [cells[at] for cells in full] for at in range(width) if at not in photos}
    sentences = [at for at, column in columns.items() if any(" " in cell for cell in column)]
    if len(sentences) > 1:
        raise TpgnError(
            f"{path}, line {body[0][0]}: columns {sentences[0] + 1} and {sentences[1] + 1} could "
            "each be the captions. Head the right one 'caption', and the photos' column 'image'."
        )
    if not sentences or photos[0] >= width:
        return None
    splits = [at for at, column in columns.items() if "train" in map(str.lower, column)]
    split = splits[0] if splits else None
    return _Layout(separator, body[0][0], None, width, photos[0], sentences, split)


def _photo_columns(sample: list[tuple[int, list[str]]]) -> list[int]:
    """The columns in which most cells are photos' file names."""
    columns = itertools.zip_longest(*(cells for _, cells in sample), fillvalue="")
    return [at for at, cells in enumerate(columns) if 2 * sum(map(_is_photo, cells)) > len(cells)]


def _rejoined(cells: list[str], layout: _Layout, place: str) -> list[str]:
    """Mends a row whose caption comes last and holds the separator without quotes."""
    last, end = layout.width - 1, len(_trimmed(cells))
    if layout.captions != [last]:
        raise TpgnError(
            f"{place}: has {end} cells where the table has {layout.width} columns. "
            f"Put double quotes around a caption that holds {layout.separator!r}."
        )
    return [*cells[:last], layout.separator.join(cells[last:end])]


def _entry(cells: list[str], layout: _Layout, place: str) -> CaptionedPhoto:
    whole = len(cells) >= layout.width
    cells = [cell.strip() for cell in cells] + [""] * (layout.width - len(cells))
    name = _name(cells[layout.photo])
    if not name or not (whole or _is_photo(name) or any(cells[at] for at in layout.captions)):
        raise TpgnError(
            f"{place}: names no photo in column {layout.photo + 1}. Fill it in, or remove the row. "
            "A caption that runs over two lines needs double quotes around it."
        )
    split = None if layout.split is None else read_split(cells[layout.split], place)
    captions = [text for at in layout.captions if cells[at] for text in _texts(cells[at])]
    return CaptionedPhoto(name, name, split, captions or [""])


def _texts(cell: str) -> list[str]:
    """A data frame saves a list of captions in one cell, as Python would print it."""
    if _LIST_OF_TEXTS.fullmatch(cell):
        errors = (SyntaxError, ValueError, TypeError, RecursionError, MemoryError)
        with contextlib.suppress(*errors), warnings.catch_warnings(action="ignore"):
            texts = ast.literal_eval(cell)
            if all(isinstance(text, str) for text in texts):
                return list(texts)
    return [cell]


def _name(cell: str) -> str:
    return _CAPTION_NUMBER.sub(r"\1", cell.strip())


def _is_photo(cell: str) -> bool:
    return photo_names.has_extension(_name(cell))


def _trimmed(cells: list[str]) -> list[str]:
    trimmed = [cell.strip() for cell in cells]
    while trimmed and not trimmed[-1]:
        trimmed.pop()
    return trimmed
