"""Reads text that has no photos: one sentence a line, or any file of captions."""

import csv
from collections.abc import Iterator
from pathlib import Path

from tpgn_tf.data.captions import flickr, json_file, reader, table
from tpgn_tf.data.captions.entry import CaptionedPhoto
from tpgn_tf.data.captions.fields import Fields
from tpgn_tf.errors import TpgnError
from tpgn_tf.text.lines import split_lines


def read_sentences(path: Path) -> Iterator[CaptionedPhoto]:
    """Yields the captions of each photo that the file names, or else each line, with no name."""
    text = reader.text_of(path, "text")
    if json_file.fits(text) or flickr.fits(text) or table.fits(text):
        yield from reader.joined({path: reader.entries_in(text, path)})
        return
    lines = split_lines(text)
    if path.suffix.lower() in (".csv", ".tsv"):
        lines = _column_of_sentences(lines, path)
    for line in filter(None, map(reader.clean_caption, lines)):
        yield CaptionedPhoto("", "", None, [line])


def _column_of_sentences(lines: list[str], path: Path) -> list[str]:
    """A table that names no photo: its column of captions, or its only column."""
    try:
        separator = next((s for s in "\t;" if s in lines[0]), ",")
        header, *rows = csv.reader((f"{line}\n" for line in lines), delimiter=separator)
    except csv.Error as error:
        raise TpgnError(f"{path}: not a table ({error}). Save it as one sentence a line.") from None
    columns = Fields.named(header).captions
    if columns and len(header) > 1:
        return [row[at] for row in rows for at in columns if at < len(row)]
    return [separator.join(row) for row in (rows if columns else [header, *rows])]
