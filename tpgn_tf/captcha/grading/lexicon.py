"""Turns English text into stems, forgiving letter case, accents, word forms and small typos."""

import collections
import re
import threading
import unicodedata
from collections.abc import Iterable

import Stemmer
from rapidfuzz import process
from rapidfuzz.distance import OSA

_WORD = re.compile(r"[^\W_]+")
_POSSESSIVES_AND_ACCENTS = re.compile(r"['’]s\b|[\u0300-\u036f]")

# A word of 4 letters may have one edit, and a word of 8 two. Shorter ones are too alike to fix.
_LETTERS_AN_EDIT, _MOST_EDITS = 4, 2
_MOST_TYPOS = 6  # Each costs a search, so this bounds the time that gibberish can take.

# Forms that no suffix rule can join.
_IRREGULAR = {
    **{"men": "man", "women": "woman", "children": "child", "people": "person", "feet": "foot"},
    **{"teeth": "tooth", "geese": "goose", "mice": "mouse", "leaves": "leaf", "ran": "run"},
    **{"sat": "sit", "stood": "stand", "held": "hold", "rode": "ride", "swam": "swim"},
    **{"caught": "catch", "threw": "throw", "thrown": "throw", "wore": "wear", "grey": "gray"},
}


def words(text: str) -> list[str]:
    """Splits text into lower-case words.

    >>> words("The man's T-shirt, at a CAFÉ")
    ['the', 'man', 't', 'shirt', 'at', 'a', 'cafe']
    """
    plain = _POSSESSIVES_AND_ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return _WORD.findall(plain)


class Lexicon:
    """Numbers the stems of some texts. Threads may share it.

    Attributes:
      spellings: The commonest word of each stem, commonest first.
    """

    def __init__(self, texts: Iterable[str]) -> None:
        self._stemmer, self._stemming = Stemmer.Stemmer("english", 0), threading.Lock()
        self.spellings: list[str] = []
        self._by_stem: dict[str, int] = {}
        self._by_word: dict[str, int] = {}
        self._by_length: dict[int, list[str]] = collections.defaultdict(list)
        for word, _ in collections.Counter(w for text in texts for w in words(text)).most_common():
            number = self._by_stem.setdefault(self._stem(word), len(self._by_stem))
            if number == len(self.spellings):
                self.spellings.append(word)
            self._by_word[word] = number
            for length in range(len(word) - _MOST_EDITS, len(word) + _MOST_EDITS + 1):
                if abs(length - len(word)) <= _edits(length):
                    self._by_length[length].append(word)

    def __len__(self) -> int:
        return len(self.spellings)

    def stems(self, text: str) -> list[int]:
        """The numbers of the known stems in `text`, each once."""
        known = {word: self._by_word.get(word) for word in words(text)}
        for word in [word for word, number in known.items() if number is None]:
            known[word] = self._by_stem.get(self._stem(word))
        typos = [word for word, number in known.items() if number is None and _edits(len(word))]
        found = {*known.values(), *map(self._correct, typos[:_MOST_TYPOS])}
        return sorted(number for number in found if number is not None)

    def _correct(self, word: str) -> int | None:
        near = self._by_length.get(len(word), ())  # Of equally near words, the commonest wins.
        match = process.extractOne(word, near, scorer=OSA.distance, score_cutoff=_edits(len(word)))
        return self._by_word[match[0]] if match else None

    def _stem(self, word: str) -> str:
        with self._stemming:  # The stemmer works in a buffer of its own.
            return self._stemmer.stemWord(_IRREGULAR.get(word, word))


def _edits(length: int) -> int:
    return min(_MOST_EDITS, length // _LETTERS_AN_EDIT)
