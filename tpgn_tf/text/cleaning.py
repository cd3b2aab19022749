"""Takes out of captions what is no part of them: control characters, markers and reasoning."""

import collections
import re
from collections.abc import Sequence

_SEPARATORS = re.compile(
    r"\|{3,}"  # What METEOR's pipe puts between its fields
    r"|\x1b\[[\d;]*m"  # A terminal's colour code
    r"|[\x00-\x1f\x7f-\x9f\u200b\ufeff]"  # Control and zero-width characters
    r"|[\ud800-\udfff]"  # Half of a surrogate pair, which cannot be encoded
)
_NEARLY_ALL = 0.8
_LONGEST = 40  # Characters of a marker.
_BRACKETED = r"<[^<>]{1,38}>|\[[^\[\]]{1,20}\]|\{[^{}]{1,20}\}"
_CLOSERS = (">", "]", "}", ":")
_FIRST = re.compile(rf"(?:{_BRACKETED}|(?i:caption:)|\w+\b)\s*")
_LAST = re.compile(rf"(?:{_BRACKETED}|\b\w+)$")
# No sign says these, so they are markers even on a single caption.
_SURE = re.compile(
    r"<\|\w+\|>|< ?/?(?:s|pad|bos|eos|answer|(?:start|end)_of_\w+) ?>|(?:start|end)_?seq"
    r"|(?-i:\[(?:CLS|SEP|PAD)\])",
    re.IGNORECASE,
)
_USUAL = re.compile(
    r"\W*_*(?:start|begin|[sb]os|cls|go|end|stop|eos|sep|pad|image|\w*caption)"
    r"(?:[_ ]?(?:of[_ ]?)?(?:seq(?:uence)?|sen(?:t|tence)?|token|cap(?:tion)?|text))?_*\W*",
    re.IGNORECASE,
)
_END_OF_PREAMBLE = re.compile(
    r"</think(?:ing)?>|</reasoning>|\[/INST\]|\bASSISTANT:|<\|im_start\|>assistant"
)


def clean_caption(text: str) -> str:
    """Puts a caption on one line, with single spaces.

    >>> clean_caption(" A dog\\r\\nruns ||| fast ")
    'A dog runs fast'
    """
    return " ".join(_SEPARATORS.sub(" ", text).split())


def without_reasoning(text: str) -> str:
    """Gives what follows a model's reasoning or its echo of the prompt, or "" if it was cut off."""
    answer = _END_OF_PREAMBLE.split(text)[-1]
    return "" if answer.lstrip().startswith("<think>") else answer


def without_markers(captions: Sequence[str]) -> list[str]:
    """A marker such as `[STOP]` counts only in a file where nearly every caption has one.

    A plain word, or an unknown one in brackets, counts only in a pair that encloses them.
    """
    filled = list(filter(None, captions))
    sample = filled[:: len(filled) // 1000 + 1]
    first, last = (_commonest([_token(text, end) for text in sample]) for end in (False, True))
    usual = [bool(_USUAL.fullmatch(token)) for token in (first, last)]
    bracketed = [token.endswith(_CLOSERS) for token in (first, last)]
    paired = all(u or b for u, b in zip(usual, bracketed, strict=True))
    marked = paired or any(u and b for u, b in zip(usual, bracketed, strict=True))

    def is_marker(token: str, common: str) -> bool:
        if _SURE.fullmatch(token) or (paired and token == common):
            return True
        return marked and token.endswith(_CLOSERS) and bool(_USUAL.fullmatch(token))

    def trimmed(text: str) -> str:
        start, end, commons = 0, len(text), [first, last]
        while (match := _FIRST.match(text, start)) and is_marker(match[0].rstrip(), commons[0]):
            start, commons[0] = match.end(), ""
        while match := _LAST.search(text, max(start, end - _LONGEST), end):
            if not is_marker(match[0], commons[1]):
                break
            end, commons[1] = match.start() - text.endswith(" ", start, match.start()), ""
        return text[start:end]

    return [trimmed(text) if marked or _SURE.search(text) else text for text in captions]


def _token(text: str, last: bool) -> str:
    match = _LAST.search(text, max(0, len(text) - _LONGEST)) if last else _FIRST.match(text)
    return match[0].rstrip() if match else ""


def _commonest(tokens: list[str]) -> str:
    """The token that nearly every caption has, if there are several captions."""
    token, count = next(iter(collections.Counter(tokens).most_common(1)), ("", 0))
    return token if count > 1 and count >= _NEARLY_ALL * len(tokens) else ""
