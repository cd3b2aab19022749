"""COCO's results format, which pycocotools and the evaluation server read."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tpgn_tf.io import files


def write_results(path: Path, results: Iterable[Mapping[str, Any]]) -> None:
    """Each has an "image_id" and a "caption". In ASCII: pycocotools reads in the locale's code."""
    files.write_text(path, "[\n" + ",\n".join(map(json.dumps, results)) + "\n]\n")
