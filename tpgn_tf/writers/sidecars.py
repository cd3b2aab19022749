"""Writes each photo's captions to a text file beside it, and never hides or replaces a person's."""

import collections
import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from tpgn_tf.data.captions.folder import caption_files
from tpgn_tf.data.photo_names import canonical
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import files, progress
from tpgn_tf.vision.photo_reader import has_extension

_ENDINGS = (".txt", ".caption")


class Sidecars:
    """`dog.txt` for `dog.jpg`, or `dog.jpg.txt` if `dog.txt` would be another photo's too.

    Args:
      overwrite: Write into the text file that a photo has, in place of leaving the photo alone.

    Attributes:
      kept: The photos that have a caption file, and are left alone.
    """

    def __init__(self, photos: Sequence[Path], overwrite: bool = False) -> None:
        self._overwrite, self._existing = overwrite, caption_files(photos)
        self.kept = set() if overwrite else set(self._existing)
        self._claims: collections.Counter[str] = collections.Counter()
        for folder in {photo.parent for photo in photos}:
            with contextlib.suppress(OSError):
                files.clear_partials(folder)
                for name in filter(has_extension, os.listdir(folder)):
                    self._claims.update(_key(folder / n) for n in (name, Path(name).stem))

    def write(self, photo: Path, captions: Sequence[str]) -> None:
        """A file that cannot be written is named. Only a full disk stops the run."""
        if photo in self.kept or not captions:
            return
        path = self._path(photo)
        text = "".join(" ".join(caption.split()) + "\n" for caption in captions)
        try:
            if not self._overwrite and _has_appeared(photo):
                raise FileExistsError
            files.write_text(path, text, sweep=False, replace=self._overwrite)
        except FileExistsError:
            self.kept.add(photo)
        except TpgnError as error:
            progress.error(str(error))
        except OSError as error:
            if error.errno in files.NO_ROOM:
                raise
            progress.error(f"{path}: not written. {error.strerror}.")

    def _path(self, photo: Path) -> Path:
        stem = photo.with_suffix("")
        shared = not has_extension(photo.name) or self._claims[_key(stem)] > 1
        own = {_key(photo)} if shared else {_key(photo), _key(stem)}
        for path in self._existing.get(photo, ()):
            if path.suffix.lower() in _ENDINGS and _key(path.with_suffix("")) in own:
                return path
        return Path(f"{photo if shared else stem}.txt")


def _has_appeared(photo: Path) -> bool:
    """Someone may have written one since the start. Listing the folder again would be quadratic."""
    return any(
        os.path.lexists(f"{base}{case(ending)}")
        for base in (photo, photo.with_suffix(""))
        for ending in _ENDINGS
        for case in (str.lower, str.upper)
    )


def _key(path: Path) -> str:
    return canonical(str(path))
