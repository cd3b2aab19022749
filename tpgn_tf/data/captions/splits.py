"""The splits that users give: in a cell, in a file's or folder's name, or in lists of names."""

import functools
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from tpgn_tf.data.captions import cells
from tpgn_tf.data.captions.entry import CaptionedPhoto
from tpgn_tf.data.photos import photo_names
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import text_files
from tpgn_tf.text.lines import split_lines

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


def in_path(path: Path) -> str | None:
    """The split of `birds_test.jsonl`, or else of `test/birds.jsonl`."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", path.name)
    found = set(filter(None, map(named, words)))
    if found:
        return found.pop() if len(found) == 1 else None
    return named(path.absolute().parent.name)


def is_list(path: Path) -> bool:
    return bool(_LIST.fullmatch(path.name)) and path.is_file()


def apply_lists(
    entries: Sequence[CaptionedPhoto], folder: Path, but: Collection[Path], strict: bool
) -> None:
    """Sets the entries' splits. Where there is a list for training, those in none are UNLISTED.

    Args:
      but: Files that are no lists, whatever they are called.
      strict: Refuse a list that names none of the entries.
    """
    lists = [path for path in sorted(folder.iterdir()) if is_list(path) and path not in but]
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
