"""Lines of a photo's key and its caption: Flickr's token files, and their looser relatives."""

import re
from collections.abc import Iterator
from pathlib import Path

from tpgn_tf.data.captions import cells
from tpgn_tf.data.captions.entry import CaptionedPhoto
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress
from tpgn_tf.text.lines import split_lines

_NUMBERED = re.compile(r"([^\t]+?)(?:#[a-z]{2,4})?#\d+(?:[\t ](.*))?", re.DOTALL)
_BARE = re.compile(r"([^\s,;|]*[^\s,;|.):])(?: +([^\t]*))?")
_FIRST_LINE = re.compile(r"\s*(?:[^\t\n\r,;|]{1,300}#\d+\t|[^\s,;|]{1,300}#\d+ )")
_SPREADSHEET_CELL = re.compile(r'"(?! )((?:[^"]|"")*+)"')


def fits(text: str) -> bool:
    """Whether the text opens with `photo.jpg#0`, a tab and a caption."""
    return bool(_FIRST_LINE.match(text))


def fits_bare(text: str, digits: int = 1) -> bool:
    """Whether its lines are a photo's name or a key of `digits` digits, and then a caption."""
    lines = [_BARE.fullmatch(s.strip()) for s in split_lines(text[:10_000])[:50] if s.strip()]
    keyed = [bool(m and (cells.is_photo(m[1]) or re.search(r"\d" * digits, m[1]))) for m in lines]
    return any(m and m[2] for m in lines) and 10 * sum(keyed) > 9 * len(keyed)


def read(text: str, path: Path) -> Iterator[CaptionedPhoto]:
    """Yields an entry for each line."""
    form, example = (
        (_NUMBERED, "`photo.jpg#0`, a tab") if fits(text) else (_BARE, "a name, a space")
    )
    tabbed = []
    for number, line in enumerate(split_lines(text), start=1):
        if match := form.fullmatch(line.strip()):
            name, caption = match[1].strip(), match[2] or ""
            if "\t" in caption.strip():
                tabbed.append(number)
            if quoted := _SPREADSHEET_CELL.fullmatch(caption):
                caption = quoted[1].replace('""', '"')
            yield CaptionedPhoto(name, name, None, [caption])
        elif line.strip():
            raise TpgnError(
                f"{path}, line {number}: expected {example} and a caption, but found "
                f"{line[:60]!r}. Mend that line, or join it to the one above."
            )
    if tabbed:
        progress.warn(
            f"{path}: {len(tabbed):,} lines have a second tab, the first at line {tabbed[0]}. "
            "What follows it was read as part of the caption."
        )
