"""What the reader of captions is told beside the file."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

from tpgn_tf.settings import Settings, setting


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
