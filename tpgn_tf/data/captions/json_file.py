"""Makes a table of JSON or JSON Lines: finds the records, wherever they are, and flattens them."""

import collections
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tpgn_tf.data import splits
from tpgn_tf.data.captions import cells, headings
from tpgn_tf.data.captions.base import Cells, Table
from tpgn_tf.errors import TpgnError

REJECTED = "rejected."  # Before the heading of what its own data set marks as bad.
_REJECTIONS = ("is_rejected", "is_precanned", "was_cancelled")  # VizWiz's and Label Studio's.
_SPEAKERS = {"human": "user", "gpt": "assistant", "model": "assistant"}
_OPENING = re.compile(r"""\s*(?:\{\s*(?:["'}]|$)|\[\s*(?:[{\["\]]|$))""")
_SPACE = re.compile(r"\s*")
_PEEK = 20  # So many members of a list or an object show what it holds.


def fits(text: str) -> bool:
    """Whether the text opens as JSON does."""
    return bool(_OPENING.match(text))


def read(text: str, path: Path, is_record: bool = False) -> Table:
    """With `is_record`, an object is one row, whatever it holds."""
    try:
        values = list(_values(text, path))
        if is_record and len(values) == 1 and isinstance(values[0][1], dict):
            return Table(path, [("record 1", _flat(values[0][1]))])
        if len(values) == 1:
            rows = enumerate(_rows(values[0][1], path, outer=True), start=1)
            return Table(path, [(f"record {number}", row) for number, row in rows])
        return Table(path, [(f"line {n}", row) for n, v in values for row in _rows([v], path)])
    except RecursionError:
        raise TpgnError(f"{path}: nested too deeply for captions.") from None


def _values(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=_object)
    line, counted, position = 1, 0, 0
    while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise TpgnError(
                f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). "
                "Fix it there, or download the file again if it is cut short."
            ) from None
        except ValueError as error:
            raise TpgnError(f"{path}, from line {line}: {error}") from None
        yield line, value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    if len(content) < len(pairs):
        repeated = collections.Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key {repeated!r} is repeated. Put its values in one list.")
    if isinstance(tokens := content.get("tokens"), list):  # Karpathy's would double the memory.
        content["tokens"] = None if "raw" in content else " ".join(map(str, tokens))
    return content


def _rows(value: Any, path: Path, outer: bool = False) -> Iterator[Cells]:
    """`outer` means that no list holds the value, so that it need not be a record."""
    if isinstance(value, list):
        for item in value:
            if _is_chat(item):
                yield _flat({"messages": item})
            elif isinstance(item, list) and not _records(item):
                yield _flat({str(number): cell for number, cell in enumerate(item, start=1)})
            else:
                yield from _rows(item, path)
    elif not isinstance(value, dict):
        yield {"value": value}
    elif frame := _frame(value):
        yield from map(_flat, frame)
    elif any(map(cells.is_photo, itertools.islice(value, _PEEK))):
        yield from _mapping(value, path)
    elif parts := _collections(value, outer):
        yield from _joined(parts, path) or _parts(value, parts, path, outer)
    elif _is_record(value, outer):
        yield _flat(value)
    else:
        yield from _mapping(value, path)


def _frame(value: Cells) -> list[Cells]:
    """The records of an object that holds columns, as a data frame saves them."""
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        rows = (row for row in value["data"] if isinstance(row, list))
        return [dict(zip(map(str, value["columns"]), row, strict=False)) for row in rows]
    if any(map(cells.is_key, value)) or not all(isinstance(v, list | dict) for v in value.values()):
        return []
    columns = {k: list(v.values()) if isinstance(v, dict) else v for k, v in value.items()}
    if len({tuple(v) if isinstance(v, dict) else len(v) for v in value.values()}) > 1:
        return []
    tests = {key: cells.name if headings.says_photo(key) else cells.is_photo for key in columns}
    if not any(len(c) > 1 and all(map(tests[key], c[:_PEEK])) for key, c in columns.items()):
        return []
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _mapping(value: Cells, path: Path) -> Iterator[Cells]:
    """An object whose keys name photos. They become the column "key"."""
    for key, member in value.items():
        if isinstance(member, dict) and all(map(str.isdecimal, member)):
            member = list(member.values())
        if _records(member) or (isinstance(member, dict) and member):
            records = _records(member) or [member]
            yield from (_flat(record) | {"key": key} for record in records)
        elif cells.is_photo(key) or not isinstance(member, int | float):
            yield {"key": key, "value": member}


def _parts(value: Cells, parts: Cells, path: Path, outer: bool) -> Iterator[Cells]:
    """Records under their split, their album or a wrapper, whose key becomes the column "group"."""
    shared = {} if outer else _flat({k: v for k, v in value.items() if k not in parts})
    groups = {key: list(_rows(part, path, outer)) for key, part in parts.items()}
    photos = [{_photo_of(row) for row in rows} for rows in groups.values()]
    # Parts that are mostly of the same photos, such as two languages, are not one column.
    rivals = len(groups) > 1 and 2 * len(set.intersection(*photos)) > min(map(len, photos))
    lists = {k: v for k, v in value.items() if splits.named(k) and k not in parts}
    listed = {name: split for split, names in lists.items() for name in cells.names(names)}
    for key, rows in groups.items():
        for row in rows:
            if listed:
                row["split"] = listed.get(_photo_of(row))
            if rivals:
                row = {f"{key}.{k}" if len(cells.words(v)) > 1 else k: v for k, v in row.items()}
            if len(groups) > 1:
                row["group"] = f"{key}/{row['group']}" if "group" in row else key
            yield shared | row if shared else row


