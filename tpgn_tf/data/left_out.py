"""The record of what `prepare` could not use."""

import collections
from collections.abc import Iterable
from pathlib import Path

from tpgn_tf.io import files, spreadsheet
from tpgn_tf.text.cleaning import clean_caption

FILE = "left_out.tsv"
HEADINGS = ("reason", "photo", "caption", "detail")


class LeftOut:
    """One row for each caption that was left out, and for each photo that came without any."""

    def __init__(self) -> None:
        self._rows: list[tuple[str, str, str, str]] = []

    def add(self, reason: str, photo: str, captions: Iterable[str], detail: str = "") -> None:
        """Records some captions of one photo."""
        self._rows += [(reason, photo, caption, detail) for caption in captions]

    def summary(self) -> list[str]:
        """A line of counts for each reason."""
        photos = collections.defaultdict(list)
        for reason, photo, _, _ in self._rows:
            photos[reason].append(photo)
        return [
            f"{reason}: {counted(len(names), 'caption')} of {counted(len(set(names)), 'photo')}"
            for reason, names in photos.items()
        ]

    def write(self, folder: Path) -> None:
        """Writes the report beside the data, in place of an earlier one."""
        rows = [HEADINGS, *self._rows]
        lines = (spreadsheet.row(map(clean_caption, row), "\t") for row in rows)
        files.write_text(folder / FILE, "".join(lines))


def counted(number: int, noun: str) -> str:
    """Writes `1 photo` or `2,000 photos`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
