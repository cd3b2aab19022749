"""Decides which columns of a table hold the photo, the captions and the split, and reads them.

The contents decide. Headings settle only what the contents leave open, and where two readings
still fit, the user is asked.
"""

import collections
import re
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tpgn_tf.data import photo_names, splits
from tpgn_tf.data.captions import cells, headings
from tpgn_tf.data.captions.base import CaptionedPhoto, Cells, Reading, Refused, Table
from tpgn_tf.data.captions.cells import SENTENCE_WORDS
from tpgn_tf.data.captions.json_file import REJECTED
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress

_SAMPLE = 200
_MAX_COLUMNS = 1000
_BLANKS = (None, "NaN", "nan", "None", "null", "NULL", "NA", "N/A", "n/a", "#N/A")
_QUESTION = re.compile(r"[?？]\s*$|^(?:describe|write|tell|say|name|give|provide) ", re.I)
# What people put between several captions in one cell. The first cannot belong to a sentence.
_DELIMITERS = (r"\|+|<sep>|\[SEP\]", ";", r"(?<![\r\n])\r?\n(?![\r\n])")


class Columns:
    """A table's columns, each with a sample of the cells that are filled."""

    def __init__(self, table: Table) -> None:
        self.table, self._rows = table, [row for _, row in table.rows]
        self._sample = self._rows[:: len(self._rows) // _SAMPLE + 1]
        filled: dict[str, list[Any]] = collections.defaultdict(list)
        for row in self._rows:
            for heading, cell in row.items():
                values = filled[heading]
                if cell or cell == 0:
                    values.append(cell)
            if len(filled) > _MAX_COLUMNS:
                raise TpgnError(f"{table.path}: has over {_MAX_COLUMNS} columns. Keep only a few.")
        self.filled = {h: values[:: len(values) // _SAMPLE + 1] for h, values in filled.items()}
        self._words = {heading: self._usual_words(heading) for heading in self.filled}

    def find(self, given: str) -> list[str]:
        """The columns that a user means by a heading, a nested key, a number or several of them."""
        spellings: list[Callable[[str], Iterable[str]]] = [
            lambda heading: [heading],
            lambda heading: [heading.casefold()],
            lambda heading: [headings.family(heading)],
            lambda heading: [headings.plain(heading)],
            lambda heading: heading.split(".") if self._words.get(heading, 2) > 1 else [],
        ]
        names = [heading for heading in self.filled if not heading.startswith(REJECTED)]
        for spell in spellings if given else ():
            wanted = "".join(spell(given))
            if found := [heading for heading in names if wanted in spell(heading)]:
                if len(set(map(headings.family, found))) > 1:
                    raise self.column_error(f"{_shown(found)} could each be {given!r}")
                return found
        if given.isdecimal():
            return names[int(given) - 1 : int(given)] if int(given) else []
        parts = [self.find(part.strip()) for part in given.split(",")] if "," in given else []
        return [heading for part in parts for heading in part] if all(parts) else []

    def photo_names(self) -> Iterator[str]:
        """Every value that may name a photo, whichever column is chosen."""
        short = [h for h, words in self._words.items() if words < 2 or headings.says_photo(h)]
        named = [h for h in short if headings.photo_rank(h) < headings.NOT_A_PHOTO] or short
        return (name for row in self._rows for h in named for name in cells.names(row.get(h)))

    def column_error(self, problem: str, argument: str = "") -> TpgnError:
        shown = [(heading, next(iter(values), "")) for heading, values in self.filled.items()]
        listed = ", ".join(f"{heading} ({value!r:.60})" for heading, value in shown[:30])
        choose = f"Choose with `{argument}=NAME`, from" if argument else "Its columns are"
        return TpgnError(f"{self.table.path}: {problem}. {choose}: {listed}.")

    def entries(
        self, reading: Reading, generated: bool = False, need_photos: bool = True
    ) -> Iterator[CaptionedPhoto]:
        """Yields an entry for each row. An option that names no column here is for another table.

        Args:
          generated: Take a model's captions, and not the references that may stand beside them.
          need_photos: If false, a table with no column of photos gives entries with no name.
        """
        photos = self.find(reading.options.photo_column)[:1] or self._photos(reading, need_photos)
        split = self._split(photos)
        captions = self.find(reading.options.caption_column) or self._captions(
            [*photos, *split], generated
        )
        others = [heading for heading in self.filled if heading not in [*photos, *captions]]
        folder = self._folder(photos[0], others, reading) if photos else None
        image_id = self._image_id(others, reading)
        delimiters = {h: None if generated else self._delimiter(h) for h in captions}
        if reading.for_training or any(
            self._words[heading] >= SENTENCE_WORDS for heading in others
        ):
            taken = {"photos": [folder or "", *photos], "captions": captions, "splits": split}
            parts = [f"{what} from {_shown(names)}" for what, names in taken.items() if any(names)]
            cut = " Cells that hold several were split." if any(delimiters.values()) else ""
            progress.say(f"{self.table.path}: {', '.join(parts)}.{cut}")

        bad = dict.fromkeys(REJECTED + h for h in captions if REJECTED + h in self.filled)
        for where, row in self.table.rows:
            place = f"{self.table.path}, {where}"
            cell = next((row[heading] for heading in photos if heading in row), None)
            names = cells.names(cell) if photos else [""]
            texts = _texts(row, delimiters, place)
            if not names or (not texts and len(cells.words(cell)) > 1):
                raise TpgnError(
                    f"{place}: names no photo. Fill it in, or remove the row. A caption that runs "
                    "over two lines needs double quotes around it."
                )
            if len(names) > 1 and len(texts) > 1:
                raise TpgnError(f"{place}: has several photos and captions. Give each photo a row.")
            if not texts and any(heading in row for heading in captions):
                texts = [""]
            refused = [
                Refused("rejected by its data set", t, place) for t in _texts(row, bad, place)
            ]
            given = splits.in_cell(split[0], row.get(split[0])) if split else ""
            if given and not splits.named(given):
                raise TpgnError(f"{place}: {given!r:.60} is not a split. Write train, val or test.")
            for name in names:
                name = _below(row.get(folder or ""), name)
                own = row.get(image_id) if image_id else None if folder else cell
                yield CaptionedPhoto(
                    name, _identifier(own, name), splits.named(given), list(texts), list(refused)
                )
        yield from self.table.malformed

    def _photos(self, reading: Reading, needed: bool) -> list[str]:
        """The column of photos, and then those that stand for it in records that lack it."""
        rank = headings.photo_rank
        shares = {heading: self._share(heading, cells.is_photo) for heading in self.filled}
        files = [h for h in shares if shares[h] > (0.3 if self._words[h] < SENTENCE_WORDS else 0.5)]
        found = {h: [_matches(row.get(h), reading) for row in self._sample] for h in self.filled}
        hits = {heading: sum(map(bool, column)) for heading, column in found.items()}
        matching = [heading for heading in hits if 2 * hits[heading] > max(hits.values())]
        short = [h for h in self.filled if self.filled[h] and self._words[h] < 2]
        named = [h for h in self.filled if rank(h) < headings.NOT_A_PHOTO and h in short + matching]
        # Numbers find photos by chance, so an id does not outweigh a column headed as file names.
        by_id = all(headings.says_id(h) or headings.plain(h) == "id" for h in matching)
        fitting = (
            [heading for heading in files if heading in matching or not matching]
            or [heading for heading in files if by_id and headings.says_photo(heading)]
            or [heading for heading in matching if heading in named]
            or files
            or matching
            or [heading for heading in named if needed or headings.says_photo(heading)]
        )
        if not fitting and needed and not reading.for_training:
            fitting = [heading for heading in short if self._mostly(heading, cells.is_key)][:1]
        if not fitting and needed:
            raise self.column_error("no column names the photos", "photo_column")
        if not fitting:
            return []
        fitting.sort(key=lambda h: (rank(h), -sum(len(str(cell)) for cell in self.filled[h])))
        first, *rivals = fitting
        partners = [h for h in dict.fromkeys(rivals + files) if self._disjoint(first, h)]
        for rival in (heading for heading in rivals if heading not in partners):
            pairs = zip(found[first], found[rival], strict=True)
            differ = not matching or any(a and b and not set(a) & set(b) for a, b in pairs)
            # A file's name under a photo's heading is sure, and so is anything beside a bare id.
            sure = rank(first) < rank(rival) and (first in files or headings.plain(rival) == "id")
            if differ and not sure and not self._alike(first, rival):
                raise self.column_error(
                    f"{_shown([first, rival])} could each name the photos", "photo_column"
                )
        return [first, *partners]

    def _captions(self, taken: list[str], generated: bool) -> list[str]:
        argument, words = "results_column" if generated else "caption_column", self._words
        rest = [heading for heading in self.filled if heading not in taken]
        prompts = [heading for heading in rest if self._is_prompt(heading)]
        usable = [h for h in rest if h not in prompts and not headings.says_metadata(h)]
        references = [h for h in usable if headings.says_reference(h) and words[h]]
        predictions = [h for h in usable if headings.says_generated(h) and h not in references]
        if generated:
            usable = [h for h in usable if h not in references]
            usable = [h for h in usable if not self._share(h, _is_several)] or usable
        elif any(words[h] and (h in references or headings.says_text(h, True)) for h in usable):
            usable = [heading for heading in usable if heading not in predictions] or usable

        sentences = [h for h in usable if words[h] >= SENTENCE_WORDS and self._varies(h)]
        named = [heading for heading in usable if headings.says_text(heading)]
        plain = [heading for heading in named if headings.says_caption(heading) and words[heading]]
        if generated and any(words[heading] > 1 for heading in predictions):
            fitting = [heading for heading in predictions if words[heading] > 1]
        elif any(words[heading] > 1 for heading in plain) and not generated:
            alike = [h for h in sentences if h.isdecimal() or "caption" in headings.plain(h)]
            fitting = plain + alike + [heading for heading in sentences if heading in references]
        else:
            usual = [h for h in named if words[h] and headings.says_text(h, surely=True)]
            fitting = plain + usual + sentences
            fitting += [h for h in predictions if h in usable and words[h]]
        fitting = (
            fitting
            or [heading for heading in named if words[heading]]
            or [h for h in usable if self._mostly(h, lambda cell: len(cells.words(cell)) > 1)]
            or [h for h in named if headings.says_text(h, surely=True) or not self.filled[h]][:1]
            or [h for h in rest if words[h] > 1 and h not in prompts + references]
        )
        if not fitting:
            raise self.column_error(
                f"no column holds {'results' if generated else 'captions'}", argument
            )
        first = fitting[0]
        if words[first] < SENTENCE_WORDS and not headings.says_caption(
            first
        ):  # Answers to questions?
            fitting += [heading for heading in prompts if self._varies(heading)]
        # A numbered column belongs with the others, even if it is short or blank.
        family = [heading for heading in rest if headings.family(heading) == headings.family(first)]
        related = [h for h in family if h == first or words[h] or not self.filled[h]]
        related += [h for h in fitting + named if "." not in first + h and self._disjoint(first, h)]
        rivals = [h for h in fitting if h not in related and not self._includes(h, first)]
        if rivals or (generated and len(family) > 1 and sum(h in fitting for h in family) > 1):
            shown = _shown(list(dict.fromkeys(fitting)))
            raise self.column_error(f"{shown} could each be the captions", argument)
        lists = [heading for heading in related if self._share(heading, _is_several)]
        repeated = {
            h for h in related for each in lists if h not in lists and self._includes(each, h)
        }
        return [heading for heading in dict.fromkeys(related) if heading not in repeated]

    def _split(self, photos: list[str]) -> list[str]:
        for heading in sorted(self.filled, key=headings.says_split, reverse=True):
            spelled = [splits.named(splits.in_cell(heading, cell)) for cell in self.filled[heading]]
            found, most = set(spelled), 2 * spelled.count(None) < len(spelled)
            likely = headings.says_split(heading) or found == {"train"} or len(found - {None}) > 1
            if heading not in photos and (headings.says_split(heading, True) or (most and likely)):
                return [heading]
        return []

    def _folder(self, photo: str, others: list[str], reading: Reading) -> str | None:
        """The column that tells namesakes apart, if one is needed."""

        def names(folder: str | None, rows: list[Cells]) -> Iterator[str]:
            return (_below(row.get(folder or ""), cells.name(row.get(photo))) for row in rows)

        def sure_hits(folder: str | None) -> int:
            return sum(len(reading.matches(name)) == 1 for name in names(folder, self._sample))

        others = [heading for heading in others if not self._mostly(heading, cells.is_photo)]
        if others and any(len(_matches(row.get(photo), reading)) > 1 for row in self._sample):
            best = max(others, key=sure_hits)
            if sure_hits(best) > sure_hits(None):
                return best
        for heading in filter(headings.says_folder, others):
            if len(set(names(heading, self._rows))) > len(set(names(None, self._rows))):
                return heading
        return None

    def _image_id(self, others: list[str], reading: Reading) -> str | None:
        """Karpathy's file has COCO's id beside its own. A bare id counts if it finds photos."""
        ids = [heading for heading in others if headings.says_id(heading) and "." not in heading]
        ids.sort(key=lambda heading: not heading.lower().startswith("coco"))
        if "id" in others and any(_matches(cell, reading) for cell in self.filled["id"]):
            ids += [] if reading.for_training else ["id"]
        return next(iter(ids), None)

    def _delimiter(self, heading: str) -> re.Pattern[str] | None:
        """What stands between the captions of a column that has several in a cell."""
        texts = [cell for cell in self.filled[heading] if cells.items(cell) == [cell]]
        for delimiter in map(re.compile, _DELIMITERS):
            pieces = (_pieces(text, delimiter) for text in texts if isinstance(text, str))
            cut = [each for each in pieces if len(each) > 1]
            is_sure = delimiter.pattern == _DELIMITERS[0]
            if cut and is_sure and headings.says_several(heading):
                return delimiter
            cut = [each for each in cut if all(len(cells.words(p)) >= SENTENCE_WORDS for p in each)]
            whole = [each for each in cut if all(piece[-1] in ".!。" for piece in each[:-1])]
            evident = cut if headings.says_several(heading) else whole
            most = 2 * len(evident) > len(texts)
            if most or (is_sure and (evident or 2 * len(cut) > len(texts))):
                return delimiter
        return None

    def _share(self, heading: str, test: Callable[[Any], object]) -> float:
        values = self.filled[heading]
        return sum(bool(test(cell)) for cell in values) / (len(values) or 1)

    def _mostly(self, heading: str, test: Callable[[Any], object]) -> bool:
        return self._share(heading, test) > 0.5

    def _usual_words(self, heading: str) -> float:
        """Under an unknown heading, names such as "Ann Marie Smith" count as one word."""
        each = [cells.words(cell) for cell in self.filled[heading] if any(cells.items(cell))]
        if not headings.says_text(heading):
            each = [words[:1] if " ".join(words).istitle() else words for words in each]
        return statistics.median_high(map(len, each)) if each else 0

    def _varies(self, heading: str) -> bool:
        """A licence, or an instruction to a model, is the same in every row."""
        values = self.filled[heading]
        return len(values) < 2 or any(value != values[0] for value in values)

    def _is_prompt(self, heading: str) -> bool:
        asks = self._mostly(heading, lambda cell: _QUESTION.search(" ".join(cells.words(cell))))
        return headings.says_prompt(heading) or (asks and not headings.says_text(heading, True))

    def _disjoint(self, first: str, second: str) -> bool:
        """Whether no record has both keys, as when two files were joined."""
        return not any(first in row and second in row for row in self._rows)

    def _alike(self, first: str, second: str) -> bool:
        def stems(cell: Any) -> list[str]:
            return list(map(photo_names.stem, cells.names(cell)))

        return all(stems(row.get(first)) == stems(row.get(second)) for row in self._sample)

    def _includes(self, larger: str, smaller: str) -> bool:
        """Whether one column only repeats the other, as TextCaps repeats each caption in a list."""
        pairs = (
            (cells.items(row.get(larger)), cells.items(row.get(smaller))) for row in self._sample
        )
        return all(item in many for many, few in pairs for item in few)


def _texts(row: Cells, delimiters: dict[str, re.Pattern[str] | None], place: str) -> list[str]:
    """The captions in these columns."""
    found: list[str] = []
    for heading, delimiter in delimiters.items():
        if (cell := row.get(heading)) in (None, ""):
            continue
        items = ["" if item in _BLANKS or item != item else item for item in cells.items(cell)]
        for item in (item for item in items if not isinstance(item, str)):
            raise TpgnError(f"{place}: a caption must be text, not {item!r:.60}. Put it in quotes.")
        found += _pieces(cell, delimiter) if delimiter and items == [cell] else items
    return found


def _pieces(text: str, delimiter: re.Pattern[str]) -> list[str]:
    return list(filter(None, map(str.strip, delimiter.split(text))))


def _is_several(cell: Any) -> bool:
    return len(cells.items(cell)) > 1


def _identifier(cell: Any, name: str) -> int | str:
    """A photo's id stays a number if it is one."""
    text = cells.name(cell)
    return int(text) if isinstance(cell, int | float) and text.isdecimal() else text or name


def _matches(cell: Any, reading: Reading) -> Sequence[object]:
    names = cells.names(cell)
    return reading.matches(names[0]) if names and len(names[0]) < 1000 else ()


def _below(folder: Any, name: str) -> str:
    above = cells.name(folder).rstrip("/\\")
    return f"{above}/{name}" if above else name


def _shown(names: Sequence[str]) -> str:
    return " and ".join(f"column {n}" if n.isdecimal() else repr(n) for n in names if n)
