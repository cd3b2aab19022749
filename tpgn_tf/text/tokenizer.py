"""One Treebank-style tokenizer for captions and trees, and its inverse."""

import functools
import unicodedata
from collections.abc import Iterable

import regex

_LETTERS = r"[\p{L}\p{N}][\p{L}\p{M}\p{N}\u200c\u200d]*"
_CLITIC = r"n't|'(?:s|re|ve|ll|d|m)"
_TOKEN = regex.compile(
    rf"'(?:s|re|ve|ll|d|m)(?![\p{{L}}\p{{N}}])"  # Already split off, as in Flickr's "man 's".
    r"|(?:\p{L}\.){2,}|(?:mrs?|ms|dr|jr|mt|st)\.(?!\.)"  # u.s., mr.
    r"|'n'"  # rock 'n' roll
    rf"|{_LETTERS}(?:(?:[-'/&]|(?<=\d)[.,:](?=\d)){_LETTERS})*"  # t-shirt, o'clock, 3.5
    r"|\.\.\.|--"
    r"|(?!\s)\X"  # Any other mark or emoji, whole.
)
_ENDS_IN_CLITIC = regex.compile(rf"(?r)(?<=[\p{{L}}\p{{M}}\p{{N}}])(?:{_CLITIC})$")
_PLAIN_MARKS = str.maketrans(
    {"’": "'", "‘": "'", "“": '"', "”": '"', "„": '"', "\u200b": " ", "\ufeff": " ", "\xad": ""}
)
FULL_STOPS = {".", "!", "。", "।"}

# Applied in order to the tokens joined by spaces, with one more space at each end. An export runs
# these same patterns in its graph, so they keep to the syntax that Python and RE2 share.
DETOKENIZING_RULES = (
    (r" ' ((?:[^' ]+ ){0,2}[^' ]+) ' ", r" '\1' "),  # Further apart, they may be possessives.
    (rf" ({_CLITIC}|') ", r"\1 "),
    (rf" ({_CLITIC}) ", r"\1 "),  # The second of two in a row: should n't 've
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
    tokens = [token for word in text.split() for token in split_word(word)]
    while tokens and tokens[-1] in FULL_STOPS:
        tokens.pop()
    return tokens


@functools.lru_cache(maxsize=2**16)
def split_word(word: str) -> tuple[str, ...]:
    """Splits what stands between two spaces into lower-case tokens."""
    tokens: list[str] = []
    for token in _TOKEN.findall(unicodedata.normalize("NFC", word.lower().translate(_PLAIN_MARKS))):
        end, clitics = len(token), []
        while clitic := _ENDS_IN_CLITIC.match(token, 0, end):
            end = clitic.start()
            clitics.append(clitic[0])
        tokens += [token[:end], *reversed(clitics)]
    return tuple(tokens)


def detokenize(tokens: Iterable[str]) -> str:
    """Joins tokens as a person would write them."""
    text = f" {' '.join(tokens)} "
    for pattern, replacement in DETOKENIZING_RULES:
        text = regex.sub(pattern, replacement, text)
    return text
