"""The name and version that every stored file carries."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from tpgn_tf.errors import TpgnError
from tpgn_tf.io import files


@dataclasses.dataclass(frozen=True)
class Format:
    """A kind of stored JSON object. A reader opens every version up to its own."""

    name: str
    version: int

    def stamp(self, content: dict[str, Any]) -> dict[str, Any]:
        """Returns `content` with the format's name and version in front."""
        return {"format": self.name, "format_version": self.version, **content}

    def parse(self, text: str | bytes, source: Path) -> dict[str, Any]:
        """Parses stamped JSON, refusing another kind of file or a later version."""
        try:
            content = json.loads(text)
            name, version = content["format"], int(content["format_version"])
        except (ValueError, KeyError, TypeError, RecursionError):
            name = None
        if name != self.name:
            raise TpgnError(
                f"{source}: damaged, or not a {self.name} file. Restore it, or make it again."
            )
        if version > self.version:
            raise TpgnError(
                f"{source}: has format version {version}, and this release reads up to "
                f"{self.version}. Upgrade tpgn-tf."
            )
        return content

    def read(self, path: Path) -> dict[str, Any]:
        """Reads a JSON file of this format."""
        return self.parse(path.read_bytes(), path)

    def write(self, path: Path, content: dict[str, Any], indent: int | None = None) -> None:
        """Writes a JSON file of this format atomically."""
        files.write_json(path, self.stamp(content), indent)
