"""Reads text that has no photos: one sentence a line, or any file of captions."""

import csv
from collections.abc import Iterator
from pathlib import Path

from tpgn_tf.data.captions import headings, reader
from tpgn_tf.data.captions.entry import CaptionedPhoto
from tpgn_tf.data.captions.reading import Reading, ReadingOptions
from tpgn_tf.errors import TpgnError
from tpgn_tf.text.lines import split_lines


def read_sentences(path: Path, encoding: str = "") -> Iterator[CaptionedPhoto]:
    """Yields the captions of each photo that the file names, or else each line, with no name."""
    if path.is_dir() or reader.names_photos(text := reader.text_of(path, encoding, "text")):
        reading = Reading(ReadingOptions(encoding=encoding))
        yield from reader.read_captions_with_blanks([path], reading)
        return
    lines = split_lines(text)
    if path.suffix.lower() in (".csv", ".tsv"):
        lines = _column_of_sentences(lines, path)
    for line in filter(None, reader.unmarked(list(map(reader.clean_caption, lines)), path)):
        yield CaptionedPhoto("", "", None, [line])


def _column_of_sentences(lines: list[str], path: Path) -> list[str]:
    """A table that names no photo: its column of captions, or its only column."""
    try:
        separator = next((s for s in "\t;" if s in lines[0]), ",")
        header, *rows = csv.reader((f"{line}\n" for line in lines), delimiter=separator)
    except csv.Error as error:
        raise TpgnError(f"{path}: not a table ({error}). Save it as one sentence a line.") from None
    named = [at for at, heading in enumerate(header) if headings.says_text(heading)]
    columns = [at for at in named if headings.says_caption(header[at])] or named[:1]
    if columns and len(header) > 1:
        return [row[at] for row in rows for at in columns if at < len(row)]
    return [separator.join(row) for row in (rows if columns else [header, *rows])]
