"""The words that a model knows, and their ids."""

import collections
from collections.abc import Iterable, Sequence

PAD, START, END, UNKNOWN = range(4)
SPECIAL_TOKENS = ("<pad>", "<s>", "</s>", "<unk>")


class Vocabulary:
    """Numbers the special tokens and then `words`, in order and once each."""

    def __init__(self, words: Iterable[str]) -> None:
        self.tokens = tuple(dict.fromkeys([*SPECIAL_TOKENS, *words]))
        self._ids = {token: index for index, token in enumerate(self.tokens)}

    @classmethod
    def from_sentences(cls, sentences: Iterable[Sequence[str]], min_count: int) -> "Vocabulary":
        """Keeps the words that occur at least `min_count` times, commonest first."""
        counts = collections.Counter(word for sentence in sentences for word in sentence)
        kept = [word for word, count in counts.items() if count >= min_count]
        return cls(sorted(kept, key=lambda word: (-counts[word], word)))

    @property
    def words(self) -> tuple[str, ...]:
        """The tokens that are not special."""
        return self.tokens[len(SPECIAL_TOKENS) :]

    def __len__(self) -> int:
        return len(self.tokens)

    def __contains__(self, word: object) -> bool:
        return word in self._ids

    def encode(self, words: Iterable[str]) -> list[int]:
        """Gives each word's id, or UNKNOWN."""
        return [self._ids.get(word, UNKNOWN) for word in words]
