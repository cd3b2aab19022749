"""The one reader of caption files. It tells the format from the content."""

import collections
import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from tpgn_tf.data.captions import cvat, flickr, folder, json_file, markers, split_lists, table
from tpgn_tf.data.captions.entry import CaptionedPhoto
from tpgn_tf.data.captions.reading import Reading
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress, text_files

_PLAIN = Reading()
_DIGITS_OF_A_KEY = 5  # A sentence may well begin with a count or a year.
_SEPARATORS = re.compile(
    r"\|{3,}"  # What METEOR's pipe puts between its fields
    r"|\x1b\[[\d;]*m"  # A terminal's colour code
    r"|[\x00-\x1f\x7f-\x9f\u200b\ufeff]"  # Control and zero-width characters
    r"|[\ud800-\udfff]"  # Half of a surrogate pair, which cannot be encoded
)


def clean_caption(text: str) -> str:
    """Puts a caption on one line, with single spaces.

    >>> clean_caption(" A dog\\r\\nruns ||| fast ")
    'A dog runs fast'
    """
    return " ".join(_SEPARATORS.sub(" ", text).split())


def read_captions(paths: Sequence[Path], reading: Reading = _PLAIN) -> list[CaptionedPhoto]:
    """Reads the photos that have a caption, in order of first mention, with cleaned captions.

    Raises:
      TpgnError: With the file, the place and the fix.
    """
    photos = read_captions_with_blanks(paths, reading)
    for photo in photos:
        photo.captions = list(filter(None, photo.captions))
    return [photo for photo in photos if photo.captions]


def read_captions_with_blanks(
    paths: Sequence[Path], reading: Reading = _PLAIN
) -> list[CaptionedPhoto]:
    """As `read_captions`, but keeps blank captions, and photos that have no caption."""
    entries = {path: mentions(path, reading) for path in dict.fromkeys(paths)}
    unsplit: dict[Path, list[CaptionedPhoto]] = collections.defaultdict(list)
    for path, found in entries.items():
        if not any(entry.split for entry in found):
            unsplit[path if path.is_dir() else path.parent] += found
    for place, found in unsplit.items():
        split_lists.apply(found, place, paths, strict=reading.for_training)
    return _joined(entries)


def mentions(path: Path, reading: Reading = _PLAIN) -> list[CaptionedPhoto]:
    """An entry for each time that a file, or a folder, names a photo."""
    if not path.is_dir():
        entries = _in_file(path, None, reading)
    elif metadata := folder.metadata_files(path):
        entries = [entry for file in metadata for entry in _in_file(file, path, reading)]
    else:
        entries = list(folder.read_sidecars(path, reading.options.encoding))
    _clean(entries, path)
    sample = next((entry for entry in entries if any(entry.captions)), None)
    refused = [refusal for entry in entries for refusal in entry.refused]
    for reason, count in collections.Counter(refusal.reason for refusal in refused).items():
        first = next(refusal.detail for refusal in refused if refusal.reason == reason)
        progress.warn(f"left out {count:,} ({reason}). The first is at {first}")
    if sample is None:
        raise TpgnError(f"{path}: holds no captions. Check that it is the right file.")
    if reading.for_training:
        progress.say(f"{path}: for example, {sample.name!r} has {max(sample.captions)!r:.120}")
    return entries


def text_of(path: Path, encoding: str | None, argument: str = "captions") -> str:
    if not path.is_file():
        raise TpgnError(f"{path}: no such file. Point `{argument}` at a file of captions.")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers", ".parquet"):
        raise TpgnError(f"{path}: not a text file. Export it as CSV.")
    return text_files.read_text(path, encoding)


def names_photos(text: str) -> bool:
    """Whether the text is in a form of captions, and not plain sentences."""
    forms = json_file.fits, cvat.fits, flickr.fits, table.fits
    return any(fits(text) for fits in forms) or flickr.fits_bare(text, _DIGITS_OF_A_KEY)


def _in_file(path: Path, root: Path | None, reading: Reading) -> list[CaptionedPhoto]:
    text = text_of(path, reading.options.encoding)
    if json_file.fits(text):
        entries = list(json_file.read(text, path, reading))
    elif cvat.fits(text):
        entries = list(cvat.read(text, path, reading))
    elif flickr.fits(text) or (flickr.fits_bare(text) and not table.fits(text)):
        entries = list(flickr.read(text, path))
    else:
        entries = list(table.read(text, path, reading))
    if path.name in folder.METADATA:
        folder.place(entries, path, root)
    return entries


def _clean(entries: list[CaptionedPhoto], path: Path) -> None:
    captions = iter(unmarked([clean_caption(c) for e in entries for c in e.captions], path))
    for entry in entries:
        entry.captions = [next(captions) for _ in entry.captions]


def unmarked(captions: Sequence[str], path: Path) -> list[str]:
    """One file's captions without another tool's markers, which are counted."""
    plain = markers.without_markers(captions)
    if count := sum(map(str.__ne__, captions, plain)):
        progress.say(f"{path}: took start and end markers off {count:,} captions.")
    return plain


def _joined(entries: Mapping[Path, list[CaptionedPhoto]]) -> list[CaptionedPhoto]:
    """Gathers each photo's mentions, from every file."""
    photos: dict[str, CaptionedPhoto] = {}
    for path, found in entries.items():
        for entry in found:
            if (photo := photos.setdefault(entry.name, entry)) is not entry:
                photo.absorb(entry, str(path))

    # Two files may each number their photos from 0.
    uses = collections.Counter(str(photo.image_id) for photo in photos.values())
    return [
        photo if uses[str(photo.image_id)] == 1 else dataclasses.replace(photo, image_id=photo.name)
        for photo in photos.values()
    ]
