"""Feature vectors on disk: appended as they are computed, and memory-mapped for training.

`features.f32` holds little-endian float32 rows. Row i belongs to line i of `features.keys`, a
digest of the photo's bytes, so a renamed or repeated photo is stored once and an edited one anew.
Both files only grow, and a key is written after its row: whatever a crash leaves is a valid store.
"""

import dataclasses
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tpgn_tf.errors import TpgnError
from tpgn_tf.io import files
from tpgn_tf.io.formats import Format
from tpgn_tf.vision.backbone_spec import BackboneSpec

FORMAT = Format("tpgn-tf features", 1)
HEADER, ROWS, KEYS = "features.json", "features.f32", "features.keys"
_DTYPE = np.dtype("<f4")
_KEY_LINE_BYTES = 41


def photo_key(path: Path) -> str:
    """The key of a photo's features."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest()


def vector_key(vector: np.ndarray) -> str:
    """The key of features that came without a photo."""
    return hashlib.sha1(vector.astype(_DTYPE).tobytes()).hexdigest()


def stored_backbone(folder: Path) -> BackboneSpec | None:
    """That of the features in a folder, if it has any."""
    if not (folder / HEADER).exists():
        return None
    return BackboneSpec(**FORMAT.read(folder / HEADER)["backbone"])


class FeatureStore:
    """The features in one data folder, all from one backbone.

    Attributes:
      rows: The row of each key.
      width: The length of a vector, or 0 while the store is empty.
    """

    def __init__(self, folder: Path, backbone: BackboneSpec) -> None:
        self._folder, self._backbone = folder, backbone
        self.rows: dict[str, int] = {}
        self.width = 0
        if not (folder / HEADER).exists():
            return
        header = FORMAT.read(folder / HEADER)
        if (stored := BackboneSpec(**header["backbone"])) != backbone:
            raise TpgnError(
                f"{folder}: holds features from {stored}, not {backbone}. "
                "Choose another `data_dir` for another backbone."
            )
        self.width = header["width"]
        if (folder / KEYS).exists() and (folder / ROWS).exists():
            whole_rows = (folder / ROWS).stat().st_size // (self.width * _DTYPE.itemsize)
            keys = (folder / KEYS).read_text("ascii").split("\n")[:-1][:whole_rows]
            self.rows = {key: row for row, key in enumerate(keys)}

    def append(self, keys: Sequence[str], vectors: Sequence[np.ndarray]) -> None:
        """Stores the vectors whose keys are new."""
        new = {key: v for key, v in zip(keys, vectors, strict=True) if key not in self.rows}
        if not new:
            return
        block = np.stack(list(new.values())).astype(_DTYPE)
        if not self.width:
            self.width = block.shape[1]
            header = {"backbone": dataclasses.asdict(self._backbone), "width": self.width}
            FORMAT.write(self._folder / HEADER, header, indent=2)
        if block.shape[1] != self.width:
            raise TpgnError(
                f"{self._folder}: holds features of {self.width} values, and the new ones have "
                f"{block.shape[1]}. Choose another `data_dir`."
            )
        self._extend(ROWS, self.width * _DTYPE.itemsize, block.tobytes())
        self._extend(KEYS, _KEY_LINE_BYTES, "".join(f"{key}\n" for key in new).encode("ascii"))
        self.rows.update({key: row for row, key in enumerate(new, start=len(self.rows))})

    def matrix(self) -> np.ndarray:
        """All the rows, [rows, width], memory-mapped."""
        if not self.rows:
            return np.zeros((0, self.width), _DTYPE)
        return np.memmap(self._folder / ROWS, _DTYPE, "r", shape=(len(self.rows), self.width))

    def _extend(self, name: str, record_bytes: int, content: bytes) -> None:
        with files.writing(self._folder / name), (self._folder / name).open("ab") as file:
            file.truncate(len(self.rows) * record_bytes)  # Drops what a crash left half written.
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
