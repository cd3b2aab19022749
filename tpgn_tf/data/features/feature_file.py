"""Reads features that the user computed elsewhere, one vector at a time."""

import contextlib
import functools
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tpgn_tf.errors import TpgnError
from tpgn_tf.io import archives
from tpgn_tf.vision import photo_reader

# Gives the array that is stored under each photo's name.
Loaders = dict[str, Callable[[], Any]]

_NAME_ARRAYS = ("names", "filenames", "file_names", "paths", "images", "image_ids", "ids", "keys")
_HOW_TO_SAVE = 'Save them with numpy.savez("features.npz", **{photo_name: vector, …}).'
_DAMAGE = (ValueError, TypeError, EOFError, OSError, RuntimeError, zipfile.BadZipFile, zlib.error)


class FeatureFile:
    """Vectors by the name of their photo."""

    def __init__(self, path: Path, loaders: Loaders) -> None:
        self.path, self.names = path, list(loaders)
        self._loaders = loaders
        self._width = 0

    def read(self, name: str) -> np.ndarray:
        """The float32 vector stored under `name`. All must have one length."""
        try:
            array = np.asarray(self._loaders[name]())
        except _DAMAGE as error:
            raise TpgnError(f"{self.path}: cannot read {name} ({error}). {_HOW_TO_SAVE}") from None
        if array.dtype.kind not in "fiub" or not array.size or array.squeeze().ndim > 1:
            raise TpgnError(
                f"{self.path}: {name} holds {array.dtype} of shape {array.shape}, not one vector "
                "of numbers. Average a grid of regions into one vector."
            )
        self._width = self._width or array.size
        if array.size != self._width:
            raise TpgnError(
                f"{self.path}: {name} has {array.size} values, and the photos before it have "
                f"{self._width}. Compute all the features with one network."
            )
        with np.errstate(over="ignore"):
            return array.reshape(-1).astype(np.float32)


@contextlib.contextmanager
def open_features(path: Path) -> Iterator[FeatureFile]:
    """Opens an `.npz`, HDF5 or safetensors file, or a folder of `.npy` files.

    It holds either an array for each photo, or an array of names beside a matrix. One of several
    matrices is chosen as `features.npz/resnet50`.
    """
    source, chosen = archives.split_member(path)
    with contextlib.ExitStack() as stack:
        try:
            loaders = _by_photo(_arrays(source, stack), source, chosen)
        except _DAMAGE as error:
            raise TpgnError(f"{source}: cannot be read ({error}). {_HOW_TO_SAVE}") from None
        if not loaders:
            raise TpgnError(f"{source}: holds no features. {_HOW_TO_SAVE}")
        yield FeatureFile(source, loaders)


def _arrays(source: Path, stack: contextlib.ExitStack) -> Loaders:
    if source.is_dir():
        found = sorted(path for path in photo_reader.walk_files(source) if path.suffix == ".npy")
        return {
            path.relative_to(source).as_posix()[:-4]: functools.partial(np.load, path, "r")
            for path in found
        }
    with source.open("rb") as file:
        head = file.read(9)
    if head.startswith(b"PK"):
        return _npz_arrays(stack.enter_context(zipfile.ZipFile(source)))
    if head.startswith(b"\x89HDF"):
        return _hdf5_arrays(source, stack)
    if head[8:] == b"{":
        return _safetensors_arrays(source, stack)
    if head.startswith(b"\x93NUMPY"):
        raise TpgnError(f"{source}: one array, without the photos' names. {_HOW_TO_SAVE}")
    why = " A pickle is never loaded, since that can run code." if head[:1] == b"\x80" else ""
    raise TpgnError(f"{source}: not an .npz, HDF5 or safetensors file.{why} {_HOW_TO_SAVE}")


def _npz_arrays(archive: zipfile.ZipFile) -> Loaders:
    def load(member: str) -> np.ndarray:
        with archive.open(member) as file:
            return np.lib.format.read_array(file)

    members = [member for member in archive.namelist() if member.endswith(".npy")]
    return {member[:-4]: functools.partial(load, member) for member in members}


def _hdf5_arrays(source: Path, stack: contextlib.ExitStack) -> Loaders:
    import h5py

    file = stack.enter_context(h5py.File(source, "r"))
    names: list[str] = []
    file.visititems(lambda name, item: names.append(name) if hasattr(item, "shape") else None)
    return {name: functools.partial(file.get, name) for name in names}


def _safetensors_arrays(source: Path, stack: contextlib.ExitStack) -> Loaders:
    import safetensors

    try:
        file = stack.enter_context(safetensors.safe_open(source, "numpy"))
    except safetensors.SafetensorError as error:
        raise ValueError(error) from None
    return {name: functools.partial(file.get_tensor, name) for name in file.keys()}  # noqa: SIM118


def _by_photo(arrays: Loaders, source: Path, chosen: str | None) -> Loaders:
    label = next((name for name in _NAME_ARRAYS if name in arrays), None)
    if label is None:
        if chosen:
            raise TpgnError(f"{source}: has no array of names, so leave /{chosen} off its path.")
        return arrays
    member = archives.choose_member(source, [n for n in arrays if n not in _NAME_ARRAYS], chosen)
    names, matrix = np.asarray(arrays[label]()).reshape(-1), arrays[member]()
    if len(names) != len(matrix):
        raise TpgnError(
            f"{source}: has {len(names):,} {label} for the {len(matrix):,} rows of {member}. "
            "Give one name for each row."
        )
    rows: dict[str, int] = {}
    for row, item in enumerate(names.tolist()):
        name = item.decode() if isinstance(item, bytes) else str(item)
        if (first := rows.setdefault(name, row)) != row and (matrix[first] != matrix[row]).any():
            raise TpgnError(f"{source}: has two different rows for {name}. Remove one.")
    return {name: functools.partial(matrix.__getitem__, row) for name, row in rows.items()}
