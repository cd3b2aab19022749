"""Describes each word by the words that stand just before it and just after it.

GloVe's window is wide and has no direction, so its vectors say little about where in a sentence a
word can stand. These say nothing else. With N the count of a word beside a context word, and E the
count that chance would give, they are the principal components of log((N + ½) / (E + ½)).
"""

import itertools
from collections.abc import Sequence

import numpy as np
import scipy.sparse

_MOST_CONTEXTS = 1000  # Only the commonest words serve as contexts, which bounds time and memory.
_SMOOTHING = 0.5
_WORD_POWER, _CONTEXT_POWER = 0.25, 0.125  # Common words count for more, by these powers.


def context_vectors(
    sentences: Sequence[Sequence[int]], vocabulary_size: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Gives two tables [vocabulary_size, width]: from what precedes a word, and what follows it."""
    pairs = itertools.chain.from_iterable(map(itertools.pairwise, sentences))
    first, second = np.fromiter(pairs, np.dtype((np.int32, 2))).T
    counts = scipy.sparse.csr_array(
        (np.ones(len(first), np.float32), (first, second)), shape=(vocabulary_size,) * 2
    )
    return _components(counts.T, width), _components(counts, width)


def _components(counts: scipy.sparse.sparray, width: int) -> np.ndarray:
    """From counts [words, contexts]. Columns past the rank of the data stay zero."""
    words, contexts = counts.sum(axis=1)[:, None] + 1, counts.sum(axis=0) + 1
    shares = words / words.sum()
    commonest = np.argsort(-contexts, kind="stable")[:_MOST_CONTEXTS]
    seen, contexts = counts[:, commonest].toarray(), contexts[commonest]
    ratios = np.log((seen + _SMOOTHING) / (shares * contexts + _SMOOTHING))
    ratios *= contexts**_CONTEXT_POWER

    weighted = (ratios * shares**_WORD_POWER).astype(np.float64)
    squares, axes = np.linalg.eigh(weighted.T @ weighted)
    kept = np.flatnonzero(squares > 1e-9 * squares[-1])[::-1][:width]
    # Each component keeps the square root of its singular value, so the first few do not dominate.
    vectors = ratios @ axes[:, kept] / squares[kept] ** 0.25
    return np.pad(vectors, [(0, 0), (0, width - len(kept))])
