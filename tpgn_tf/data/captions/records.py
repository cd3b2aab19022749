"""JSON objects that each name a photo and its captions, or that map photos to captions."""

import functools
from collections.abc import Iterator
from typing import Any

from tpgn_tf.data.captions.entry import CaptionedPhoto, read_split
from tpgn_tf.data.captions.fields import Fields
from tpgn_tf.data.photos import photo_names
from tpgn_tf.errors import TpgnError

_fields = functools.lru_cache(maxsize=64)(Fields.named)


def read_list(items: list[Any], place: str) -> Iterator[CaptionedPhoto]:
    """Reads a list of records."""
    for number, item in enumerate(items, start=1):
        yield read_record(item, f"{place}, record {number}")


def read_object(content: dict[str, Any], place: str) -> Iterator[CaptionedPhoto]:
    """Reads one record, a mapping from photos to captions, or a wrapped list of records."""
    fields = _fields(tuple(content))
    lists = [v for v in content.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
    if fields.photo is not None and fields.captions:
        yield read_record(content, place)
    elif any(map(photo_names.has_extension, content)):
        for name, value in content.items():
            yield CaptionedPhoto(name, name, None, caption_texts(value, f"{place}, {name}"))
    elif len(lists) == 1:
        yield from read_list(lists[0], place)
    elif content:
        yield read_record(content, place)


def read_record(record: Any, place: str) -> CaptionedPhoto:
    """Reads an object such as `{"file_name": "1.jpg", "text": "A dog"}`."""
    keys, values = (tuple(record), list(record.values())) if isinstance(record, dict) else ((), [])
    fields = _fields(keys)
    if fields.photo is None or not fields.captions:
        raise TpgnError(
            f'{place}: expected an object with "file_name" and "caption", but found '
            f"{list(keys) or record!r:.100}. Give it those keys."
        )
    name = identifier(values[fields.photo], f"{place}, {keys[fields.photo]}")
    split = None if fields.split is None else read_split(values[fields.split], place)
    captions = [text for at in fields.captions for text in caption_texts(values[at], place)]
    return CaptionedPhoto(str(name), name, split, captions)


def identifier(value: Any, place: str) -> int | str:
    """Checks a photo's name or id."""
    if isinstance(value, str) and value.strip():
        return value.strip()
    if type(value) is int or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise TpgnError(f"{place}: expected a photo's name or id, but found {value!r:.60}. Fill it in.")


def caption_texts(value: Any, place: str) -> list[str]:
    """Reads a caption or a list of them, each as text or as an object that holds the text."""
    texts = []
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict) and (found := _fields(tuple(item)).captions):
            item = list(item.values())[found[0]]
        if item is None or item != item:  # A data frame writes a blank as null or NaN.
            item = ""
        if not isinstance(item, str):
            raise TpgnError(f"{place}: a caption must be text, not {item!r:.60}. Put it in quotes.")
        texts.append(item)
    return texts
