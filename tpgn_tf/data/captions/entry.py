"""What every caption format is read into."""

import dataclasses
from typing import NamedTuple

from tpgn_tf.errors import TpgnError

RESTVAL = "restval"
UNLISTED = "unlisted"
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev", "development"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
    RESTVAL: RESTVAL,
}


class Refused(NamedTuple):
    """A caption that a reader would not take."""

    reason: str
    text: str
    detail: str


@dataclasses.dataclass(slots=True)
class CaptionedPhoto:
    """A photo as a captions file describes it.

    Attributes:
      name: Its file name, as written.
      image_id: Its id in a COCO or Karpathy file, and otherwise its name.
      split: "train", "val", "test", Karpathy's "restval", "unlisted" if the split lists beside the
        file leave it out, or None if nothing says.
      captions: Its captions, in order.
    """

    name: str
    image_id: int | str
    split: str | None
    captions: list[str]
    refused: list[Refused] = dataclasses.field(default_factory=list)

    def refusing(self, place: str) -> "CaptionedPhoto":
        """The entry of captions that their own data set marks as bad."""
        refused = [Refused("rejected by its data set", text, place) for text in self.captions]
        return dataclasses.replace(self, captions=[], refused=refused)

    def absorb(self, other: "CaptionedPhoto", place: str) -> None:
        """Takes in another mention of the same photo."""
        if self.split and other.split and self.split != other.split:
            raise TpgnError(
                f"{place}: {other.name} is in both {self.split} and {other.split}. "
                "Keep each photo in one split."
            )
        self.split = self.split or other.split
        self.captions += other.captions
        self.refused += other.refused


def read_split(value: object, place: str) -> str | None:
    """Gives our name for a split, or None for a blank."""
    text = "" if value is None else str(value).strip().lower()
    if text and text not in SPLIT_NAMES:
        raise TpgnError(f"{place}: {value!r:.60} is not a split. Write train, val or test.")
    return SPLIT_NAMES.get(text)
