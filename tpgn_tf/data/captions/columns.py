"""Decides which columns of a table, or keys of a file's records, hold the photo and the captions.

The contents decide. Headings settle only what the contents leave open, and where two readings
still fit, the user is asked.
"""

import dataclasses
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tpgn_tf.data.captions import cells, headings
from tpgn_tf.data.captions.entry import SPLIT_NAMES, CaptionedPhoto, read_split
from tpgn_tf.data.captions.reading import Reading
from tpgn_tf.data.photos import photo_names
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress

Row = Sequence[Any]

_SAMPLE = 200
_SENTENCE = 3  # Words.


@dataclasses.dataclass(frozen=True)
class Columns:
    """Positions in a row. `prose` has every column of words, whether or not it is taken."""

    photo: int
    captions: list[int]
    folder: int | None
    image_id: int | None
    split: int | None
    prose: list[int]

    def entry(self, row: Row, place: str) -> CaptionedPhoto:
        image_id = cells.identifier(row[self.photo], place)
        name = _joined(row, self.folder, self.photo)
        if self.image_id is not None and cells.name(row[self.image_id]):
            image_id = cells.identifier(row[self.image_id], place)
        elif self.folder is not None:
            image_id = name
        split = None if self.split is None else read_split(row[self.split], place)
        filled = (row[at] for at in self.captions if row[at] not in ("", None))
        captions = [text for value in filled for text in cells.texts(value, place)]
        return CaptionedPhoto(name, image_id, split, captions or [""])


def choose(names: Sequence[str], rows: Sequence[Row], path: Path, reading: Reading) -> Columns:
    """Reads rows that are as long as `names`. A column with no heading has its number as one."""
    table = _Table(names, rows, path, reading)
    photo = table.photo()
    captions, folder = table.captions(photo), table.folder(photo)
    others = [at for at in range(len(names)) if at != photo and at not in captions]
    ids = (at for at in others if headings.says_id(names[at]))
    split = next((at for at in others if table.holds_splits(at)), None)
    prose = [at for at, length in enumerate(table.lengths) if length and at not in (photo, split)]
    chosen = Columns(photo, captions, folder, next(ids, None), split, prose)
    if reading.for_training or set(prose) - set(captions):
        taken: dict[str, list[Any]] = {
            "photos": [folder, photo],
            "captions": captions,
            "splits": [split],
        }
        parts = [f"{what} from {table.shown(at)}" for what, at in taken.items() if at != [None]]
        progress.say(f"{path}: {', '.join(parts)}.")
    return chosen


