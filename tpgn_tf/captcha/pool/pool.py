"""A pool: `pool.json`, beside a small copy of each photo with no metadata."""

import dataclasses
import json
import re
from pathlib import Path

from tpgn_tf.errors import TpgnError
from tpgn_tf.io import files
from tpgn_tf.io.formats import Format

FORMAT = Format("tpgn-tf captcha pool", 3)
REFERENCES_ADVISED = 3
_FILE, COPIES = "pool.json", "copies"
_COPY_NAME = re.compile(r"[0-9a-f]{40}\.jpg")


@dataclasses.dataclass(slots=True)
class PoolPhoto:
    """A photo that was given to the pool.

    Attributes:
      key: A digest of the original file, as in a feature store.
      name: Its file name as the captions file gives it.
      image_id: Its id in a COCO or Karpathy file, and otherwise its name.
      references: What people wrote about it.
      machine_captions: What each attacker that chose the pool wrote about it.
      meteor: The METEOR of each of those, where it has been computed.
      shown: Whether it is used in challenges. Answers are ranked against the others too.
      retired: It has been shown often enough, and never is again.
    """

    key: str
    name: str
    image_id: int | str
    references: list[str]
    machine_captions: dict[str, str] = dataclasses.field(default_factory=dict)
    meteor: dict[str, float] = dataclasses.field(default_factory=dict)
    shown: bool = True
    retired: bool = False


@dataclasses.dataclass
class Pool:
    """The photos, and the thresholds with which they were chosen.

    Attributes:
      top_share: The rank grader's q.
      gamma1: The paper's γ1. At 1 the rule is off.
      revision: How many times the pool has been written.
      excluded: The name of each photo that may not come back, by its key.
      waiting: Photos without references, for visitors to describe.
      models: The digest of the model behind each attacker's answers, where that is known.
    """

    folder: Path
    top_share: float = 0.02
    gamma1: float = 0.2
    revision: int = 0
    excluded: dict[str, str] = dataclasses.field(default_factory=dict)
    photos: list[PoolPhoto] = dataclasses.field(default_factory=list)
    waiting: list[PoolPhoto] = dataclasses.field(default_factory=list)
    models: dict[str, str] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (0 < self.top_share < 1 and 0 <= self.gamma1 <= 1):
            raise ValueError("a threshold is out of range")

    @staticmethod
    def exists(folder: Path) -> bool:
        """Whether `folder` holds a pool."""
        return (folder / _FILE).is_file()

    @classmethod
    def open(cls, folder: Path) -> "Pool":
        """Reads the pool that `captcha_pool` wrote."""
        if not cls.exists(folder):
            raise TpgnError(f"{folder}: holds no pool. Make one with `tpgn captcha_pool`.")
        content = FORMAT.read(folder / _FILE)
        files.make_private(folder / _FILE)
        try:
            pool = cls(
                folder,
                float(content["top_share"]),
                float(content["gamma1"]),
                int(content["revision"]),
                dict(content["excluded"]),
                [_checked(PoolPhoto(**photo)) for photo in content["photos"]],
                [_checked(PoolPhoto(**photo), False) for photo in content.get("waiting", ())],
                dict(content.get("models", {})),
            )
            if not pool.names:
                raise ValueError("it has no photos")
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise TpgnError(
                f"{folder / _FILE}: damaged ({error!r:.80}). Restore it, or make the pool again."
            ) from None
        return pool

    def save(self) -> None:
        """Writes the next revision atomically, then deletes the copies that it no longer needs."""
        self.revision += 1
        content = dataclasses.asdict(self)
        del content["folder"]
        files.write_text(self.folder / _FILE, json.dumps(FORMAT.stamp(content)), private=True)
        needed = {self.path(photo).name for photo in [*self.photos, *self.waiting]}
        for path in (self.folder / COPIES).glob("*.jpg"):
            if path.name not in needed and _COPY_NAME.fullmatch(path.name):
                path.unlink()

    def written_at(self) -> int:
        """When its file last changed, or 0 if there is none."""
        path = self.folder / _FILE
        return path.stat().st_mtime_ns if path.exists() else 0

    def path(self, photo: PoolPhoto) -> Path:
        """The copy that visitors see."""
        return self.folder / COPIES / f"{photo.key}.jpg"

    def read_copy(self, photo: PoolPhoto) -> bytes:
        try:
            return self.path(photo).read_bytes()
        except OSError as error:
            raise TpgnError(f"{self.path(photo)}: {error.strerror}. Restore it.") from None

    @property
    def names(self) -> dict[str, str]:
        """Of every photo, those that wait included, by key."""
        return {photo.key: photo.name for photo in [*self.photos, *self.waiting]}

    @property
    def shown(self) -> list[int]:
        """The indexes of the photos that challenges use."""
        return [index for index, photo in enumerate(self.photos) if photo.shown]

    @property
    def references(self) -> list[list[str]]:
        """Every photo's references."""
        return [photo.references for photo in self.photos]

    @property
    def captioners(self) -> list[str]:
        """The names of the captioners that chose the photos."""
        return sorted({name for photo in self.photos for name in photo.machine_captions})


def _checked(photo: PoolPhoto, described: bool = True) -> PoolPhoto:
    texts = photo.references if isinstance(photo.references, list) else []
    kinds = {type(text) for text in texts}
    if not _COPY_NAME.fullmatch(f"{photo.key}.jpg") or kinds != ({str} if described else set()):
        raise ValueError(f"the entry of {photo.name}")
    return photo
