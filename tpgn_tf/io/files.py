"""Writes files so that a crash never leaves half of one, and only `overwrite` replaces a user's."""

import contextlib
import errno
import hashlib
import json
import os
import secrets
import stat
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import filelock

from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.io import progress

File = str | os.PathLike[str]

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
REPLACE = "Name a new file, or give `overwrite` to replace it."
_GRACE_SECONDS = 0.25


def paths(given: File | Sequence[File]) -> list[Path]:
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
def atomic_writer(
    path: Path,
    sweep: bool = True,
    replace: bool = True,
    like: Path | None = None,
    private: bool = False,
) -> Iterator[IO[bytes]]:
    """Yields a binary file that takes the place of `path` once the block has succeeded.

    A symbolic link is followed, and a file that is replaced passes on its mode and its owner.

    Args:
      sweep: First clear what killed writers left in its folder. That reads the whole folder.
      replace: If false, a file that is there when the block ends stays: `FileExistsError`.
      like: The file whose mode and owner to take, if not the one that is replaced.
      private: Only its owner may read a file that is new.
    """
    if os.path.exists(path) and not os.path.isfile(path):
        raise TpgnError(f"{path}: is a folder or a device. Name a file to write.")
    target = real_path(path) if replace else path
    partial = target.with_name(f".tpgn-{secrets.token_hex(8)}.partial")
    with writing(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        if sweep:
            clear_partials(target.parent)
        try:
            with _create(partial, like or target, private) as file:
                with contextlib.suppress(OSError):
                    _flock(file)
                yield file
                file.flush()
                os.fsync(file.fileno())
            (os.replace if replace else _add)(partial, target)
        finally:
            partial.unlink(missing_ok=True)


def real_path(path: Path) -> Path:
    """The absolute path with every link followed. Unlike `Path.resolve`, it survives a loop."""
    return Path(os.path.realpath(path))


def _create(path: Path, like: Path, private: bool) -> IO[bytes]:
    """Opens a new file, which at no time lets in more people than `like` does."""
    model = like.stat() if like.exists() else None
    mode = 0o600 if model or private else 0o666
    file = open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
    if not model:
        return file
    for owner in (-1, model.st_uid):  # Only root may give a file away, and FAT has no modes.
        with contextlib.suppress(OSError, AttributeError):
            os.chown(path, owner, model.st_gid)
    with contextlib.suppress(OSError):
        path.chmod(stat.S_IMODE(model.st_mode))
    return file


def _add(partial: Path, path: Path) -> None:
    try:
        os.link(partial, path)  # Unlike a rename, it fails if the name is taken.
    except OSError:
        if os.path.lexists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path)) from None
        partial.rename(path)  # This file system has no hard links.


def clear_partials(folder: Path) -> None:
    """Removes the unfinished files of `atomic_writer` that no living process holds."""
    for partial in folder.glob(f".tpgn-{'[0-9a-f]' * 16}.partial"):
        with contextlib.suppress(OSError):
            # A writer has no lock on its file just after making it, and just before renaming it.
            if time.time() - partial.stat().st_mtime > _GRACE_SECONDS:
                with partial.open("rb") as file:
                    _flock(file)
                partial.unlink()


def _flock(file: IO[bytes]) -> None:
    """Windows needs no lock, since it removes no file that is open."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def write_bytes(path: Path, content: bytes, **options: Any) -> None:
    """Writes atomically, with the options of `atomic_writer`."""
    with atomic_writer(path, **options) as file:
        file.write(content)


def write_text(path: Path, text: str, **options: Any) -> None:
    """The same in UTF-8. A file name that is not valid UTF-8 is written in escapes."""
    write_bytes(path, text.encode("utf-8", "backslashreplace"), **options)


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    """Writes JSON atomically."""
    write_text(path, json.dumps(value, ensure_ascii=False, indent=indent) + "\n")


@contextlib.contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Creates `folder`, keeps other writers out of it, and clears up after any that was killed."""
    folder.mkdir(parents=True, exist_ok=True)
    refusal = f"{folder}: another process is writing here. Wait for it, or choose another folder."
    with _locked(folder / ".lock", refusal), writing(folder):
        clear_partials(folder)
        yield


@contextlib.contextmanager
def lock_file(path: Path) -> Iterator[None]:
    """Keeps other runs from writing `path`, under whatever name they know it."""
    target = real_path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    name = hashlib.sha256(os.fsencode(target.name.casefold())).hexdigest()[:16]
    lock = target.with_name(f".tpgn-{name}.lock")
    refusal = f"{path}: another process is writing it. Wait for it, or name another file."
    with _locked(lock, refusal):
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # On Windows, filelock removes it.
                lock.unlink()


def blocking_lock(path: Path) -> filelock.BaseFileLock:
    """For a file that several processes add to: each waits for its turn."""
    return filelock.FileLock(path.with_name(f".{path.name}.lock"))


@contextlib.contextmanager
def _locked(path: Path, refusal: str) -> Iterator[None]:
    try:
        held = filelock.FileLock(path).acquire(timeout=0)
    except filelock.Timeout:
        raise TpgnError(refusal) from None
    with held:
        yield


def require_writable(
    path: Path, argument: str, overwrite: bool, inputs: Iterable[File | None] = ()
) -> None:
    """Call it before the work. An input is never replaced, and an empty file always may be."""
    named = f"`{argument}={path}`"
    if not os.path.exists(path):
        folder = next(filter(os.path.exists, real_path(path).parents))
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


def make_private(path: Path) -> None:
    """A file that is open to everyone becomes its owner's alone. One for a group stays so."""
    if path.exists() and (mode := path.stat().st_mode) & stat.S_IRWXO:
        try:
            path.chmod(mode & stat.S_IRWXU)
        except OSError:  # It is another user's, or on a read-only mount.
            progress.warn(f"{path}: anyone on this machine can read it. Run chmod o= on it.")
