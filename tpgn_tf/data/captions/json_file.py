"""Parses JSON or JSON Lines, and hands it to the reader for its layout."""

import collections
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tpgn_tf.data.captions import coco, karpathy, records
from tpgn_tf.data.captions.entry import CaptionedPhoto
from tpgn_tf.data.captions.reading import Reading
from tpgn_tf.errors import TpgnError

_OPENING = re.compile(r"""\s*(?:\{\s*(?:["'}]|$)|\[\s*(?:[{\["\]]|$))""")
_SPACE = re.compile(r"[\s\ufeff]*")


def fits(text: str) -> bool:
    """Whether the text opens as JSON does."""
    return bool(_OPENING.match(text))


def read(text: str, path: Path, reading: Reading) -> Iterator[CaptionedPhoto]:
    """Yields the entries of each JSON value in the text."""
    found: list[records.Placed] = []
    for line, value in _values(text, path):
        place = f"{path}, line {line}"
        if isinstance(value, list):
            found += records.listed(value, str(path))
        elif not isinstance(value, dict):
            raise TpgnError(f"{place}: expected a JSON object, but found {value!r:.60}. Remove it.")
        elif karpathy.fits(value):
            yield from karpathy.read(value, path)
        elif coco.fits(value):
            yield from coco.read(value, path)
        else:
            found += records.within(value, place)
    yield from records.read(found, path, reading)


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
                "Mend it there, or download the file again if it is cut short."
            ) from None
        except RecursionError:
            raise TpgnError(f"{path}, line {line}: nested too deeply for captions.") from None
        except ValueError as error:
            raise TpgnError(f"{path}, from line {line}: {error}") from None
        yield line, value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    if len(content) < len(pairs):
        repeated = collections.Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key {repeated!r} is repeated. Put its values in one list.")
    # Karpathy's word lists, which we do not read, would double the memory that his file takes.
    if "raw" in content:
        content.pop("tokens", None)
    return content
