"""Tells from their names which columns of a table, or keys of a record, hold what."""

import dataclasses
import re
from collections.abc import Sequence

# Each list runs from the surest name to the least sure.
_PHOTO = [
    *("{}filename", "{}filepath", "{}path", "{}file", "imagename", "imgname", "photoname"),
    *("picturename", "image", "img", "photo", "picture", "fname", "name"),
    *("imageid", "imgid", "photoid", "{}url", "id"),
]
_CAPTION = [
    *("{}caption", "{}captiontext", "sentence", "raw", "comment", "{}description", "{}text"),
    *("alttext", "alt", "reference", "annotation"),
]
_SPLIT = ["split", "datasplit", "subset", "partition", "set"]


@dataclasses.dataclass(frozen=True)
class Fields:
    """The positions of the photo's name, of its captions, and of its split."""

    photo: int | None
    captions: list[int]
    split: int | None

    @classmethod
    def named(cls, names: Sequence[str]) -> "Fields":
        """Ignores case, spaces and marks. Captions may be plural or numbered, as `caption_2`."""
        plain = [re.sub(r"\([^()]*\)|[\W_]", "", name.lower()) for name in names]
        photo = _surest(plain, _PHOTO, "s?")
        split = _surest(plain, _SPLIT, "")
        captions = _surest(plain, _CAPTION, r"s?\d*")
        return cls(photo[0] if photo else None, captions, split[0] if split else None)


def _surest(names: list[str], patterns: list[str], ending: str) -> list[int]:
    for pattern in patterns:
        whole = re.compile(pattern.format("(?:image|img|photo|picture)?") + ending)
        if found := [position for position, name in enumerate(names) if whole.fullmatch(name)]:
            return found
    return []
