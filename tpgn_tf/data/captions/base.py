"""The reader's types: its options, the table that a file becomes, and an entry for each photo."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tpgn_tf.errors import TpgnError
from tpgn_tf.settings import Settings, setting

METADATA = ("metadata.jsonl", "metadata.csv")  # What a Hugging Face image folder holds.

Cells = dict[str, Any]  # By heading. A row need not have every column.


@dataclasses.dataclass(frozen=True)
class ReadingOptions(Settings):
    """The user's word on what the contents leave open."""

    photo_column: str = setting(
        "", "The column or key that names the photos: its heading, or its number from 1."
    )
    caption_column: str = setting(
        "", "The column or key that holds the captions, in the same way; or several, with commas."
    )
    encoding: str = setting("", "The captions' encoding, such as cp1250. By default, detected.")


@dataclasses.dataclass(frozen=True)
class Reading:
    """The options, and what the command knows.

    Attributes:
      matches: Gives the photos at hand that a name fits. That tells their column from others.
      for_training: Say which columns were taken, and refuse names that match nothing.
      walked: Folders whose unreadable parts the command has reported already.
    """

    options: ReadingOptions = dataclasses.field(default_factory=ReadingOptions)
    matches: Callable[[str], Sequence[object]] = lambda name: ()
    for_training: bool = False
    walked: Sequence[Path] = ()


class Refused(NamedTuple):
    """A caption that the reader would not take."""

    reason: str
    text: str
    detail: str


@dataclasses.dataclass(slots=True)
class CaptionedPhoto:
    """A photo as a captions file describes it.

    Attributes:
      name: Its file name, as written.
      image_id: The id that the file gives it, and otherwise its name.
      split: "train", "val", "test", Karpathy's "restval", "unlisted" if the split lists beside the
        file leave it out, or None if nothing says.
      captions: Its captions, in order.
    """

    name: str
    image_id: int | str
    split: str | None
    captions: list[str]
    refused: list[Refused] = dataclasses.field(default_factory=list)

    def merge(self, other: "CaptionedPhoto", place: str) -> None:
        """Takes in another mention of the same photo."""
        if self.split and other.split and self.split != other.split:
            raise TpgnError(
                f"{place}: {other.name} is in both {self.split} and {other.split}. "
                "Keep each photo in one split."
            )
        self.split = self.split or other.split
        self.captions += other.captions
        self.refused += other.refused


@dataclasses.dataclass
class Table:
    """One file of captions, or one folder of sidecars.

    Attributes:
      rows: Each after its place, such as "line 3".
      malformed: The rows that could not be fitted to the columns.
      root: The folder that the user named, if the file was found in one.
    """

    path: Path
    rows: list[tuple[str, Cells]]
    malformed: list[CaptionedPhoto] = dataclasses.field(default_factory=list)
    root: Path | None = None
