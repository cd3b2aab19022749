"""CIDEr-D on tokens, with no Java: for choosing checkpoints, and as a reward.

Vedantam, Zitnick and Parikh, "CIDEr: Consensus-based Image Description Evaluation". It gives the
same figures as pycocoevalcap's `Cider`, but counts document frequencies once, not at every call.
"""

import collections
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

ORDERS = 4
_SIGMA = 6.0  # Of the Gaussian penalty on a difference in length.
_COUNTED_PHOTOS = 125_000  # More than COCO has. Counting further would only cost memory.
_CACHED_PHOTOS = 10_000  # About 200 MB. Caching all of COCO would take ten times that.


class Vector(NamedTuple):
    """A caption's TF-IDF weights, and their norm for each order of n-gram."""

    weights: dict[tuple[str, ...], float]
    norms: list[float]
    length: int


def scored_tokens(tokens: Sequence[str]) -> list[str]:
    """Drops punctuation, as the metrics' own tokenizer does. This needs no Java."""
    return [token for token in tokens if any(map(str.isalnum, token))]


class CiderD:
    """Scores captions against a fixed corpus.

    Args:
      references: Photo, then reference, then token. Document frequencies come from these.
      split: Gives a reference's tokens, if it is kept in a smaller form.

    Attributes:
      idf: Of the n-grams that several photos have.
    """

    def __init__(
        self, references: Sequence[Sequence[Any]], split: Callable[[Any], Sequence[str]] = list
    ) -> None:
        self._references, self._split = references, split
        frequency: collections.Counter[tuple[str, ...]] = collections.Counter()
        for photo in (counted := references[:_COUNTED_PHOTOS]):
            frequency.update({gram for each in photo for gram in _ngrams(split(each))})
        self._max_idf = math.log(max(1, len(counted)))
        self.idf = {gram: self._max_idf - math.log(n) for gram, n in frequency.items() if n > 1}
        self._reference_vectors = functools.lru_cache(_CACHED_PHOTOS)(self.references)

    @classmethod
    def of_tokenized(cls, references: Sequence[Sequence[str]]) -> "CiderD":
        """For references as a data set stores them, with their tokens joined by spaces."""
        return cls(references, lambda tokens: scored_tokens(tokens.split(" ")))

    def __len__(self) -> int:
        return len(self._references)

    def score(self, photo: int, tokens: Sequence[str]) -> float:
        """The CIDEr-D of one caption, from 0 to 10. A corpus's score is the mean of these."""
        candidate = self.vector(tokens)
        references = self._reference_vectors(photo)
        total = sum(_similarity(candidate, reference) for reference in references)
        return 10 * total / max(1, len(references))

    def scores(self, captions: Iterable[Sequence[str]]) -> list[float]:
        """Of one tokenized caption for each photo, in order. Punctuation is dropped."""
        return [self.score(photo, scored_tokens(tokens)) for photo, tokens in enumerate(captions)]

    def references(self, photo: int) -> list[Vector]:
        return [self.vector(self._split(each)) for each in self._references[photo]]

    def vector(self, tokens: Sequence[str]) -> Vector:
        weights, squares = {}, [0.0] * ORDERS
        for gram, count in collections.Counter(_ngrams(tokens)).items():
            weights[gram] = weight = count * self.idf.get(gram, self._max_idf)
            squares[len(gram) - 1] += weight * weight
        # The reference code measures length in bigrams.
        return Vector(weights, [math.sqrt(square) for square in squares], max(0, len(tokens) - 1))


def _ngrams(tokens: Sequence[str]) -> Iterator[tuple[str, ...]]:
    for order in range(1, ORDERS + 1):
        yield from zip(*(tokens[start:] for start in range(order)), strict=False)


def _similarity(candidate: Vector, reference: Vector) -> float:
    """The clipped cosine, averaged over n-gram orders, times the length penalty."""
    total = 0.0
    for gram, weight in candidate.weights.items():
        if theirs := reference.weights.get(gram):
            order = len(gram) - 1
            total += min(weight, theirs) * theirs / candidate.norms[order] / reference.norms[order]
    return length_penalty(candidate.length - reference.length) * total / ORDERS


def length_penalty(excess: Any) -> Any:
    """For a caption that is longer than its reference by `excess`, a number or an array."""
    return math.e ** (-(excess**2) / (2 * _SIGMA**2))
