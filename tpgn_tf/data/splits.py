"""Gives a split to the photos that came without one."""

import dataclasses
import hashlib
from collections.abc import Sequence

from tpgn_tf.data.dataset import Photo
from tpgn_tf.data.photos import photo_names
from tpgn_tf.errors import UsageError


@dataclasses.dataclass(frozen=True)
class Splitter:
    """Draws each photo's lot from the seed and its name alone, so other photos never move it."""

    val_share: float = 0.1
    test_share: float = 0.1
    seed: int = 0

    def __post_init__(self) -> None:
        if not self.val_share + self.test_share < 1:
            raise UsageError("`val_share` and `test_share` leave nothing to train on. Lower them.")

    def assign(self, photos: Sequence[Photo]) -> None:
        """Fills in each empty split. Given splits that lack `val` get it out of `train`."""
        val_is_given = any(photo.split == "val" for photo in photos)
        for photo in photos:
            if not photo.split:
                photo.split = self.draw(photo.name)
            elif photo.split == "train" and not val_is_given and self.draw(photo.name) == "val":
                photo.split = "val"

    def draw(self, name: str) -> str:
        """The split of the photo with this name."""
        text = f"{self.seed}/{photo_names.canonical(name)}"
        lot = int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:6]) / 2**48
        return "val" if lot < self.val_share else "test" if lot >= 1 - self.test_share else "train"
