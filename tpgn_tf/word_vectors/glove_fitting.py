"""Fits GloVe vectors to the training captions.

Pennington, Socher and Manning, "GloVe: Global Vectors for Word Representation", EMNLP 2014. With
X_ij the count of word j near word i, it minimises over the pairs that occur

    J = Σ f(X_ij) (w_i · c_j + b_i + b'_j − log X_ij)²,    f(x) = min(1, x / 100)^¾.

The window, the weighting and the result w + c are the paper's. Its optimiser, AdaGrad on one pair
at a time, gives way to Adam on all pairs at once, which runs as a few matrix products.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import scipy.sparse

_WINDOW = 10
_X_MAX, _ALPHA = 100, 0.75
# A step's time grows with the number of pairs, so a large corpus gets fewer steps.
_FEWEST_STEPS, _MOST_STEPS, _PAIR_VISITS = 25, 40, 150_000_000
_BLOCK_ROWS = 256
# Above this share of filled cells, one dense product is faster than a product for each pair.
_DENSE_SHARE = 0.01


def fit_glove(
    sentences: Sequence[Sequence[int]], vocabulary_size: int, width: int, seed: int
) -> np.ndarray:
    """Gives float32 vectors [vocabulary_size, width] for sentences of word ids.

    A word that never stands near another gets a random vector of the others' scale.
    """
    random = np.random.default_rng(seed)
    counts = cooccurrences(sentences, vocabulary_size)
    words, contexts = factorise(counts, width, random)
    vectors = words[:, :width] + contexts[:, :width]
    unseen = np.diff(counts.indptr) == 0
    scale = vectors[~unseen].std() if not unseen.all() else 1.0
    vectors[unseen] = scale * random.standard_normal((unseen.sum(), width))
    return vectors


def cooccurrences(sentences: Sequence[Sequence[int]], size: int) -> scipy.sparse.csr_array:
    """X [size, size]: two words of one sentence that stand d apart add 1/d, in both orders."""
    lengths = np.fromiter(map(len, sentences), np.int64, len(sentences))
    ids = np.fromiter(itertools.chain.from_iterable(sentences), np.int32, lengths.sum())
    words_after = np.repeat(lengths.cumsum(), lengths) - np.arange(len(ids)) - 1
    counts = scipy.sparse.csr_array((size, size), dtype=np.float32)
    for distance in range(1, _WINDOW + 1):
        left = np.flatnonzero(words_after >= distance)
        pairs, repeats = np.unique(
            ids[left].astype(np.int64) * size + ids[left + distance], return_counts=True
        )
        shares = (repeats / distance).astype(np.float32)
        counts += scipy.sparse.csr_array((shares, np.divmod(pairs, size)), shape=(size, size))
    return (counts + counts.T).tocsr()


def factorise(
    counts: scipy.sparse.csr_array, width: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Minimises J. Gives rows [w_i, b_i, 1] and [c_j, 1, b'_j], whose products estimate log X."""
    weights = np.minimum(1, counts.data / _X_MAX) ** _ALPHA
    targets = np.log(counts.data)
    tables = random.standard_normal((2, counts.shape[0], width + 2), np.float32)
    tables *= 0.3 / width**0.5
    words, contexts = tables
    words[:, -2:], contexts[:, -2:] = (0, 1), (1, 0)
    # Adam moves every entry at about its rate, so wider vectors need smaller steps.
    rates = np.full((2, 1, width + 2), 1 / width**0.5, np.float32)
    rates[0, 0, -2:], rates[1, 0, -2:] = (0.3, 0), (0, 0.3)

    errors = counts.copy()
    mean, square = np.zeros_like(tables), np.zeros_like(tables)
    steps = min(_MOST_STEPS, max(_FEWEST_STEPS, _PAIR_VISITS // max(counts.nnz, 1)))
    for step in range(1, steps + 1):
        errors.data = weights * (_products(counts, words, contexts) - targets)
        gradient = np.stack([errors @ contexts, errors.T @ words])
        mean += 0.3 * (gradient - mean)
        square += 0.1 * (gradient**2 - square)
        pace = (1 - (step - 1) / steps) * (1 - 0.9**step) ** 0.5 / (1 - 0.7**step)
        tables -= pace * rates * mean / (np.sqrt(square) + 1e-8)
    return words, contexts


def _products(pairs: scipy.sparse.csr_array, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left[i] · right[j] for each stored pair (i, j), in the order of `pairs.data`."""
    products = np.empty_like(pairs.data)
    for start in range(0, len(left), _BLOCK_ROWS):
        block, bounds = left[start : start + _BLOCK_ROWS], pairs.indptr[start:][: _BLOCK_ROWS + 1]
        span = slice(bounds[0], bounds[-1])
        rows, columns = np.repeat(np.arange(len(block)), np.diff(bounds)), pairs.indices[span]
        if len(rows) > _DENSE_SHARE * len(block) * len(right):
            products[span] = (block @ right.T).take(rows * len(right) + columns)
        else:
            products[span] = np.einsum("pw,pw->p", block[rows], right[columns])
    return products
