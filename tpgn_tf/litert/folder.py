"""The folder of a LiteRT export: two graphs, and a description with their checksums."""

import contextlib
import dataclasses
import json
import os
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.io import files
from tpgn_tf.io.formats import Format
from tpgn_tf.saved_models import MODEL_FILE

FORMAT = Format("tpgn-tf LiteRT export", 1)
DESCRIPTION_FILE, BACKBONE_FILE, DECODER_FILE = "export.json", "backbone.tflite", "decoder.tflite"
WEIGHTS = ("int8", "float16")
IS_FIXED = "cannot change a LiteRT export. Leave it out, or export again"
_FIX = "Copy the whole folder again, or make it with `tpgn export --format=litert`."

Name = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True)
class Folder:
    """One that was whole when it was opened."""

    path: Path
    description: dict[str, Any]

    @classmethod
    def open(cls, path: Path) -> "Folder":
        """Checks the format's version, and every file against its checksum."""
        if not (path / DESCRIPTION_FILE).is_file():
            raise _partial(path, f"{DESCRIPTION_FILE} is missing")
        description = FORMAT.read(path / DESCRIPTION_FILE)
        if description.pop("crc32", None) != _checksum_of_json(description):
            raise _damaged(path, DESCRIPTION_FILE)
        for name, recorded in description["files"].items():
            if not (path / name).is_file():
                raise _partial(path, f"{name} is missing")
            if (size := (path / name).stat().st_size) < recorded["bytes"]:
                raise _partial(path, f"{name} has {size:,} of its {recorded['bytes']:,} bytes")
            if _checksum_of_file(path / name) != recorded["crc32"]:
                raise _damaged(path, name)
        return cls(path, description)

    @property
    def name(self) -> str:
        return self.path.resolve().name

    @property
    def digest(self) -> str:
        """It differs for other weights, nouns or options."""
        return f"{_checksum_of_json(self.description):08x}"


def is_export(path: Path) -> bool:
    """Whether a folder holds one, even in part. Other programs write an export.json too."""
    if os.path.isfile(path / MODEL_FILE):
        return False
    if any(os.path.isfile(path / name) for name in (BACKBONE_FILE, DECODER_FILE)):
        return True
    with contextlib.suppress(OSError), (path / DESCRIPTION_FILE).open("rb") as file:
        return FORMAT.name.encode() in file.read(100)
    return False


def given_export(models: Name | Sequence[Name]) -> Path | None:
    """The folder of an export, if that is what `models` names."""
    paths = files.paths(models)
    found = next(filter(is_export, paths), None)
    if found and len(paths) > 1:
        raise UsageError(
            f"{found} is an export, so it joins no ensemble. Give it alone, or export the ensemble."
        )
    return found


def require_free(path: Path, overwrite: bool) -> None:
    """Only an export is ever replaced."""
    if path.exists() and not path.is_dir():
        raise UsageError(f"`export_dir={path}` is a file. Name a folder.")
    if is_export(path) and not overwrite:
        raise UsageError(f"{path} has an export. Name a new folder, or give `overwrite`.")
    if not is_export(path) and any(not p.name.startswith(".") for p in path.glob("*")):
        raise UsageError(f"`export_dir={path}` has other files in it. Name a new or empty folder.")
    files.require_writable(path / DESCRIPTION_FILE, "export_dir", overwrite=True)


def write(
    path: Path, description: dict[str, Any], graphs: Mapping[str, bytes], overwrite: bool
) -> None:
    """No file is replaced before all are written, and the description is the last."""
    recorded = {name: {"bytes": len(b), "crc32": zlib.crc32(b)} for name, b in graphs.items()}
    content = FORMAT.stamp({"files": recorded, **description})
    content["crc32"] = _checksum_of_json(content)
    contents = {DESCRIPTION_FILE: json.dumps(content).encode(), **graphs}
    with files.lock_file(path / DESCRIPTION_FILE), contextlib.ExitStack() as stack:
        require_free(path, overwrite)
        for name, each in contents.items():
            stack.enter_context(files.atomic_writer(path / name)).write(each)
    if BACKBONE_FILE not in graphs:
        (path / BACKBONE_FILE).unlink(missing_ok=True)


def _checksum_of_json(content: dict[str, Any]) -> int:
    """Of the values, so that a tool may lay the file out anew."""
    return zlib.crc32(json.dumps(content, sort_keys=True).encode())


def _checksum_of_file(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def _partial(path: Path, cause: str) -> TpgnError:
    return TpgnError(f"{path}: a partial LiteRT export, since {cause}. {_FIX}")


def _damaged(path: Path, name: str) -> TpgnError:
    return TpgnError(f"{path}: a damaged LiteRT export, since {name} has changed. {_FIX}")
