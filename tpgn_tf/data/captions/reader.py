"""The one reader of caption files. It tells the format from the content."""

import collections
import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from tpgn_tf import files
from tpgn_tf.data.captions import flickr, json_file, table
from tpgn_tf.data.captions.entry import CaptionedPhoto
from tpgn_tf.errors import TpgnError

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


def read_captions(paths: Sequence[Path]) -> list[CaptionedPhoto]:
    """Reads the photos that have a caption, in order of first mention, with cleaned captions.

    Raises:
      TpgnError: With the file, the place and the mend.
    """
    photos = read_captions_with_blanks(paths)
    for photo in photos:
        photo.captions = list(filter(None, photo.captions))
    return [photo for photo in photos if photo.captions]


def read_captions_with_blanks(paths: Sequence[Path]) -> list[CaptionedPhoto]:
    """As `read_captions`, but keeps blank captions, and photos that have no caption."""
    return joined({path: entries_in(text_of(path), path) for path in dict.fromkeys(paths)})


def joined(entries: Mapping[Path, list[CaptionedPhoto]]) -> list[CaptionedPhoto]:
    """Gathers each photo's mentions, from every file."""
    photos: dict[str, CaptionedPhoto] = {}
    for path, mentions in entries.items():
        for entry in mentions:
            entry.captions = list(map(clean_caption, entry.captions))
            if (photo := photos.setdefault(entry.name, entry)) is not entry:
                photo.absorb(entry, str(path))

    # Two files may each number their photos from 0.
    uses = collections.Counter(str(photo.image_id) for photo in photos.values())
    return [
        photo if uses[str(photo.image_id)] == 1 else dataclasses.replace(photo, image_id=photo.name)
        for photo in photos.values()
    ]


def text_of(path: Path, argument: str = "captions") -> str:
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "no such file"
        raise TpgnError(f"{path}: {problem}. Point `{argument}` at a file of captions.")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers", ".parquet"):
        raise TpgnError(f"{path}: not a text file. Export it as CSV.")
    return files.read_text(path)


def entries_in(text: str, path: Path) -> list[CaptionedPhoto]:
    reader = json_file if json_file.fits(text) else flickr if flickr.fits(text) else table
    entries = list(reader.read(text, path))
    if not any(clean_caption(caption) for entry in entries for caption in entry.captions):
        raise TpgnError(f"{path}: holds no captions. Check that it is the right file.")
    if not any(entry.split for entry in entries):
        flickr.apply_split_lists(entries, path.parent)
    return entries
