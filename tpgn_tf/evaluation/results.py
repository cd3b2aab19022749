"""COCO's results files: a JSON list of {"image_id": …, "caption": …}."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from tpgn_tf import files
from tpgn_tf.errors import TpgnError

_SHAPE = 'Write a list like [{"image_id": 42, "caption": "a dog runs"}].'
_AMBIGUOUS = -1


class Identified(Protocol):
    """A photo, as far as a results file can refer to it."""

    @property
    def name(self) -> str: ...

    @property
    def image_id(self) -> int | str: ...


def read_results(
    path: Path, photos: Sequence[Identified], *, skip_unknown: bool = False
) -> dict[int, str]:
    """Reads the caption of each photo that has one, by its index in `photos`, in that order.

    An `image_id` is a photo's id, as a number or a string, or else its file name, with or without
    its folder and extension.

    Args:
      skip_unknown: Pass over results for other photos, so long as some are for these.

    Raises:
      TpgnError: The file is malformed, or an id is unknown, ambiguous or repeated.
    """
    tables = _lookup_tables(photos)
    captions: dict[int, str] = {}
    unknown = []
    for number, (image_id, caption) in enumerate(_entries(path), start=1):
        place = f"{path}, result {number}: image_id {image_id!r}"
        index = _find(str(image_id), tables)
        if index is None:
            unknown.append(place)
        elif index == _AMBIGUOUS:
            raise TpgnError(f"{place} fits several photos. Give its file name, with its folder.")
        elif index in captions:
            raise TpgnError(f"{place} has a result already. Keep one caption a photo.")
        else:
            captions[index] = caption
    if unknown and not (skip_unknown and captions):
        example = f", which have ids like {photos[0].image_id!r}" if photos else ""
        others = f" So are {len(unknown) - 1} more." if len(unknown) > 1 else ""
        raise TpgnError(
            f"{unknown[0]} is unknown among the {len(photos)} photos{example}.{others} "
            "Check that the results are for these photos."
        )
    return dict(sorted(captions.items()))


def write_results(path: Path, photos: Sequence[Identified], captions: Sequence[str]) -> None:
    """Writes one caption a photo, in ASCII, since pycocotools reads in the locale's encoding."""
    lines = [
        json.dumps({"image_id": photo.image_id, "caption": caption})
        for photo, caption in zip(photos, captions, strict=True)
    ]
    files.write_text(path, "[\n" + ",\n".join(lines) + "\n]\n")


def _entries(path: Path) -> list[tuple[int | str, str]]:
    try:
        content = json.loads(files.read_text(path))
    except (ValueError, RecursionError) as error:
        raise TpgnError(f"{path}: not valid JSON ({error}). {_SHAPE}") from None
    if not isinstance(content, list) or not content:
        raise TpgnError(f"{path}: holds no list of results. {_SHAPE}")
    entries = []
    for number, entry in enumerate(content, start=1):
        fields = entry if isinstance(entry, dict) else {}
        image_id, caption = fields.get("image_id"), fields.get("caption")
        if isinstance(image_id, float) and image_id.is_integer():
            image_id = int(image_id)
        if not isinstance(image_id, int | str) or not isinstance(caption, str):
            raise TpgnError(f"{path}, result {number}: needs an image_id and a caption. {_SHAPE}")
        entries.append((image_id, caption))
    return entries


def _lookup_tables(photos: Sequence[Identified]) -> list[dict[str, int]]:
    """Indexes by id, by name, by name without folder and by stem: the surest first."""
    tables: list[dict[str, int]] = [{}, {}, {}, {}]
    for index, photo in enumerate(photos):
        base = _base_name(photo.name)
        keys = str(photo.image_id), photo.name, base, base.rsplit(".", 1)[0]
        for table, key in zip(tables, keys, strict=True):
            table[key] = _AMBIGUOUS if key in table else index
    return tables


def _find(key: str, tables: list[dict[str, int]]) -> int | None:
    by_id, by_name, by_base, by_stem = tables
    unpadded = (key.lstrip("0") or "0") if key.isdigit() else key
    tries = [(by_id, key), (by_name, key), (by_id, unpadded), (by_base, key), (by_stem, key)]
    found = [table[text] for table, text in tries if text in table]
    if not found and (base := _base_name(key)) in by_name:  # A path to a photo named without one.
        return by_name[base]
    return next((index for index in found if index != _AMBIGUOUS), found[0] if found else None)


def _base_name(name: str) -> str:
    return name.replace("\\", "/").rsplit("/", 1)[-1]


def distinct_share(captions: Sequence[str]) -> float:
    """Distinct captions over photos. It is low when a model hardly looks at the photo."""
    return len(set(captions)) / len(captions)
