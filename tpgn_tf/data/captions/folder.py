"""Makes a table of a folder of sidecars: a text or JSON file for each photo."""

import collections
import contextlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from tpgn_tf.data import photo_names, splits
from tpgn_tf.data.captions import cells, headings, json_file
from tpgn_tf.data.captions.base import Cells, ReadingOptions, Table
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import text_files
from tpgn_tf.io.text_files import split_lines
from tpgn_tf.text import cleaning

_SIDECARS = (".caption", ".txt", ".json")  # Of one photo's, the first is read.
_NOTES = ("readme", "license", "licence", "classes")
# Google Takeout's `dog.jpg.supplemental-metadata(1).json` belongs to `dog(1).jpg`.
_TAKEOUT = re.compile(r"(.*)(\.\w{3,4})(?:\.s[a-z-]*)?(\(\d+\))?")


def caption_files(photos: Iterable[Path]) -> dict[Path, list[Path]]:
    """The sidecars of each photo that has any, the preferred one first. JSON needs a caption."""
    photos, beside = list(photos), list[Path]()
    for parent in {photo.parent for photo in photos}:
        with contextlib.suppress(OSError):
            beside += parent.iterdir()
    found = {
        photo: [path for path in paths if path.suffix.lower() != ".json" or _has_caption(path)]
        for photo, paths in pair(photos, beside).items()
    }
    return {photo: paths for photo, paths in found.items() if paths}


def pair(photos: Iterable[Path], paths: Iterable[Path]) -> dict[Path, list[Path]]:
    """Gives `dog.jpg` those of `paths` that are named as `dog.jpg.txt` or `dog.txt` is."""
    by_photo = collections.defaultdict(list)
    for path in filter(_is_sidecar, paths):
        by_photo[photo_names.canonical(str(_photo(path)))].append(path)
    pairs = {}
    for photo in photos:
        names = dict.fromkeys(photo_names.canonical(str(p)) for p in (photo, photo.with_suffix("")))
        found = [path for name in names for path in by_photo.get(name, ())]
        pairs[photo] = sorted(found, key=lambda path: _SIDECARS.index(path.suffix.lower()))
    return pairs


def is_note(path: Path) -> bool:
    """Whether it is about the folder, and not about a photo."""
    return path.stem.lower() in _NOTES or splits.is_list(path)


def read(folder: Path, paths: Sequence[Path], options: ReadingOptions) -> Table:
    """A text file has a caption a line, and a JSON file gives columns. The photos may be apart."""
    photos = [path for path in paths if photo_names.has_extension(path.name)]
    pairs = pair(photos, paths)
    paired = {path for found in pairs.values() for path in found}
    rest = [path for path in paths if _is_sidecar(path) and not (path in paired or is_note(path))]
    absent = [_photo(path) for path in rest if path.suffix.lower() != ".json"]
    if not photos and not absent:
        absent = list(map(_photo, rest))
    if not paired and (photos or not absent):
        raise TpgnError(
            f"{folder}: has neither a metadata.jsonl nor a .txt or .json file for each photo. "
            "Name the file of captions itself."
        )
    rows = []
    for photo, found in (pairs | pair(absent, rest)).items():
        texts = [path for path in found if path.suffix.lower() != ".json"]
        row: Cells = {}
        if len(texts) < len(found) and (options.caption_column or not texts):
            row = _fields(found[-1], options.encoding)
        if texts:
            text = text_files.read_text(texts[0], options.encoding)
            lines = split_lines(text) if cleaning.without_reasoning(text) == text else [text]
            row["text"] = list(filter(str.strip, lines))
        name = photo.relative_to(folder).as_posix()
        rows.append((name, row | {"file_name": name}))
    return Table(folder, rows, root=folder)


def _is_sidecar(path: Path) -> bool:
    return path.suffix.lower() in _SIDECARS


def _photo(sidecar: Path) -> Path:
    takeout = _TAKEOUT.fullmatch(sidecar.stem)
    if takeout and photo_names.has_extension(takeout[2]):
        return sidecar.with_name(takeout.expand(r"\1\3\2"))
    return sidecar.with_suffix("")


def _fields(path: Path, encoding: str) -> Cells:
    """All that the file says, under each heading. It is of one photo, whatever it names."""
    fields: Cells = collections.defaultdict(list)
    for _, row in json_file.read(text_files.read_text(path, encoding), path, is_record=True).rows:
        for heading, cell in row.items():
            fields[heading].append(cell)
    return dict(fields)


def _has_caption(path: Path) -> bool:
    with contextlib.suppress(OSError, TpgnError):
        fields = _fields(path, "").items()
        return any(headings.says_text(heading) and cells.words(cell) for heading, cell in fields)
    return False