class _Table:
    def __init__(self, names: Sequence[str], rows: Sequence[Row], path: Path, reading: Reading):
        self._names, self._rows, self._path, self._reading = names, rows, path, reading
        self._sample, self._all = rows[:: len(rows) // _SAMPLE + 1], range(len(names))
        self.lengths = [self._usual_words(at) for at in self._all]

    def photo(self) -> int:
        if given := self._reading.options.photo_column:
            return self._named(given, "photo_column")[0]
        ranks = list(map(headings.photo_rank, self._names))
        files = [at for at in self._all if self._mostly(at, cells.is_photo)]
        found = [[self._matches(cells.name(row[at])) for row in self._sample] for at in self._all]
        hits = [sum(map(bool, column)) for column in found]
        finders = [at for at in self._all if 2 * hits[at] > max(hits)]
        fitting = [at for at in files if at in finders] or files * (not finders)
        if not fitting:  # A row's number finds a photo too, where photos are named by number.
            named = [at for at in self._all if ranks[at] < headings.NOT_A_PHOTO]
            fitting = [at for at in finders if at in named] or files or finders or named
        if not fitting:
            fitting = [at for at in self._all if self._mostly(at, is_key)][:1]
        if not fitting:
            raise self._undecided("no column names the photos", "photo_column")
        first, *rivals = sorted(fitting, key=lambda at: (ranks[at], -self._characters(at)))
        for rival in rivals:
            pairs = zip(found[first], found[rival], strict=True)
            differ = any(a and b and not set(a) & set(b) for a, b in pairs) or not finders
            # A file's name under a photo's heading is sure, and so is anything beside a bare id.
            sure = ranks[first] < ranks[rival] and (
                first in files or headings.plain(self._names[rival]) == "id"
            )
            if differ and not sure and not self._alike(first, rival):
                raise self._undecided(
                    f"{self.shown([first, rival])} could each name the photos", "photo_column"
                )
        return first

    def captions(self, photo: int) -> list[int]:
        if given := self._reading.options.caption_column:
            return self._named(given, "caption_column")
        names, lengths = self._names, self.lengths
        rest = [at for at in self._all if at != photo and not self.holds_splits(at)]
        plain = [at for at in rest if headings.says_caption(names[at]) and lengths[at]]
        sentences = [at for at in rest if lengths[at] >= _SENTENCE and self._varies(at)]
        if not any(lengths[at] > 1 for at in plain):
            plain += [at for at in sentences if at not in plain]
        named = [at for at in rest if headings.says_text(names[at])]
        fitting = (
            plain
            or [at for at in named if lengths[at]]
            or [at for at in rest if any(len(cells.words(row[at])) > 1 for row in self._sample)]
            or named[:1]
        )
        families = {headings.family(names[at]) for at in fitting}
        if not fitting:
            raise self._undecided("no column holds captions", "caption_column")
        if len(families) > 1:
            raise self._undecided(
                f"{self.shown(fitting)} could each be the captions", "caption_column"
            )
        # A numbered column belongs with the others, even if the sample shows it short or blank.
        kin = (at for at in rest if headings.family(names[at]) in families)
        return [at for at in kin if at in fitting or lengths[at] or not self._filled(at)]

    def folder(self, photo: int) -> int | None:
        """The column that tells namesakes apart, if one is needed."""

        def sure_hits(folder: int | None) -> int:
            return sum(len(self._matches(_joined(r, folder, photo))) == 1 for r in self._sample)

        def distinct(folder: int | None) -> int:
            return len({_joined(row, folder, photo) for row in self._rows})

        others = [at for at in self._all if at != photo and not self._mostly(at, cells.is_photo)]
        if others and any(len(self._matches(cells.name(r[photo]))) > 1 for r in self._sample):
            best = max(others, key=sure_hits)
            if sure_hits(best) > sure_hits(None):
                return best
        named = (at for at in others if headings.says_folder(self._names[at]))
        return next((at for at in named if distinct(at) > distinct(None)), None)

    def holds_splits(self, at: int) -> bool:
        values = {cells.name(value).lower() for value in self._filled(at)}
        return headings.says_split(self._names[at]) or (
            "train" in values and values <= set(SPLIT_NAMES)
        )

    def shown(self, positions: Sequence[int | None]) -> str:
        names = [self._names[at] for at in positions if at is not None]
        return " and ".join(f"column {n}" if n.isdecimal() else repr(n) for n in names)

    def _named(self, given: str, argument: str) -> list[int]:
        for spelled in (str, str.casefold, headings.plain, headings.family):
            if found := [at for at in self._all if spelled(self._names[at]) == spelled(given)]:
                return found
        if given.isdecimal() and 0 < int(given) <= len(self._names):
            return [int(given) - 1]
        raise self._undecided(f"has no column {given!r}", argument)

    def _undecided(self, problem: str, argument: str) -> TpgnError:
        listed = ", ".join(
            f"{name} ({next(iter(self._filled(at)), '')!r:.40})"
            for at, name in enumerate(self._names[:30])
        )
        return TpgnError(f"{self._path}: {problem}. Choose with `{argument}=NAME`, from: {listed}.")

    def _matches(self, name: str) -> Sequence[object]:
        return self._reading.matches(name) if name else ()

    def _filled(self, at: int) -> list[Any]:
        return [row[at] for row in self._sample if row[at] not in ("", None, [])]

    def _mostly(self, at: int, test: Any) -> bool:
        return 2 * sum(map(test, self._filled(at))) > len(self._filled(at))

    def _usual_words(self, at: int) -> float:
        """Under an unknown heading, names such as "Ann Marie Smith" count as one word."""
        each = list(map(cells.words, self._filled(at)))
        if not headings.says_text(self._names[at]):
            each = [words[:1] if " ".join(words).istitle() else words for words in each]
        return statistics.median_high(map(len, each)) if each else 0

    def _varies(self, at: int) -> bool:
        """A licence, or an instruction to a model, is the same in every row."""
        return len(self._sample) < 3 or len(set(map(repr, self._filled(at)))) > 1

    def _characters(self, at: int) -> int:
        return sum(len(cells.name(row[at])) for row in self._sample)

    def _alike(self, first: int, second: int) -> bool:
        stems = (
            [photo_names.stem(cells.name(r[at])) for at in (first, second)] for r in self._sample
        )
        return all(a == b for a, b in stems)


def _joined(row: Row, folder: int | None, photo: int) -> str:
    above = "" if folder is None else cells.name(row[folder]).rstrip("/\\")
    return f"{above}/{cells.name(row[photo])}" if above else cells.name(row[photo])


def is_key(value: Any) -> bool:
    text = cells.name(value)
    return any(map(str.isdigit, text)) and " " not in text
