"""What a reader of captions is told beside the file."""

import dataclasses
from collections.abc import Callable, Sequence

from tpgn_tf.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class ReadingOptions(Settings):
    """The user's word on what the contents leave open."""

    photo_column: str = setting(
        "", "The column or key that names the photos: its heading, or its number from 1."
    )
    caption_column: str = setting(
        "", "The column or key that holds the captions: its heading, or its number from 1."
    )
    encoding: str = setting("", "The encoding of captions that are not Unicode, such as cp1250.")


@dataclasses.dataclass(frozen=True)
class Reading:
    """The options, and what the command knows.

    Attributes:
      matches: Gives the photos at hand that a name fits. That tells their column from others.
      for_training: Say which columns were taken, and refuse a split list that matches nothing.
    """

    options: ReadingOptions = dataclasses.field(default_factory=ReadingOptions)
    matches: Callable[[str], Sequence[object]] = lambda name: ()
    for_training: bool = False
