"""A folder of captions: Hugging Face's metadata files, or a text file beside each photo."""

import os
from collections.abc import Iterator
from pathlib import Path

from tpgn_tf.data.captions import split_lists
from tpgn_tf.data.captions.entry import SPLIT_NAMES, CaptionedPhoto
from tpgn_tf.data.photos import photo_names
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import text_files
from tpgn_tf.text.lines import split_lines
from tpgn_tf.vision import photo_reader

METADATA = ("metadata.jsonl", "metadata.csv")
_SIDECARS = (".txt", ".caption")
_NOTES = ("readme", "license", "licence", "classes")


def metadata_files(folder: Path) -> list[Path]:
    return sorted(path for path in photo_reader.walk_files(folder) if path.name in METADATA)


def place(entries: list[CaptionedPhoto], path: Path, root: Path | None) -> None:
    """A metadata file's names start from its own folder, and a folder may be named for a split."""
    here = Path(os.path.abspath(path)).parent
    above = here.relative_to(os.path.abspath(root)).parts if root else ()
    if not above and here.name.lower() in SPLIT_NAMES:
        above = (here.name,)
    for entry in entries:
        entry.split = entry.split or _split_of([*above, *entry.name.split("/")[:-1]])
        if above and os.path.isfile(here / entry.name):
            name = "/".join([*above, entry.name])
            entry.name, entry.image_id = (
                name,
                name if entry.image_id == entry.name else entry.image_id,
            )


def read_sidecars(folder: Path, encoding: str) -> Iterator[CaptionedPhoto]:
    """Reads `dog.txt` or `dog.jpg.txt` for `dog.jpg`, a caption a line. The photos may be apart."""
    paths = sorted(photo_reader.walk_files(folder))
    texts = {_key(p.with_suffix("")): p for p in paths if p.suffix.lower() in _SIDECARS}
    photos = [path for path in paths if photo_names.has_extension(path.name)]
    pairs = {p: texts.get(_key(p)) or texts.get(_key(p.with_suffix(""))) for p in photos}
    for path in sorted(set(texts.values()) - set(pairs.values())):
        if path.stem.lower() not in _NOTES and not split_lists.is_list(path):
            pairs[path.with_suffix("")] = path
    if not any(pairs.values()) or (photos and not any(map(pairs.get, photos))):
        raise TpgnError(
            f"{folder}: has neither a {METADATA[0]} nor a .txt file for each photo. Name the file "
            "of captions itself."
        )
    for photo, text in pairs.items():
        lines = split_lines(text_files.read_text(text, encoding)) if text else []
        name = photo.relative_to(folder)
        captions = list(filter(str.strip, lines))
        yield CaptionedPhoto(name.as_posix(), name.as_posix(), _split_of(name.parts[:-1]), captions)


def _key(path: Path) -> str:
    return photo_names.canonical(str(path))


def _split_of(folders: list[str] | tuple[str, ...]) -> str | None:
    """Only the first folder counts: one further down that is called "train" may hold trains."""
    return SPLIT_NAMES.get(folders[0].lower()) if folders else None
