"""Reads a vocabulary that the user brings."""

import json
import re
from pathlib import Path
from typing import Any

from tpgn_tf.errors import TpgnError
from tpgn_tf.io import text_files
from tpgn_tf.io.text_files import split_lines
from tpgn_tf.text import tokenizer
from tpgn_tf.text.vocabulary import Vocabulary

_WORD_AND_COUNT = re.compile(r"\s*(\S+?)(?:(?:\s+|[,;])\d+(?<!\d,\d\d\d))?\s*")
_JSON_OPENING = re.compile(r'\s*[\[{]\s*"')
_FORMS = "Give one word a line, a JSON list of words, or a JSON object from words to numbers."


def read_vocabulary(path: Path) -> Vocabulary:
    """Reads one word a line, each with an optional count, or JSON, or another `dataset.json`.

    Words are spelled as the tokenizer spells them. Those that it could never give, such as another
    program's `<start>`, are dropped.
    """
    text = text_files.read_text(path)
    words = _from_json(text, path) if _JSON_OPENING.match(text) else _from_lines(text, path)
    spelled = map(tokenizer.split_word, words)
    vocabulary = Vocabulary(tokens[0] for tokens in spelled if len(tokens) == 1)
    if not vocabulary.words:
        raise TpgnError(f"{path}: holds no words. {_FORMS}")
    return vocabulary


def _from_lines(text: str, path: Path) -> list[str]:
    words = []
    for number, line in enumerate(split_lines(text), start=1):
        if match := _WORD_AND_COUNT.fullmatch(line):
            words.append(match[1])
        elif line.strip():
            raise TpgnError(f"{path}, line {number}: {line[:60]!r} is not one word. {_FORMS}")
    return words


def _from_json(text: str, path: Path) -> list[str]:
    try:
        content: Any = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise TpgnError(f"{path}: not valid JSON ({error}). {_FORMS}") from None
    if isinstance(content, dict):
        if isinstance(content.get("words"), list):
            content = content["words"]
        elif all(isinstance(value, int) for value in content.values()):
            content = list(content)
        elif all(map(str.isdigit, content)):
            content = list(content.values())
    if not isinstance(content, list) or not all(isinstance(word, str) for word in content):
        raise TpgnError(f"{path}: not a list of words. {_FORMS}")
    return content
