"""Each photo's split: the one that the user's files give, or else one that is drawn."""

import collections
import dataclasses
import functools
import hashlib
import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from tpgn_tf.data import photo_names
from tpgn_tf.data.captions import cells, headings
from tpgn_tf.data.captions.base import METADATA, CaptionedPhoto, Table
from tpgn_tf.data.dataset import Photo
from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.io import progress, text_files
from tpgn_tf.io.text_files import split_lines

RESTVAL = "restval"
UNLISTED = "unlisted"
_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev", "development", "eval"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
    RESTVAL: RESTVAL,
}
_SPLIT = rf"({'|'.join(_NAMES)})[ ._-]?(?:images|list|ids|files|split|set|data)?"
_LIST = re.compile(rf"(?:flickr_?\d+k[._])?{_SPLIT}\.(?:txt|lst)", re.IGNORECASE)


@functools.lru_cache(maxsize=1024)
def named(text: str, numbered: bool = True) -> str | None:
    """Our name for a split such as "Validation" or, if `numbered`, "val2014"."""
    match = re.fullmatch(_SPLIT + (r"\d*" if numbered else ""), text.lower())
    return _NAMES[match[1]] if match else None


def in_cell(heading: str, cell: object) -> str:
    """The split as a cell spells it. Under `is_train` or `is_test`, it says yes or no."""
    text, flag = str(cell).lower(), re.fullmatch(r"is_?(train|test)(?:ing)?", heading.lower())
    if flag and text in ("1", "true", "yes", "0", "false", "no"):
        return "train" if (text in ("1", "true", "yes")) == (flag[1] == "train") else "test"
    return cells.name(cell)


def in_path(path: Path) -> str | None:
    """The split of `birds_test.jsonl`, or else of `test/birds.jsonl`."""
    found = set(filter(None, map(named, headings.WORD.findall(path.name))))
    if found:
        return found.pop() if len(found) == 1 else None
    return named(path.absolute().parent.name)


def is_list(path: Path) -> bool:
    return bool(_LIST.fullmatch(path.name)) and path.is_file()


def read_given(found: Sequence[tuple[Table, list[CaptionedPhoto]]], strict: bool) -> None:
    """To tables that have none: from their folders, lists beside them, or the files' names."""
    unsplit: dict[Path, list[CaptionedPhoto]] = collections.defaultdict(list)
    for table, entries in found:
        _place(table, entries)
        if not any(entry.split for entry in entries):
            unsplit[table.root or table.path.parent] += entries
    for place, entries in unsplit.items():
        _apply_lists(entries, place, [table.path for table, _ in found], strict)
    # One file alone is all the data that there is, whatever it is called.
    by_name = [in_path(table.path) for table, _ in found]
    if len(set(by_name)) > 1:
        for split, (table, entries) in zip(by_name, found, strict=True):
            if split and not any(entry.split for entry in entries):
                progress.say(f"{table.path}: by its name, these photos are the {split} split.")
                for entry in entries:
                    entry.split = split


def _place(table: Table, entries: list[CaptionedPhoto]) -> None:
    """Names start from the table's own folder, if the photo is there. That may name a split."""
    here = Path(os.path.abspath(table.path if table.path.is_dir() else table.path.parent))
    above = here.relative_to(os.path.abspath(table.root)).parts if table.root else ()
    if not above and named(here.name):
        above = (here.name,)
    own_folders = table.path.is_dir() or table.path.name in METADATA
    for entry in entries if above or own_folders else ():
        if above and os.path.isfile(here / entry.name):
            name = "/".join([*above, entry.name])
            if entry.image_id == entry.name:
                entry.image_id = name
            entry.name = name
        folders = [*above, *entry.name.split("/")[:-1]]
        if own_folders and folders:  # A folder further down that is called "train" may hold trains.
            entry.split = entry.split or named(folders[0], numbered=False)


