"""JSON objects that each name a photo and its captions, or that map photos to captions."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tpgn_tf.data.captions import cells, columns, headings
from tpgn_tf.data.captions.entry import CaptionedPhoto
from tpgn_tf.data.captions.reading import Reading
from tpgn_tf.errors import TpgnError

Placed = tuple[str, Any]  # A record, after the place by which a message refers to it.

_MAX_KEYS = 1000
_ANSWERERS = ("gpt", "assistant", "model")


def listed(items: list[Any], place: str) -> list[Placed]:
    return [(f"{place}, record {number}", item) for number, item in enumerate(items, start=1)]


def within(content: dict[str, Any], place: str) -> list[Placed]:
    """The records in an object: its columns, itself, a list that it wraps, or its pairs."""
    values = list(content.values())
    photos = [v for k, v in content.items() if headings.photo_rank(k) < headings.NOT_A_PHOTO]
    if photos and len(values) > 1 and all(_lines_up(value, photos[0]) for value in values):
        rows = zip(*(v.values() if isinstance(v, dict) else v for v in values), strict=True)
        return listed([dict(zip(content, row, strict=True)) for row in rows], place)
    mapping = any(cells.is_photo(key) or key.isdecimal() for key in content)
    named = map(cells.is_photo, [*values, *_nested(content).values()])
    if not mapping and (any(named) or any(map(cells.name, photos))):
        return [(place, content)]
    lists = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
    if not mapping and len(lists) == 1:
        return listed(lists[0], place)
    pairs = ((k, v if isinstance(v, dict) else {"caption": v}) for k, v in content.items())
    return [(f"{place}, {name}", {"file_name": name} | fields) for name, fields in pairs]


def _lines_up(column: Any, other: Any) -> bool:
    """As the columns do that a data frame saves."""
    if isinstance(column, dict) and isinstance(other, dict):
        return list(column) == list(other)
    return isinstance(column, list) and isinstance(other, list) and len(column) == len(other) > 1


def read(records: list[Placed], path: Path, reading: Reading) -> Iterator[CaptionedPhoto]:
    """Reads the records as the rows of one table, or of several where their keys differ."""
    flat = [(place, _flat(record, place)) for place, record in records]
    while flat:
        names = list(dict.fromkeys(key for _, record in flat for key in record))
        if len(names) > _MAX_KEYS:
            raise TpgnError(f"{path}: its records have over {_MAX_KEYS} keys. Keep only a few.")
        chosen = columns.choose(names, [list(map(r.get, names)) for _, r in flat], path, reading)
        photo, captions, others = names[chosen.photo], {names[at] for at in chosen.captions}, []
        for place, record in flat:
            elsewhere = captions.isdisjoint(record) and any(map(headings.says_caption, record))
            if photo not in record or elsewhere:
                others.append((place, record))
            else:
                entry = chosen.entry(list(map(record.get, names)), place)
                yield entry.refusing(place) if is_rejected(record) else entry
        if len(others) == len(flat) or (
            others and not any(map(cells.is_photo, others[0][1].values()))
        ):
            raise TpgnError(f"{others[0][0]}: has no {photo!r} with its captions. Give it those.")
        flat = others


def is_rejected(record: dict[str, Any]) -> bool:
    """VizWiz marks spam, and the stock sentence for a photo that cannot be made out."""
    return bool(record.get("is_rejected") or record.get("is_precanned"))


def _flat(record: Any, place: str) -> dict[str, Any]:
    if not isinstance(record, dict) or not record:
        raise TpgnError(
            f'{place}: expected an object with "file_name" and "caption", but found '
            f"{record!r:.100}. Give it those keys."
        )
    if isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list):
        return record["data"] | _labelled(record["annotations"])
    flat = {key: value for key, value in record.items() if not isinstance(value, dict)}
    for key in flat.keys() & {"conversations", "messages"}:
        flat[key] = _first_answer(flat[key])
    return flat | _nested(record)


def _nested(record: dict[str, Any]) -> dict[str, Any]:
    inner = ((key, value) for key, value in record.items() if isinstance(value, dict))
    return {f"{key}.{name}": value for key, values in inner for name, value in values.items()}


def _labelled(annotations: list[Any]) -> dict[str, list[Any]]:
    """What people typed into each field of a Label Studio task."""
    typed: dict[str, list[Any]] = {}
    for annotation in _objects(annotations):
        for result in () if annotation.get("was_cancelled") else _objects(annotation.get("result")):
            if result.get("type") == "textarea":
                typed.setdefault(str(result.get("from_name")), []).append(result.get("value"))
    return typed


def _first_answer(turns: Any) -> Any:
    """The description in a conversation, as LLaVA and chat formats keep one."""
    answers = (t for t in _objects(turns) if t.get("from", t.get("role")) in _ANSWERERS)
    return next((turn.get("value", turn.get("content")) for turn in answers), None)


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
