"""Flickr8k's and Flickr30k's token files, and the split lists that come with them."""

import re
from collections.abc import Iterator
from pathlib import Path

from tpgn_tf import files, progress
from tpgn_tf.data.captions.entry import UNLISTED, CaptionedPhoto, read_split
from tpgn_tf.data.photos import photo_names
from tpgn_tf.errors import TpgnError
from tpgn_tf.text.lines import split_lines

_LINE = re.compile(r"([^\t]+?)#\d+(?:[\t ](.*))?", re.DOTALL)
_FIRST_LINE = re.compile(r"\s*(?:[^\t\n\r,;|]{1,300}#\d+\t|\S{1,300}\.\w{3,4}#\d+ )")
_SPREADSHEET_CELL = re.compile(r'"(?! )((?:[^"]|"")*+)"')
_SPLIT_LIST = re.compile(r"(?:flickr_?\d+k\.)?(train|dev|val|test)(?:images)?\.txt", re.IGNORECASE)


def fits(text: str) -> bool:
    """Whether the text opens with `photo.jpg#0`, a tab and a caption."""
    return bool(_FIRST_LINE.match(text))


def read(text: str, path: Path) -> Iterator[CaptionedPhoto]:
    """Yields an entry for each line."""
    tabbed = []
    for number, line in enumerate(split_lines(text), start=1):
        if match := _LINE.fullmatch(line.strip()):
            name, caption = match[1].strip(), match[2] or ""
            if "\t" in caption.strip():
                tabbed.append(number)
            if quoted := _SPREADSHEET_CELL.fullmatch(caption):
                caption = quoted[1].replace('""', '"')
            yield CaptionedPhoto(name, name, None, [caption])
        elif line.strip():
            raise TpgnError(
                f"{path}, line {number}: expected `photo.jpg#0`, a tab and a caption, but found "
                f"{line[:60]!r}. Mend that line, or join it to the one above."
            )
    if tabbed:
        progress.warn(
            f"{path}: {len(tabbed):,} lines have a second tab, the first at line {tabbed[0]}. "
            "What follows it was read as part of the caption."
        )


def apply_split_lists(entries: list[CaptionedPhoto], folder: Path) -> None:
    """Sets the entries' splits from the lists in `folder`, if any list names one of them.

    Where there is a list for training, the photos in no list become UNLISTED.
    """
    wanted = {_key(entry.name) for entry in entries}
    splits: dict[str, str | None] = {}
    for path in sorted(folder.glob("*.txt")):
        if not (match := _SPLIT_LIST.fullmatch(path.name)) or not path.is_file():
            continue
        split = read_split(match[1], str(path))
        for number, line in enumerate(split_lines(files.read_text(path)), start=1):
            if (key := _key(line.strip())) in wanted and splits.setdefault(key, split) != split:
                raise TpgnError(
                    f"{path}, line {number}: {line.strip()} is also in the {splits[key]} list. "
                    "Keep each photo in one list."
                )
    rest = UNLISTED if "train" in splits.values() else None
    for entry in entries if splits else ():
        entry.split = splits.get(_key(entry.name), rest)


def _key(name: str) -> str:
    return photo_names.canonical(photo_names.without_extension(name))