def _apply_lists(
    entries: Sequence[CaptionedPhoto], folder: Path, ignored: Collection[Path], strict: bool
) -> None:
    """Sets the entries' splits. Where there is a list for training, those in none are UNLISTED.

    Args:
      ignored: Files that are no lists, whatever they are called.
      strict: Refuse a list that names none of the entries.
    """
    lists = [path for path in sorted(folder.iterdir()) if is_list(path) and path not in ignored]
    if not lists:
        return
    keys = [photo_names.canonical(photo_names.without_extension(e.name)) for e in entries]
    index = photo_names.NameIndex(("", key) for key in dict.fromkeys(keys))
    by_id = {str(entry.image_id): key for entry, key in zip(entries, keys, strict=True)}
    splits: dict[str, str] = {}
    for path in lists:
        split = _NAMES[_LIST.findall(path.name)[0].lower()]
        names, matched = _names(path), False
        for number, name in names.items():
            place = f"{path}, line {number}: {name}"
            found = [key for _, key in index.matches(photo_names.without_extension(name))]
            if len(found) > 1 and strict:
                raise TpgnError(f"{place} fits both {found[0]} and {found[1]}. Add its folder.")
            for key in found or filter(None, [by_id.get(name)]):
                matched = True
                if splits.setdefault(key, split) != split:
                    raise TpgnError(
                        f"{place} is also in the {splits[key]} list. Keep each photo in one list."
                    )
        if strict and names and not matched:
            raise TpgnError(
                f"{path}: none of its names, such as {next(iter(names.values()))}, is a photo of "
                f"the captions, such as {entries[0].name}. Fix the list or, if it is not for "
                "these captions, move it to another folder."
            )
    rest = UNLISTED if "train" in splits.values() else None
    for entry, key in zip(entries, keys, strict=True):
        entry.split = splits.get(key, rest)


def _names(path: Path) -> dict[int, str]:
    """By line. A name may have a class number after it. A file of prose has none."""
    lines = enumerate(split_lines(text_files.read_text(path)), start=1)
    names = {n: cells.name(re.sub(r"(\.\w+)[\s,]+\d+$", r"\1", s.strip('" \t'))) for n, s in lines}
    names = {number: name for number, name in names.items() if name}
    prose = sum(len(name.split()) > 2 and not cells.is_photo(name) for name in names.values())
    return {} if 2 * prose > len(names) else names


@dataclasses.dataclass(frozen=True)
class Splitter:
    """Draws each photo's split from the seed and its name alone, so other photos never move it."""

    val_share: float = 0.1
    test_share: float = 0.1
    seed: int = 0

    def __post_init__(self) -> None:
        if not self.val_share + self.test_share < 1:
            raise UsageError("`val_share` and `test_share` leave nothing to train on. Lower them.")

    def assign(self, groups: Sequence[list[Photo]]) -> list[tuple[Photo, Photo]]:
        """Fills in each empty split. Given splits that lack `val` get it out of `train`.

        Args:
          groups: The copies of each photo. They follow the one that is most held out.

        Returns:
          Each copy that was given another split than that one, with that one.
        """
        val_is_given = any(photo.split == "val" for group in groups for photo in group)
        clashes = []
        for group in groups:
            lead = min(group, key=lambda photo: ("test", "val", "train", "").index(photo.split))
            given = split = lead.split
            drawn = self.draw(lead.name)
            if not given or (given == "train" and drawn == "val" and not val_is_given):
                split = drawn
            for photo in group:
                if photo.split in ("", given):
                    photo.split = split
                else:
                    clashes.append((photo, lead))
        return clashes

    def draw(self, name: str) -> str:
        """The split of the photo with this name."""
        text = f"{self.seed}/{photo_names.canonical(name)}"
        share = int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:6]) / 2**48
        if share < self.val_share:
            return "val"
        return "test" if share >= 1 - self.test_share else "train"


def follow_folders(photos: Mapping[str, Photo]) -> None:
    """Photos with no split, by their place, take that of their folder: `train/`, `test/`.

    Every one must be in such a folder, since a "train" beside a "bus" holds trains.
    """
    if any(photo.split for photo in photos.values()):
        return
    folders = [place.replace("\\", "/").split("/")[:-1] for place in photos]
    shared = len(os.path.commonprefix(folders))  # noqa: RUF071 (They are lists of folders.)
    found = [named("".join(f[shared : shared + 1]), numbered=False) for f in folders]
    if all(found) and "train" in found:
        progress.say("The photos' folders give their splits.")
        for photo, split in zip(photos.values(), found, strict=True):
            photo.split = str(split).replace(RESTVAL, "train")
