"""What one cell of a table holds."""

import contextlib
import json
import re
import warnings
from ast import literal_eval
from typing import Any

from tpgn_tf.data import photo_names
from tpgn_tf.data.captions import headings
from tpgn_tf.text.tokenizer import UNSPACED

SENTENCE_WORDS = 3  # The fewest in what counts as a sentence.
_CAPTION_NUMBER = re.compile(r"(?<=\S)(?:#[a-z]{2,4})?#\d+$")  # Flickr's `1.jpg#0`.
_WHOLE_NUMBER = re.compile(r"(\d+)\.0+")  # How a data frame with gaps writes one.
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
# As Python prints a list or a mapping of one text, or NumPy an array: without commas.
_PRINTED = re.compile(
    rf"(?:array\(|\(|\[|\{{{_QUOTED}:)+\s*((?:{_QUOTED}[\s,]*)+)[\])}}]+(?:,\s*dtype=.*)?"
)
_NOT_PROSE = re.compile(r"\w+://\S*|\(ROOT \(.*|\S{200,}", re.DOTALL)


def name(value: Any) -> str:
    """A photo's name or id as text, or "" if the value is neither."""
    if isinstance(value, bool) or not isinstance(value, str | int | float) or value != value:
        return ""
    text = str(value).strip()
    if "#" in text:
        text = _CAPTION_NUMBER.sub("", text)
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def names(value: Any) -> list[str]:
    """The distinct names in a cell, which may hold a list."""
    return list(dict.fromkeys(filter(None, map(name, items(value)))))


def is_photo(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, str) and photo_names.names_a_photo(name(first).rstrip("']"))


def is_key(value: Any) -> bool:
    """Whether it could be an id, or a photo's name without its extension."""
    text = name(value)
    return any(map(str.isdigit, text)) and len(text.split()) == 1 and not UNSPACED.search(text)


def words(value: Any) -> list[str]:
    """The words of the cell's first text, if that is prose. A character counts, where unspaced."""
    text = next((item.strip() for item in items(value) if isinstance(item, str) and item), "")
    text = UNSPACED.sub(r" \g<0> ", text[:1000])
    if is_photo(value) or _NOT_PROSE.fullmatch(text):
        return []
    if sum(map(str.isdigit, text)) > sum(map(str.isalpha, text)):  # A date or an id.
        return []
    return [word for word in text.split() if any(map(str.isalpha, word))]


def items(value: Any, depth: int = 0) -> list[Any]:
    """The values in a cell: one, or a list, which may be written as text. Tokens are joined."""
    if isinstance(value, str):
        if depth > 1 or not value.startswith(("[", "{", "(", "array(")):
            return [value]
        value = _unpacked(value)
    if isinstance(value, dict) and depth < 8:
        keys = sorted(filter(headings.says_text, value), key=headings.says_caption, reverse=True)
        keys = keys or (list(value) if len(value) == 1 else [])
        return items(value[keys[0]], depth + 2) if keys else [value]
    if not isinstance(value, list) or depth >= 8:
        return [value]
    if len(value) > 2 and all(isinstance(item, str) and " " not in item for item in value):
        spelled = " ".join(value)
        if len(words(spelled)) <= len(value) and words(spelled):
            return [spelled]
    return [item for each in value for item in items(each, depth + 1)]


def _unpacked(cell: str) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        value = json.loads(cell)
        if value and (cell[0] == "{" or all(isinstance(item, str) for item in items(value, 2))):
            return value
    if listed := _PRINTED.fullmatch(" ".join(cell.split())):
        with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
            return list(map(literal_eval, re.findall(_QUOTED, listed[1])))
    return cell