def _joined(parts: Cells, path: Path) -> list[Cells]:
    """COCO's form: a list of photos, and a list of annotations that refer to their ids."""
    if len(parts) != 2 or not all(isinstance(part, list) for part in parts.values()):
        return []
    above, below = sorted(parts, key=lambda key: not headings.says_photo(key))
    photos, notes = parts[above], parts[below]
    link = next(filter(headings.says_id, next(iter(_records(notes)), ())), None)
    if not link or not (headings.says_photo(above) or _names_photo(photos) > _names_photo(notes)):
        return []
    by_id: dict[str, Cells] = {}
    for number, photo in enumerate(photos):
        record = dict(photo) if isinstance(photo, dict) else {}
        record[link] = record.pop("id", None) if link not in record else record[link]
        first = by_id.setdefault(cells.name(record[link]), record | {below: []})
        if not cells.name(record[link]) or _photo_of(first) != _photo_of(record):
            raise TpgnError(
                f"{path}, {above}[{number}]: has the id {record[link]}, which is blank or "
                "another photo's. Give each photo its own."
            )
    for number, note in enumerate(notes):
        image_id = cells.name(note.pop(link, None)) if isinstance(note, dict) else ""
        if image_id not in by_id:
            raise TpgnError(
                f'{path}, {below}[{number}]: no entry of "{above}" has the id {image_id}. Add '
                "one, or remove this."
            )
        by_id[image_id][below].append(note)
    return list(map(_flat, by_id.values()))


def _records(value: Any) -> list[Cells]:
    is_list = isinstance(value, list) and value and isinstance(value[0], dict)
    return [item for item in value if isinstance(item, dict)] if is_list else []


def _collections(value: Cells, outer: bool) -> Cells:
    """The members that are collections of records, and not details of one record."""
    by_split = outer and sum(map(bool, map(splits.named, value))) > 1
    by_id = 2 * sum(map(cells.is_key, value)) > len(value)
    is_wrapper = by_split or (outer and not by_id and not _names_photo(value))

    def holds_records(key: str, part: list | dict) -> bool:
        if isinstance(part, list):
            nested = isinstance(part[0], dict | list) and not _is_chat(part)
            return nested and (_mentions_photo(part) if is_wrapper else _names_photo(part))
        keys = list(itertools.islice(part, _PEEK))
        nested = all(isinstance(member, dict | list) for member in part.values())
        nested = nested and (len(value) == 1 or any(map(_mentions_photo, part.values())))
        keyed = (by_split and splits.named(key)) or all(map(cells.is_key, keys))
        return any(map(cells.is_photo, keys)) or (is_wrapper and bool(keyed or nested))

    return {
        k: v for k, v in value.items() if isinstance(v, list | dict) and v and holds_records(k, v)
    }


def _is_record(value: Cells, outer: bool) -> bool:
    if _names_photo(value) or any(headings.says_photo(k) and not cells.is_key(k) for k in value):
        return True
    if all(map(cells.is_key, itertools.islice(value, _PEEK))):
        return not value
    described = (headings.says_text(key) or _is_chat(member) for key, member in value.items())
    return not outer or (len(value) <= _PEEK and any(described))


def _names_photo(value: Any) -> bool:
    """Whether the record, or a list's first, has a photo's file name as a value of its own."""
    record = value[0] if isinstance(value, list) and value else value
    return isinstance(record, dict) and any(map(cells.is_photo, record.values()))


def _mentions_photo(value: Any) -> bool:
    if isinstance(value, dict):
        pairs = itertools.islice(value.items(), _PEEK)
        named = (k in ("caption", "text") or headings.says_photo(k) for k in value)
        return any(itertools.islice(named, _PEEK)) or any(_mentions_photo([*p]) for p in pairs)
    if isinstance(value, list):
        return any(map(_mentions_photo, value[:_PEEK]))
    return cells.is_photo(value)


def _photo_of(row: Cells) -> str:
    named = (value for key, value in row.items() if key == "key" or headings.says_photo(key))
    return str(next(itertools.chain(filter(cells.is_photo, row.values()), named), id(row)))


def _is_chat(value: Any) -> bool:
    return bool(isinstance(value, list) and _records(value[:1]) and _role(value[0]))


def _role(item: Cells) -> str:
    """Who speaks in a turn of a conversation."""
    role = item.get("role") or item.get("from")
    said = "content" in item or "value" in item or "parts" in item or "text" in item
    return _SPEAKERS.get(role, role) if said and isinstance(role, str) else ""


def _flat(record: Cells, prefix: str = "") -> Cells:
    """Nested keys are joined by dots. A list of objects gives a list under each of their keys."""
    if any(map(record.get, _REJECTIONS)):
        if not prefix:
            return {REJECTED + k if headings.says_text(k) else k: v for k, v in record.items()}
        prefix = REJECTED + prefix.removeprefix(REJECTED)
    row: Cells = {}
    for key, value in record.items():
        if isinstance(value, dict):
            row |= _flat(value, f"{prefix}{key}.")
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            spoken = set()
            for item in _records(value):
                # A speaker, a form's field or a language gets a column of its own.
                role = _role(item)
                kind = role or item.get("from_name") or item.get("language") or item.get("lang")
                if role not in spoken:  # Later turns answer other questions.
                    inner = f"{prefix}{key}.{kind}." if kind else f"{prefix}{key}."
                    for heading, cell in _flat(item, inner).items():
                        row.setdefault(heading, []).append(cell)
                if role:
                    spoken.add(role)
        else:
            row[prefix + key] = value
    return row
