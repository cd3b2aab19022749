"""One Treebank-style tokenizer for captions and trees, and its inverse."""

import functools
import unicodedata
from collections.abc import Container, Iterable

import regex

_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
# One character, with its marks, of a script that puts no spaces between words.
UNSPACED = regex.compile(rf"[{_SCRIPTS}]\p{{M}}*")
UNSPACED_NOTE = "Text in a script without spaces, such as Chinese or Thai, was split by character."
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
    *[(rf"([{_SCRIPTS}，、。]) ([{_SCRIPTS}，、。])", r"\1\2")] * 2,  # Matches cannot overlap.
    (r"^ +| +$", ""),
)


def tokenize(text: str, known: Container[str] = ()) -> list[str]:
    """Splits a caption into lower-case tokens, without its final full stop.

    A script without spaces is split by character, but for words that stand alone and are `known`.

    >>> tokenize("The man's T-shirt isn't red.")
    ['the', 'man', "'s", 't-shirt', 'is', "n't", 'red']
    """
    words = text.split() if text.isascii() else _by_character(text, known)
    tokens = [token for word in words for token in split_word(word)]
    while tokens and tokens[-1] in FULL_STOPS:
        tokens.pop()
    return tokens


def _by_character(text: str, known: Container[str]) -> list[str]:
    spaced = (word if word in known else UNSPACED.sub(r" \g<0> ", word) for word in text.split())
    return " ".join(spaced).split()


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
