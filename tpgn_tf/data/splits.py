"""Gives a split to the photos that came without one, and keeps copies of a photo in one split."""

import dataclasses
import hashlib
import os
from collections.abc import Mapping, Sequence

from tpgn_tf.data.captions import splits
from tpgn_tf.data.dataset import Photo
from tpgn_tf.data.photos import photo_names
from tpgn_tf.errors import UsageError
from tpgn_tf.io import progress


@dataclasses.dataclass(frozen=True)
class Splitter:
    """Draws each photo's lot from the seed and its name alone, so other photos never move it."""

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
            lot = self.draw(lead.name)
            if not given or (given == "train" and lot == "val" and not val_is_given):
                split = lot
            for photo in group:
                if photo.split in ("", given):
                    photo.split = split
                else:
                    clashes.append((photo, lead))
        return clashes

    def draw(self, name: str) -> str:
        """The split of the photo with this name."""
        text = f"{self.seed}/{photo_names.canonical(name)}"
        lot = int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:6]) / 2**48
        return "val" if lot < self.val_share else "test" if lot >= 1 - self.test_share else "train"


def follow_folders(photos: Mapping[str, Photo]) -> None:
    """Photos with no split, by their place, take that of their folder: `train/`, `test/`.

    Every one must be in such a folder, since a "train" beside a "bus" holds trains.
    """
    if any(photo.split for photo in photos.values()):
        return
    folders = [place.replace("\\", "/").split("/")[:-1] for place in photos]
    shared = len(os.path.commonprefix(folders))  # noqa: RUF071 (They are lists of folders.)
    named = [splits.named("".join(f[shared : shared + 1]), numbered=False) for f in folders]
    if all(named) and "train" in named:
        progress.say("The photos' folders give their splits.")
        for photo, split in zip(photos.values(), named, strict=True):
            photo.split = str(split).replace(splits.RESTVAL, "train")
