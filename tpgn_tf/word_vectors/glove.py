"""Reads word vectors in Stanford's text format, a line at a time."""

import codecs
import contextlib
import gzip
import itertools
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, cast

import numpy as np

from tpgn_tf.errors import TpgnError
from tpgn_tf.io import archives, progress

MAX_LINE_BYTES = 2**20
_LOW_COVERAGE = 0.5
# fastText's magic number; or word2vec's header, a word, and bytes that no number is written with.
_BINARY = re.compile(rb"\xba\x16O/|\d+ \d+\n\S+ (?![^\n]*\d\.\d\S*\s+-?\d)[^\n]*[^\t-\r -~]")
_FORMAT = "Give UTF-8 text with a word and its numbers on each line."


def read_glove(path: Path, words: Sequence[str]) -> dict[str, np.ndarray]:
    """Gives the float32 vectors of those of `words` that the file has, and says how many those are.

    A word that the file has only with capitals takes the vector of its first such spelling.

    Args:
      path: A text file, plain, gzipped or zipped, with or without word2vec's header line. One of
        several files in a zip is chosen as `glove.6B.zip/glove.6B.50d.txt`.
      words: The words to look for.

    Raises:
      TpgnError: The file is damaged, in another format, or has none of the words.
    """
    try:
        with _open(path) as file:
            vectors = _read(file, path, set(words))
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise TpgnError(f"{path}: cut short or damaged ({error}). Download it again.") from None
    except RuntimeError as error:  # A password, or a compression that Python lacks.
        raise TpgnError(f"{path}: cannot be unzipped ({error}). Unzip it yourself.") from None
    if not vectors:
        raise TpgnError(
            f"{path}: has a vector for none of the {len(words):,} words. Give vectors for the "
            "captions' language, or leave out `glove` to fit them on the captions."
        )
    wanted = len(set(words))
    tell = progress.warn if len(vectors) < _LOW_COVERAGE * wanted else progress.say
    tell(f"{path}: has {len(vectors):,} of the {wanted:,} words ({len(vectors) / wanted:.1%}).")
    return vectors


@contextlib.contextmanager
def _open(path: Path) -> Iterator[IO[bytes]]:
    source, chosen = archives.split_member(path)
    if source.is_dir():
        raise TpgnError(f"{path}: is a folder. Name one file of word vectors.")
    with source.open("rb") as file:
        if file.peek(4).startswith((b"PK\x03\x04", b"PK\x05\x06")):
            with zipfile.ZipFile(file) as archive:
                members = list(filter(_may_hold_vectors, archive.namelist()))
                with archive.open(archives.choose_member(source, members, chosen)) as member:
                    yield member
        elif chosen:
            raise TpgnError(f"{path}: no such file, as {source} is not a zip. Check the path.")
        elif file.peek(2).startswith(b"\x1f\x8b"):
            with gzip.open(file) as unzipped:
                yield cast(IO[bytes], unzipped)
        else:
            yield file


def _may_hold_vectors(member: str) -> bool:
    name = member.rpartition("/")[2].lower()
    return bool(name) and not name.startswith((".", "readme", "licen"))


def _read(file: IO[bytes], path: Path, wanted: set[str]) -> dict[str, np.ndarray]:
    if _BINARY.match(file.read(4096)):
        raise TpgnError(
            f"{path}: holds word vectors in word2vec's or fastText's binary form. Convert it with "
            "gensim, as KeyedVectors.load_word2vec_format(path, binary=True)"
            '.save_word2vec_format("vectors.txt"), or take fastText\'s .vec file.'
        )
    file.seek(0)
    lines = _lines(file, path)
    first = next(lines, None)
    if first is None:
        raise TpgnError(f"{path}: is empty. Download it again.")
    fields = first[1].split()
    if len(fields) == 2 and all(map(bytes.isdigit, fields)):
        width = int(fields[1])
    else:
        width = sum(1 for _ in itertools.takewhile(_is_number, reversed(fields[1:])))
        lines = itertools.chain([first], lines)
    if not width:
        raise TpgnError(f"{path}, line {first[0]}: not a word and its vector. {_FORMAT}")

    exact: dict[str, np.ndarray] = {}
    capitalised: dict[str, np.ndarray] = {}
    for number, line in lines:
        # Nearly every line has one space before each number, and is passed over unsplit.
        regular = line.count(b" ") == width and b"  " not in line
        head = line[: line.index(b" ")] if regular else _head(line, width, f"{path}, line {number}")
        word = unicodedata.normalize("NFC", head.decode("utf-8", "replace"))
        found, word = (exact, word) if word in wanted else (capitalised, word.lower())
        if word in wanted and word not in found:
            found[word] = _vector(line.split()[-width:], f"{path}, line {number}")
    return capitalised | exact


def _lines(file: IO[bytes], path: Path) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), start=1):
        if len(line) == MAX_LINE_BYTES or b"\0" in line:
            raise TpgnError(f"{path}, line {number}: binary, UTF-16, or over 1 MiB long. {_FORMAT}")
        if b"\r" in line.strip():
            raise TpgnError(
                f"{path}, line {number}: has a bare carriage return. End lines with LF."
            )
        line = line.removeprefix(codecs.BOM_UTF8)
        if line[:1].isspace() and len(fields := line.split()) > 2 and all(map(_is_number, fields)):
            continue  # The vector of a space or a tab, as spaCy and fastText write.
        if line := line.strip():
            yield number, line


def _head(line: bytes, width: int, place: str) -> bytes:
    """The word of a line that has tabs, or spaces inside its word, as `. . .` does."""
    fields = line.split()
    if len(fields) == width and all(map(_is_number, fields)):
        raise TpgnError(f"{place}: has no word, or one number too few. Fix or remove the line.")
    word = fields[:-width]
    if not word or (len(word) > 1 and b"." in word[-1] and _is_number(word[-1])):
        raise TpgnError(
            f"{place}: has {len(fields) - 1} values where the file began with {width}. "
            "Fix the line, or download the file again if it is cut short."
        )
    return b" ".join(word)


def _vector(fields: list[bytes], place: str) -> np.ndarray:
    with contextlib.suppress(ValueError), np.errstate(over="ignore"):
        vector = np.array(list(map(float, fields)), np.float32)
        if np.isfinite(vector).all():
            return vector
    raise TpgnError(f"{place}: holds a value that is not a finite number. {_FORMAT}")


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True
