"""One Treebank-style tokenizer for captions and trees, and its inverse."""

import unicodedata
from collections.abc import Iterable

import regex

_LETTERS = r"[\p{L}\p{N}][\p{L}\p{M}\p{N}\u200c\u200d]*"
_CLITIC = r"n't|'(?:s|re|ve|ll|d|m)"
_TOKEN = regex.compile(
    rf"'(?:s|re|ve|ll|d|m)(?![\p{{L}}\p{{N}}])"  # Already split off, as in Flickr's "man 's".
    r"|(?:\p{L}\.){2,}"  # u.s.
    rf"|{_LETTERS}(?:(?:[-'/&]|(?<=\d)[.,:](?=\d)){_LETTERS})*"  # t-shirt, o'clock, 3.5
    r"|\.\.\.|--"
    r"|(?!\s)\X"  # Any other mark or emoji, whole.
)
_ENDS_IN_CLITIC = regex.compile(rf"(.+?)({_CLITIC})")
_PLAIN_MARKS = str.maketrans(
    {"’": "'", "‘": "'", "“": '"', "”": '"', "„": '"', "\u200b": " ", "\ufeff": " ", "\xad": ""}
)
_FULL_STOPS = {".", "!", "。", "।"}

# Applied in order to the tokens joined by spaces, with one more space at each end. An export runs
# these same patterns in its graph, so they keep to the syntax that Python and RE2 share.
DETOKENIZING_RULES = (
    (rf" ({_CLITIC}|') ", r"\1 "),
    (r' " ([^"]*) "', r' "\1"'),
    (r" ([,.;:!?%)\]}])", r"\1"),
    (r"([(\[{$#¿¡]) ", r"\1"),
    (r"^ +| +$", ""),
)


def tokenize(text: str) -> list[str]:
    """Splits a caption into lower-case tokens, without its final full stop.

    >>> tokenize("The man's T-shirt isn't red.")
    ['the', 'man', "'s", 't-shirt', 'is', "n't", 'red']
    """
    tokens: list[str] = []
    for token in _TOKEN.findall(unicodedata.normalize("NFC", text.lower()).translate(_PLAIN_MARKS)):
        parts = "'" in token and _ENDS_IN_CLITIC.fullmatch(token)
        tokens.extend(parts.groups() if parts else [token])
    while tokens and tokens[-1] in _FULL_STOPS:
        tokens.pop()
    return tokens


def detokenize(tokens: Iterable[str]) -> str:
    """Joins tokens as a person would write them."""
    text = f" {' '.join(tokens)} "
    for pattern, replacement in DETOKENIZING_RULES:
        text = regex.sub(pattern, replacement, text)
    return text
