"""Reads users' text files."""

import math
import re
from pathlib import Path

import charset_normalizer

from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.io import progress

# Karpathy's file for all of COCO, the largest that users bring, has 144 MB.
MAX_TEXT_BYTES = 2**30
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text(path: Path, encoding: str | None = None) -> str:
    """Reads a text file saved as UTF-8, UTF-16 or Windows-1252, or in the `encoding` named.

    Args:
      encoding: "" if the user could have named one.
    """
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise TpgnError(f"{path}: over the limit of 1 GiB for a text file. Split it into several.")
    fix = "Save it as UTF-8" + ("." if encoding is None else ", or name its `encoding`.")
    if encoding:
        try:
            text = path.read_bytes().decode(encoding)
        except LookupError:
            raise UsageError(f"`encoding={encoding}` is unknown. Write one like cp1250.") from None
        except UnicodeError as error:
            raise TpgnError(f"{path}: not in {encoding} ({error}). {fix}") from None
    else:
        # Left to itself, the library takes rare scripts in valid UTF-8 for a garbled Windows-1252.
        matches = charset_normalizer.from_path(path, threshold=math.inf, cp_isolation=_ENCODINGS)
        match = min(matches, key=lambda each: each.encoding == "cp1252", default=None)
        if match is None:
            raise TpgnError(f"{path}: not a text file in a known encoding. {fix}")
        text = str(match)
        odd = not match.encoding.startswith("utf") and re.search(
            r"\w{0,20}[^\0-\x7f]\w{0,20}", text
        )
        if odd:
            cause = f"{path}: not Unicode, so it was read as {match.encoding}"
            progress.warn(f"{cause}. Does {odd[0]!r} look wrong? {fix}")
    return text.replace("\ufeff", "")  # Files that were joined have a byte-order mark each.
