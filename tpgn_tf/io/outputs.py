"""Keeps a file that a command is told to write from replacing an input, or another kind of file."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tpgn_tf.errors import UsageError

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
