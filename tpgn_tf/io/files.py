"""Writes files so that a crash never leaves half of one."""

import contextlib
import errno
import json
import os
import secrets
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import filelock

from tpgn_tf.errors import TpgnError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MOMENT = 0.25  # Seconds.


def paths(given: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]) -> list[Path]:
    """One path or several, as a list."""
    return list(map(Path, [given] if isinstance(given, str | os.PathLike) else given))


@contextlib.contextmanager
def writing(path: Path | None) -> Iterator[None]:
    """Makes a failure to write, ours or a library's, an OSError that names `path`."""
    try:
        yield
    except OSError as error:
        if path and (not error.filename or str(error.filename).endswith(".partial")):
            error.filename = str(path)
        raise
    except Exception as error:  # TensorFlow and SQLite have their own classes for a full disk.
        said = str(error).replace("disk is full", os.strerror(errno.ENOSPC))
        for number in () if isinstance(error, TpgnError) else NO_ROOM:
            if os.strerror(number) in said:
                raise OSError(number, os.strerror(number), path and str(path)) from None
        raise


@contextlib.contextmanager
def atomic_writer(path: Path, sweep: bool = True) -> Iterator[IO[bytes]]:
    """Yields a binary file that takes the place of `path` once the block has succeeded.

    Args:
      sweep: First clear what killed writers left in its folder. That reads the whole folder.
    """
    if path.is_dir():
        raise TpgnError(f"{path}: is a folder. Name a file to write.")
    partial = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.partial")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        if sweep:
            clear_partials(path.parent)
        try:
            with partial.open("xb") as file:
                with contextlib.suppress(OSError):
                    _hold(file)
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def clear_partials(folder: Path) -> None:
    """Removes the unfinished files of `atomic_writer` that no living process holds."""
    for partial in folder.glob(f".*.{'[0-9a-f]' * 8}.partial"):
        with contextlib.suppress(OSError):
            # A writer has no hold on its file just after making it, and just before renaming it.
            if time.time() - partial.stat().st_mtime > _MOMENT:
                with partial.open("rb") as file:
                    _hold(file)
                partial.unlink()


def _hold(file: IO[bytes]) -> None:
    """Windows needs no lock, since it removes no file that is open."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def write_text(path: Path, text: str, sweep: bool = True) -> None:
    """Writes UTF-8 atomically. A file name that is not valid UTF-8 is written in escapes."""
    with atomic_writer(path, sweep) as file:
        file.write(text.encode("utf-8", "backslashreplace"))


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    """Writes JSON atomically."""
    write_text(path, json.dumps(value, ensure_ascii=False, indent=indent) + "\n")


@contextlib.contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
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
        with writing(folder):
            yield
    finally:
        lock.release()
