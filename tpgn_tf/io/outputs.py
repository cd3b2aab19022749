"""The rule for a file that the user names as an output: only `overwrite` replaces anything."""

import os
from collections.abc import Iterable
from pathlib import Path

from tpgn_tf.errors import UsageError
from tpgn_tf.io import files

REPLACE = "Name a new file, or give `overwrite` to replace it."


def require_writable(
    path: Path,
    argument: str,
    overwrite: bool,
    inputs: Iterable[str | os.PathLike[str] | None] = (),
) -> None:
    """Call it before the work. An input is never replaced, and an empty file always may be."""
    named = f"`{argument}={path}`"
    if not os.path.exists(path):
        folder = next(filter(os.path.exists, files.real_path(path).parents))
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise UsageError(f"{named} cannot be made in {folder}. Name a file in another folder.")
        return
    if not path.is_file():
        raise UsageError(f"{named} is a folder or a device. Name a file to write.")
    if any(given and os.path.exists(given) and path.samefile(given) for given in inputs):
        raise UsageError(f"{named} would overwrite an input. Name a new file.")
    if path.stat().st_size and not overwrite:
        raise UsageError(f"{named} exists. {REPLACE}")
    if not os.access(path, os.W_OK):
        raise UsageError(f"{named} is read-only. Make it writable, or name a new file.")
