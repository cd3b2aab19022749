"""The files in which `tpgn caption` saves its captions. `evaluate` and `prepare` read each back."""

import collections
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tpgn_tf.data.photos import photo_names
from tpgn_tf.errors import UsageError
from tpgn_tf.io import files, outputs, spreadsheet
from tpgn_tf.results import Caption

KINDS = {".csv": outputs.TABLE, ".jsonl": outputs.RECORDS, ".json": outputs.RESULTS}
_COCO_NAME = re.compile(r"(?:coco_[a-z]+\d{4}_)?(\d{12})")


def record(name: str, caption: Caption) -> dict[str, Any]:
    """A line of JSON Lines, or a row of a table."""
    numbers = {"log_prob": round(caption.log_prob, 4), "confidence": round(caption.confidence, 4)}
    tree = {"tree": caption.tree} if caption.tree else {}
    return {"image": name, "caption": caption.text, **numbers, **tree}


def require_writable(path: Path, n_best: int, inputs: Sequence[Path]) -> None:
    if (kind := KINDS.get(path.suffix.lower())) is None:
        raise UsageError(f"`output={path}` must end in .csv, .jsonl or, for COCO results, .json.")
    if kind is outputs.RESULTS and n_best > 1:
        raise UsageError(
            "COCO results have one caption a photo. With `n_best`, write .csv or .jsonl."
        )
    outputs.require_replaceable(path, "output", kind, inputs)


def write(path: Path, records: Sequence[dict[str, Any]]) -> None:
    """The ending of `path` chooses the form."""
    kind = KINDS[path.suffix.lower()]
    if kind is outputs.TABLE:  # The byte-order mark tells a spreadsheet the encoding.
        rows = [list(records[0]), *(each.values() for each in records)]
        text = "\ufeff" + "".join(map(spreadsheet.row, rows))
    elif kind is outputs.RECORDS:
        text = "".join(json.dumps(each) + "\n" for each in records)
    else:
        text = "[\n" + ",\n".join(map(json.dumps, _as_coco(records))) + "\n]\n"
    files.write_text(path, text)


def _as_coco(records: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """COCO's own photos go by their number, as pycocotools needs, and any others by their name."""
    numbers = [_COCO_NAME.fullmatch(photo_names.stem(each["image"])) for each in records]
    ids: list[Any] = [int(number[1]) for number in numbers if number]
    if len(set(ids)) < len(records):
        ids = [each["image"] for each in records]
    return [
        {"image_id": image_id, "caption": each["caption"], "file_name": each["image"]}
        for image_id, each in zip(ids, records, strict=True)
    ]


def sidecar_paths(photos: Sequence[Path]) -> dict[Path, Path]:
    """`dog.txt` for `dog.jpg`; but `dog.jpg.txt` if there is a `dog.png` too, or that file."""
    stems = collections.Counter(str(photo.with_suffix("")).casefold() for photo in set(photos))
    paths = {}
    for photo in photos:
        long = photo.with_name(f"{photo.name}.txt")
        shared = stems[str(photo.with_suffix("")).casefold()] > 1 or photo.suffix.lower() == ".txt"
        paths[photo] = long if shared or long.exists() else photo.with_suffix(".txt")
    return paths


def write_sidecar(path: Path, captions: Sequence[Caption]) -> None:
    files.write_text(path, "".join(f"{caption.text}\n" for caption in captions), sweep=False)
