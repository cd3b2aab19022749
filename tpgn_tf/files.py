"""Reading users' text files, and writing ours so that a crash never leaves half of one."""

import contextlib
import json
import os
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import charset_normalizer
import filelock

from tpgn_tf.errors import TpgnError

# Karpathy's file for all of COCO, the largest that users bring, has 144 MB.
MAX_TEXT_BYTES = 2**30


def paths(given: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]) -> list[Path]:
    """One path or several, as a list."""
    return list(map(Path, [given] if isinstance(given, str | os.PathLike) else given))


def read_text(path: Path) -> str:
    """Reads a text file saved as UTF-8, UTF-16 or Windows-1252."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise TpgnError(f"{path}: over the limit of 1 GiB for a text file. Split it into several.")
    match = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if match is None:
        raise TpgnError(f"{path}: not a text file in a known encoding. Save it as UTF-8 text.")
    return str(match)


@contextlib.contextmanager
def atomic_writer(path: Path) -> Iterator[IO[bytes]]:
    """Yields a binary file that takes the place of `path` once the block has succeeded."""
    if path.is_dir():
        raise TpgnError(f"{path}: is a folder. Name a file to write.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Writes UTF-8 atomically. A file name that is not valid UTF-8 is written in escapes."""
    with atomic_writer(path) as file:
        file.write(text.encode("utf-8", "backslashreplace"))


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    """Writes JSON atomically."""
    write_text(path, json.dumps(value, ensure_ascii=False, indent=indent) + "\n")


@contextlib.contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Creates `folder`, keeps other writers out of it, and clears up after any that was killed."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise TpgnError(
            f"{folder}: another process is writing here. Wait for it, or choose another folder."
        ) from None
    try:
        for partial in folder.glob(".*.partial"):
            if partial.is_file():
                partial.unlink()
        yield
    finally:
        lock.release()
