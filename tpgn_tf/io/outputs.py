"""The rule for a file that the user names as an output: only `overwrite` replaces anything."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tpgn_tf.errors import UsageError
from tpgn_tf.io import files

REPLACE = "Name a new file, or give `overwrite` to replace it."
_HEAD_BYTES = 2**20


class Kind(NamedTuple):
    """What a message calls such a file, and a pattern that the start of one fits."""

    name: str
    head: bytes


PAGE = Kind("an HTML page", rb"(?i)\s*<!doctype html")
RESULTS = Kind("a results file", rb'\s*\[\s*\{(?=[^{}]*"image_id")(?=[^{}]*"caption")')
TABLE = Kind("a table of generated captions", rb"(\xef\xbb\xbf)?image,caption,log_prob,")
RECORDS = Kind("JSON Lines of generated captions", rb'\{"image": [^\n]*"log_prob"')
TREES = Kind("a file of trees", rb"\s*([^\t\n]*\t)?\((?:[A-Z1]+)?\s*\(")
CHART = Kind("a chart", rb"(?s).*?Matplotlib")  # It signs a PNG, an SVG and a PDF.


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


def require_replaceable(
    path: Path, argument: str, kind: Kind, inputs: Iterable[str | os.PathLike[str] | None] = ()
) -> None:
    """Call it before the work. A file that is absent, empty or of this kind may be written."""
    if path.is_dir():
        raise UsageError(f"`{argument}={path}` is a folder. Name a file to write.")
    if not path.is_file():
        return
    if any(given and Path(given).exists() and path.samefile(given) for given in inputs):
        raise UsageError(f"`{argument}={path}` would overwrite an input. Name a new file.")
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if head and not re.match(kind.head, head):
        raise UsageError(
            f"`{argument}={path}` would overwrite a file that is not {kind.name}. Name a new file."
        )
