"""Reads users' text files."""

import gzip
import re
import zlib
from pathlib import Path

from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.io import progress

# Karpathy's file for all of COCO, the largest that users bring, has 144 MB.
MAX_TEXT_BYTES = 2**30
# What editors and spreadsheets save in. With every encoding allowed, short files are misread.
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp874", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1258"),
    *("cp932", "euc-jp", "cp949", "gb18030", "big5"),
]
_ARCHIVES = (".tar", ".tgz", ".zip", ".7z", ".rar", ".bz2", ".xz", ".zst")
_BINARY_TABLES = (".xlsx", ".xls", ".ods", ".numbers", ".parquet", ".arrow", ".pkl", ".db")


def suffix(path: Path) -> str:
    """The ending in lower case, or the one before `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def encoding_of(content: bytes) -> str:
    import chardet  # Most commands start sooner without it.

    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)
    return found["encoding"] or "utf-8"


def read_text(path: Path, encoding: str | None = None) -> str:
    """Reads a text file, plain or gzipped, in the encoding that is named or else detected.

    Args:
      encoding: "" if the user could have named one.
    """
    if suffix(path) in _ARCHIVES:
        raise TpgnError(f"{path}: is an archive. Unpack it, and name the file or folder inside.")
    if suffix(path) in _BINARY_TABLES:
        raise TpgnError(f"{path}: not a text file. Export it as CSV or JSON Lines.")
    content = _unpacked(path)
    fix = "Save it as UTF-8" + ("." if encoding is None else ", or name its `encoding`.")
    codec = encoding or encoding_of(content)
    try:
        text = content.decode(codec)
    except LookupError:
        raise UsageError(f"`encoding={encoding}` is unknown. Write one like cp1250.") from None
    except UnicodeError as error:
        raise TpgnError(f"{path}: not text in {codec} ({error}). {fix}") from None
    if not encoding and not codec.lower().startswith(("utf", "ascii")):
        word = re.search(r"\w{0,20}[^\0-\x7f]\w{0,20}", text)
        progress.say(f"{path}: read as {codec}" + (f", as in {word[0]!r}." if word else "."))
    return text.replace("\ufeff", "")  # Files that were joined have a byte-order mark each.


def _unpacked(path: Path) -> bytes:
    too_large = TpgnError(f"{path}: over the limit of 1 GiB of text. Split it into several files.")
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise too_large
    with path.open("rb") as file:
        if not file.peek(2).startswith(b"\x1f\x8b"):
            return file.read()
        try:
            with gzip.open(file) as unzipped:
                if unzipped.seek(MAX_TEXT_BYTES + 1) > MAX_TEXT_BYTES:  # Seeking keeps nothing.
                    raise too_large
                unzipped.seek(0)
                return unzipped.read()
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise TpgnError(f"{path}: cut short or damaged ({error}). Download it again.") from None


def split_lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, leaves a form feed, U+0085 or U+2028 inside its line.

    So it does with a carriage return, unless that is how the file ends its lines.
    """
    if "\r" in text:
        returns = len(re.findall(r"\r(?![\r\n])", text))
        if returns > text.count("\n") or (returns > 1 and text.endswith("\r")):
            return re.split(r"\r\n?|\n", text)
    return [line.rstrip("\r") for line in text.split("\n")]
