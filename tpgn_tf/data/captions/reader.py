"""The one reader of captions: from files to tables, and from tables to photos."""

import collections
import dataclasses
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from unicodedata import normalize

from tpgn_tf.data import photo_names, splits
from tpgn_tf.data.captions import cells, cvat, delimited, folder, json_file
from tpgn_tf.data.captions.base import METADATA, CaptionedPhoto, Reading, ReadingOptions, Table
from tpgn_tf.data.captions.columns import Columns
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress, text_files
from tpgn_tf.io.text_files import split_lines
from tpgn_tf.text import cleaning
from tpgn_tf.text.cleaning import clean_caption
from tpgn_tf.vision import photo_reader

ENDINGS = (".json", ".jsonl", ".csv", ".tsv", ".txt")
_NOT_CONTENT = re.compile(r"^(?:```\w*|// .*)(?=\r?$)", re.MULTILINE)  # A code fence, or a comment.
_PLAIN = Reading()


def read_captions(paths: Sequence[Path], reading: Reading = _PLAIN) -> list[CaptionedPhoto]:
    """Reads the photos that have a caption, in order of first mention, with cleaned captions.

    Raises:
      TpgnError: With the file, the place and the fix.
    """
    return without_blanks(read_captions_with_blanks(paths, reading))


def read_captions_with_blanks(
    paths: Sequence[Path], reading: Reading = _PLAIN
) -> list[CaptionedPhoto]:
    """As `read_captions`, but keeps blank captions, and photos that have no caption."""
    tables = read_tables(paths, reading)
    require_columns(tables, reading.options)
    return photos_in(tables, reading)


def read_sentences(path: Path, encoding: str = "") -> list[CaptionedPhoto]:
    """Reads text that needs no photos: any file of captions, or a sentence a line, with no name."""
    reading = Reading(ReadingOptions(encoding=encoding))
    if path.is_dir():
        return read_captions_with_blanks([path], reading)
    text = _text(path, encoding, "text")
    is_table = json_file.fits(text) or cvat.fits(text) or delimited.names_photos(text)
    if is_table or text_files.suffix(path) in (".csv", ".tsv"):
        return photos_in([Columns(_table(text, path, reading))], reading, need_photos=False)
    entries = [CaptionedPhoto("", "", None, [line]) for line in split_lines(text) if line.strip()]
    _clean(entries, path)
    return entries


def read_tables(
    paths: Sequence[Path], reading: Reading = _PLAIN, argument: str = "captions"
) -> list[Columns]:
    """A table for each file, and one or several for each folder."""
    tables: list[Table] = []
    for path in dict.fromkeys(paths):
        if path.is_dir():
            tables += _in_folder(path, reading)
        else:
            tables.append(_table(_text(path, reading.options.encoding, argument), path, reading))
    for table in tables:
        if not table.rows and not table.malformed:
            raise TpgnError(f"{table.path}: holds no captions. Check that it is the right file.")
    return list(map(Columns, tables))


def require_columns(tables: Sequence[Columns], options: ReadingOptions) -> None:
    """Refuses an option that names a column of none of the tables."""
    for argument in ("photo_column", "caption_column"):
        given = getattr(options, argument)
        if given and not any(columns.find(given) for columns in tables):
            raise tables[0].column_error(f"has no column {given!r}", argument)


def mentions(
    columns: Columns, reading: Reading, generated: bool = False, need_photos: bool = True
) -> list[CaptionedPhoto]:
    """An entry for each time that a table names a photo. `Columns.entries` has the arguments."""
    path = columns.table.path
    entries = list(columns.entries(reading, generated, need_photos))
    _clean(entries, path)
    refused = [refusal for entry in entries for refusal in entry.refused]
    for reason, count in collections.Counter(refusal.reason for refusal in refused).items():
        first = next(refusal.detail for refusal in refused if refusal.reason == reason)
        progress.warn(f"left out {count:,} ({reason}). The first is at {first}")
    sample = next((entry for entry in entries if any(entry.captions)), None)
    if sample is None and not generated:
        raise TpgnError(f"{path}: holds no captions. Check that it is the right file.")
    if sample and reading.for_training:
        progress.say(f"{path}: for example, {sample.name!r} has {max(sample.captions)!r:.120}")
    return entries


