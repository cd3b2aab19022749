"""What one cell of a table, or one value of a record, holds."""

import contextlib
import json
import re
import warnings
from ast import literal_eval
from typing import Any

from tpgn_tf.data.captions import headings
from tpgn_tf.data.photos import photo_names
from tpgn_tf.errors import TpgnError
from tpgn_tf.text.tokenizer import UNSPACED

_CAPTION_NUMBER = re.compile(r"(\.\w+)(?:#\w+)?#\d+$")
_WHOLE_NUMBER = re.compile(r"(\d+)\.0+")  # How a data frame with gaps writes one.
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
# As Python prints a list, or as NumPy prints an array: without commas.
_PRINTED_LIST = re.compile(rf"(?:array\(|\(|\[)+\s*((?:{_QUOTED}[\s,]*)+)[\])]+(?:,\s*dtype=.*)?")
_NOT_PROSE = re.compile(r"\w+://\S*|\(ROOT \(.*|\d{4}-\d\d-\d\d[T ][\d:.+\-Z]*", re.DOTALL)


def name(value: Any) -> str:
    """A photo's name or id as text, or "" if the value is neither."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, bool) or not isinstance(value, str | int | float) or value != value:
        return ""
    text = _CAPTION_NUMBER.sub(r"\1", str(value).strip())
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def identifier(value: Any, place: str) -> int | str:
    """A photo's name or id, which stays a number if it is one."""
    if not (text := name(value)):
        raise TpgnError(f"{place}: expected a photo's name or id, not {value!r:.60}. Fill it in.")
    return int(text) if isinstance(value, int | float) and text.isdecimal() else text


def is_photo(value: Any) -> bool:
    return photo_names.names_a_photo(name(value))


def texts(value: Any, place: str) -> list[str]:
    """The captions in a value: text, a list of texts, or objects that hold them."""
    found = []
    for item in _items(value):
        if item is None or item != item:  # A data frame writes a blank as null or NaN.
            item = ""
        if not isinstance(item, str):
            raise TpgnError(f"{place}: a caption must be text, not {item!r:.60}. Put it in quotes.")
        found.append(item)
    return found


def words(value: Any) -> list[str]:
    """The words of the value's first text, if that is prose. A character counts, where unspaced."""
    text = next((item for item in _items(value) if isinstance(item, str) and item.strip()), "")
    if is_photo(text) or _NOT_PROSE.fullmatch(text.strip()):
        return []
    return [word for word in UNSPACED.sub(r" \g<0> ", text).split() if any(map(str.isalpha, word))]


def _items(value: Any, depth: int = 0) -> list[Any]:
    if depth == 0 and isinstance(value, str):
        value = _unpacked(value)
    if isinstance(value, list) and depth < 4:
        return [item for each in value for item in _items(each, depth + 1)]
    if isinstance(value, dict) and depth < 4:
        keys = sorted(filter(headings.says_text, value), key=headings.says_caption, reverse=True)
        return _items(value[keys[0]], depth + 1) if keys else [value]
    return [value]


def _unpacked(cell: str) -> Any:
    """Several captions in one cell, as JSON or as a data frame saves them."""
    if not cell.lstrip().startswith(("[", "{", "(", "array(")):
        return cell
    with contextlib.suppress(ValueError, RecursionError):
        value = json.loads(cell)
        if all(isinstance(item, str) for item in _items(value, 1)):
            return value
    if listed := _PRINTED_LIST.fullmatch(re.sub(r"\s*\n\s*", " ", cell.strip())):
        with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
            return list(map(literal_eval, re.findall(_QUOTED, listed[1])))
    return cell
