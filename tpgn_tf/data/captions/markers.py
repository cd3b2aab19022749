"""Takes off the start and end markers that other captioning tools put around each caption."""

import re
from collections.abc import Sequence

_START, _END = r"start|begin|[sb]os|cls|go", r"end|stop|eos|sep|pad"
_WORD = r"_*(?:{})(?:[_ ]?(?:of[_ ]?)?(?:seq(?:uence)?|sen(?:t|tence)?|token|cap(?:tion)?|text))?_*"
_BRACKETED = r"(?:<\|?|\[|\{{)\s*/?\s*(?:{})\s*(?:\|?>|\]|\}})"


def _pattern(words: str) -> tuple[str, str]:
    """What is a marker wherever it stands, and what is one only if every caption has it."""
    word = _WORD.format(words)
    sure = rf"{_BRACKETED.format(word + '|s')}|\b(?:{words})_?seq\b"
    return sure, rf"{_BRACKETED.format(r'[^<>]{1,20}?')}|\b{word}\b"


_SURE_START, _MAYBE_START = (re.compile(rf"^(?:(?:{p})\s*)", re.I) for p in _pattern(_START))
_SURE_END, _MAYBE_END = (re.compile(rf"(?:{p})$", re.I) for p in _pattern(_END))
_LONGEST = 40  # Characters of a marker. Only a caption's tail is searched.


def without_markers(captions: Sequence[str]) -> list[str]:
    """Plain words, as "start" and "end", are markers only if they enclose every caption."""
    filled = list(filter(None, captions))
    first = len(filled) > 1 and _pair(filled[0])
    paired = bool(first) and all(_pair(caption) == first for caption in filled)
    return [_trimmed(caption, paired) for caption in captions]


def _pair(caption: str) -> tuple[str, str] | None:
    start, end = _MAYBE_START.match(caption), _tail(_MAYBE_END, caption)
    return (start[0], end[0]) if start and end else None


def _trimmed(caption: str, paired: bool) -> str:
    trimmed = _SURE_START.sub("", caption)
    caption = _MAYBE_START.sub("", caption) if paired and trimmed == caption else trimmed
    end = _tail(_SURE_END, caption) or (paired and _tail(_MAYBE_END, caption))
    while end:
        caption = caption[: end.start()].rstrip()
        end = _tail(_SURE_END, caption)
    return caption


def _tail(pattern: re.Pattern[str], caption: str) -> re.Match[str] | None:
    return pattern.search(caption, max(0, len(caption) - _LONGEST))