def photos_in(
    tables: Sequence[Columns], reading: Reading, need_photos: bool = True
) -> list[CaptionedPhoto]:
    """Gathers each photo's mentions, from every table, with the split that is given for it."""
    found = [(each.table, mentions(each, reading, need_photos=need_photos)) for each in tables]
    splits.read_given(found, strict=reading.for_training)
    photos: dict[object, CaptionedPhoto] = {}
    sources: dict[tuple[Path, str], Path] = {}
    for table, entries in found:
        for entry in entries:
            source = table.root and sources.setdefault((table.root, entry.name), table.path)
            if source not in (None, table.path):
                raise TpgnError(
                    f"{source} and {table.path} both describe {entry.name}. Name the file that you "
                    "mean, or both."
                )
            if (photo := photos.setdefault(entry.name or id(entry), entry)) is not entry:
                photo.merge(entry, str(table.path))

    # Two files may each number their photos from 0.
    uses = collections.Counter(str(photo.image_id) for photo in photos.values())
    return [
        photo if uses[str(photo.image_id)] == 1 else dataclasses.replace(photo, image_id=photo.name)
        for photo in photos.values()
    ]


def without_blanks(photos: list[CaptionedPhoto]) -> list[CaptionedPhoto]:
    for photo in photos:
        photo.captions = list(filter(None, photo.captions))
    return [photo for photo in photos if photo.captions]


def _text(path: Path, encoding: str, argument: str = "captions") -> str:
    if not path.is_file():
        raise TpgnError(f"{path}: no such file. Point `{argument}` at a file of captions.")
    return _NOT_CONTENT.sub("", text_files.read_text(path, encoding))


def _table(text: str, path: Path, reading: Reading) -> Table:
    if json_file.fits(text):
        return json_file.read(text, path)
    return cvat.read(text, path) if cvat.fits(text) else delimited.read(text, path, reading)


def _in_folder(root: Path, reading: Reading) -> Iterator[Table]:
    """Its metadata files; or else its sidecars; or else all its files of captions."""
    paths = sorted(photo_reader.walk_files(root, report=root not in reading.walked))
    files = [path for path in paths if path.name.lower().removesuffix(".gz") in METADATA]
    photos = (path for path in paths if photo_names.has_extension(path.name))
    if not files and not any(folder.pair(photos, paths).values()):
        texts = [path for path in paths if text_files.suffix(path) in ENDINGS]
        tabular = [path for path in texts[:20] if _lists_photos(path, reading)]
        if 2 * len(tabular) >= len(texts[:20]):
            files = [path for path in texts if not folder.is_note(path)] or tabular
    if not files:
        yield folder.read(root, paths, reading.options)
    for path in files:
        table = _table(_text(path, reading.options.encoding), path, reading)
        yield dataclasses.replace(table, root=root)


def _lists_photos(path: Path, reading: Reading) -> bool:
    """Tells a file of captions from the sidecar of a photo that is elsewhere."""
    if text_files.suffix(path) not in (".txt", ".json"):
        return True
    text = _text(path, reading.options.encoding)
    if json_file.fits(text) and text_files.suffix(path) == ".json":
        rows = json_file.read(text, path).rows
        return any(len(row) > 1 for _, row in rows) and bool(len(rows) > 1 or splits.in_path(path))
    return delimited.names_photos(text) or cells.is_photo(text.partition("\n")[0])


def _clean(entries: list[CaptionedPhoto], path: Path) -> None:
    """Takes off other captioners' reasoning and markers, and counts them."""
    captions = [clean_caption(normalize("NFC", c)) for entry in entries for c in entry.captions]
    plain = cleaning.without_markers(
        [cleaning.without_reasoning(text).strip() for text in captions]
    )
    if count := sum(map(str.__ne__, captions, plain)):
        progress.say(f"{path}: took markers or reasoning off {count:,} captions.")
    remaining = iter(plain)
    for entry in entries:
        entry.captions = [next(remaining) for _ in entry.captions]
