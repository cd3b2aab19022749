"""Finds the photo that a captions file names."""

import filecmp
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from tpgn_tf.data.photos.photo_names import NameIndex
from tpgn_tf.errors import TpgnError
from tpgn_tf.vision import photo_reader


class PhotoIndex:
    """The files under some folders, by name. `NameIndex` says which spellings match."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self.folders = list(folders)
        self._names = NameIndex(entry for folder in folders for entry in _entries(folder))
        self.matches = self._names.matches

    def find(self, name: str) -> Path | None:
        """The absolute path of the photo, or None if there is none of that name.

        Raises:
          TpgnError: The name fits two different photos, or two photos' names fit one file.
        """
        paths = [Path(root, below) for root, below in self._names.find(name)]
        for other in paths[1:]:
            if not filecmp.cmp(paths[0], other, shallow=False):
                raise TpgnError(
                    f"The name {name} fits both {paths[0]} and {other}. Write its folder and "
                    "extension in the captions file, or point `images` at one folder only."
                )
        return paths[0] if paths else None


def _entries(folder: Path) -> Iterator[tuple[str, str]]:
    if not folder.is_dir():
        raise TpgnError(f"{folder}: not a folder. Point `images` at the folder of unpacked photos.")
    root = os.path.abspath(folder)
    for path in photo_reader.walk_files(Path(root)):
        yield root, str(path).removeprefix(root).lstrip(os.sep)
