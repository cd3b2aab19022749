"""Generated captions, one a photo: COCO's results files, or any other form of captions."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from tpgn_tf.data.captions import cells, reader
from tpgn_tf.data.photos.photo_names import NameIndex
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import files, progress

_SHAPE = 'Write a list like [{"image_id": 42, "caption": "a dog runs"}].'
_ENDINGS = (".json", ".jsonl", ".csv", ".tsv", ".txt")


class Identified(Protocol):
    """A photo, as far as a results file can refer to it."""

    @property
    def name(self) -> str: ...

    @property
    def image_id(self) -> int | str: ...


class _Result(NamedTuple):
    image_id: int | str
    name: str
    caption: str


class Results:
    """One file of results, or a folder with a text file for each photo."""

    def __init__(self, path: Path) -> None:
        self._path, self._results = path, _read(path)
        keys = (key for result in self._results for key in (str(result.image_id), result.name))
        self.matches = NameIndex(("", key) for key in dict.fromkeys(keys)).matches

    def of(self, photos: Sequence[Identified], skip_unknown: bool = False) -> dict[int, str]:
        """The caption of each photo that has one, by its index in `photos`, in that order.

        A result names its photo by its id, as a number or a string, or else by its file name.

        Args:
          skip_unknown: Pass over results for other photos, so long as some are for these.

        Raises:
          TpgnError: An id is unknown, ambiguous or repeated.
        """
        by_id = {_unpadded(photo.image_id): index for index, photo in enumerate(photos)}
        by_id |= {str(photo.image_id): index for index, photo in enumerate(photos)}
        by_name = {photo.name: index for index, photo in enumerate(photos)}
        names = NameIndex(("", name) for name in by_name)
        captions: dict[int, str] = {}
        unknown = []
        for number, (image_id, name, caption) in enumerate(self._results, start=1):
            place = f"{self._path}, result {number}: image_id {image_id!r}"
            ids = [by_id[key] for key in (str(image_id), _unpadded(image_id)) if key in by_id]
            found = ids[:1] or [by_name[fit] for _, fit in names.matches(name)]
            if not found:
                unknown.append(place)
            elif len(found) > 1:
                raise TpgnError(
                    f"{place} fits several photos. Give its file name, with its folder."
                )
            elif found[0] in captions:
                raise TpgnError(f"{place} has a result already. Keep one caption a photo.")
            else:
                captions[found[0]] = caption
        if unknown and not (skip_unknown and captions):
            example = f", which have ids like {photos[0].image_id!r}" if photos else ""
            others = f" So are {len(unknown) - 1} more." if len(unknown) > 1 else ""
            raise TpgnError(
                f"{unknown[0]} is unknown among the {len(photos)} photos{example}.{others} "
                "Check that the results are for these photos."
            )
        return dict(sorted(captions.items()))


def are_results(path: Path) -> bool:
    """Tells results from a model's run folder or name."""
    sidecars = path.is_dir() and not any(path.glob("*.npz")) and any(path.rglob("*.txt"))
    return sidecars or path.suffix.lower() in _ENDINGS


def write_results(path: Path, photos: Sequence[Identified], captions: Sequence[str]) -> None:
    """Writes one caption a photo, in ASCII, since pycocotools reads in the locale's encoding."""
    lines = [
        json.dumps({"image_id": photo.image_id, "caption": caption})
        for photo, caption in zip(photos, captions, strict=True)
    ]
    files.write_text(path, "[\n" + ",\n".join(lines) + "\n]\n")


def _read(path: Path) -> list[_Result]:
    text = "" if path.is_dir() else reader.text_of(path, None, "results")
    if text.lstrip().startswith("[") and not re.match(r'\s*\[\s*\{(?![^{}]*"image_id")\s*"', text):
        return _coco_results(text, path)
    results = [
        _Result(entry.image_id, entry.name, caption)
        for entry in reader.mentions(path)
        for caption in entry.captions
    ]
    best = list({result.name: result for result in reversed(results)}.values())[::-1]
    if len(best) < len(results) and (path.is_dir() or "log_prob" in text):  # As `n_best` writes.
        progress.say(f"{path}: has several captions a photo. The first of each is scored.")
        return best
    return results


def _coco_results(text: str, path: Path) -> list[_Result]:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise TpgnError(f"{path}: not valid JSON ({error}). {_SHAPE}") from None
    if not content:
        raise TpgnError(f"{path}: holds no list of results. {_SHAPE}")
    for number, entry in enumerate(content, start=1):
        fields = entry if isinstance(entry, dict) else {}
        if not cells.name(fields.get("image_id")) or not isinstance(fields.get("caption"), str):
            raise TpgnError(f"{path}, result {number}: needs an image_id and a caption. {_SHAPE}")
    captions = reader.unmarked([entry["caption"] for entry in content], path)
    ids = [cells.identifier(entry["image_id"], str(path)) for entry in content]
    names = [
        cells.name(entry.get("file_name")) or str(i) for entry, i in zip(content, ids, strict=True)
    ]
    return list(map(_Result, ids, names, captions))


def _unpadded(image_id: int | str) -> str:
    text = str(image_id)
    return (text.lstrip("0") or "0") if text.isdecimal() else text


def distinct_share(captions: Sequence[str]) -> float:
    """Distinct captions over photos. It is low when a model hardly looks at the photo."""
    return len(set(captions)) / len(captions)
