"""Generated captions, one a photo, in any form that captions come in."""

import collections
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from tpgn_tf.data.captions import cells, reader
from tpgn_tf.data.captions.base import CaptionedPhoto, Reading, ReadingOptions, Table
from tpgn_tf.data.photo_names import NameIndex
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress, text_files


class Identified(Protocol):
    """A photo, as far as a results file can refer to it."""

    @property
    def name(self) -> str: ...

    @property
    def image_id(self) -> int | str: ...


class Results:
    """One file of results, or a folder with a text file for each photo.

    Attributes:
      options: `caption_column` names the column of results.
      matches: Gives the names and ids here that a name fits.
    """

    def __init__(self, path: Path, options: ReadingOptions | None = None) -> None:
        self.path, self.options = path, options or ReadingOptions()
        self.tables = reader.read_tables([path], Reading(self.options), "results")
        names = (name for columns in self.tables for name in columns.photo_names())
        self.matches = NameIndex(("", name) for name in dict.fromkeys(names)).matches

    def of(self, photos: Sequence[Identified], skip_unknown: bool = False) -> dict[int, str]:
        """The caption of each photo that has one, by its index in `photos`, in that order.

        A result names its photo by its file name, or by its id as a number or a string.

        Args:
          skip_unknown: Pass over results for other photos, so long as some are for these.

        Raises:
          TpgnError: A photo is unknown, ambiguous or repeated.
        """
        by_id = {_unpadded(photo.image_id): [index] for index, photo in enumerate(photos)}
        by_id |= {str(photo.image_id): [index] for index, photo in enumerate(photos)}
        by_name = {photo.name: index for index, photo in enumerate(photos)}
        names = NameIndex(("", name) for name in by_name)
        # Either side may have the web address or the upload's prefix.
        spelled_longer = collections.defaultdict(list)
        for name, index in by_name.items():
            for _, ours in self.matches(name):
                spelled_longer[ours].append(index)

        def named(name: str) -> list[int]:
            return [by_name[fit] for _, fit in names.matches(name)] or spelled_longer[name]

        def numbered(image_id: int | str) -> list[int]:
            return by_id.get(str(image_id)) or by_id.get(_unpadded(image_id), [])

        captions: dict[int, str] = {}
        unknown = []
        results = self._read(Reading(self.options, lambda name: numbered(name) or named(name)))
        for number, result in enumerate(results, start=1):
            place = f"{self.path}, result {number}: image_id {result.image_id!r}"
            found = named(result.name)
            if len(found) != 1 or not cells.is_photo(result.name):
                found = numbered(result.image_id) or found
            if not found:
                unknown.append(place)
            elif len(found) > 1:
                raise TpgnError(
                    f"{place} fits several photos. Give its file name, with its folder."
                )
            elif found[0] in captions or len(result.captions) > 1:
                raise TpgnError(f"{place} has a result already. Keep one caption a photo.")
            else:
                captions[found[0]] = result.captions[0]
        if unknown and not (skip_unknown and captions):
            example = f", which have ids like {photos[0].image_id!r}" if photos else ""
            others = f" So are {len(unknown) - 1} more." if len(unknown) > 1 else ""
            raise TpgnError(
                f"{unknown[0]} is unknown among the {len(photos)} photos{example}.{others} "
                "Check that the results are for these photos."
            )
        return dict(sorted(captions.items()))

    def _read(self, reading: Reading) -> list[CaptionedPhoto]:
        results = []
        for columns in self.tables:
            require_whole(columns.table)
            found = reader.mentions(columns, reading, generated=True)
            found = [entry for entry in found if entry.captions]
            if columns.table.path.is_dir() or "log_prob" in columns.filled:  # As `n_best` writes.
                best = {entry.name: entry for entry in reversed(found)}.values()
                if len(best) < sum(len(entry.captions) for entry in found):
                    progress.say(f"{self.path}: has several captions a photo. The first is scored.")
                found = [dataclasses.replace(e, captions=e.captions[:1]) for e in reversed(best)]
            results += found
        if not results:
            raise TpgnError(f"{self.path}: holds no captions. Check that it is the right file.")
        return results


def require_whole(table: Table) -> None:
    """A score must not rest on the rows that happened to fit."""
    for row in table.malformed:
        if row.name:
            raise TpgnError(row.refused[0].detail)


def are_results(path: Path) -> bool:
    """Tells results from a model's run folder, file or name."""
    if path.suffix in (".npz", ".keras"):
        return False
    sidecars = path.is_dir() and not any(path.glob("*.npz")) and any(path.rglob("*.txt"))
    return sidecars or path.is_file() or text_files.suffix(path) in reader.ENDINGS


def _unpadded(image_id: int | str) -> str:
    text = str(image_id)
    return (text.lstrip("0") or "0") if text.isdecimal() else text


def distinct_share(captions: Sequence[str]) -> float:
    """Distinct captions over photos. It is low when a model hardly looks at the photo."""
    return len(set(captions)) / len(captions)
