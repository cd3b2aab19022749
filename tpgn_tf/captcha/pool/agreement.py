"""Which of the descriptions that visitors gave of a new photo can serve as its references."""

import itertools
from collections.abc import Container, Sequence

import numpy as np

from tpgn_tf.captcha.grading import lexicon
from tpgn_tf.captcha.grading.rank_grader import RankGrader

REFERENCES_NEEDED, MOST_DESCRIPTIONS = 4, 12
_TOP_SHARE = 0.1  # One description is less to go by than a photo's references are.
_MAJORITY = 0.6
_COPIED = 0.8  # The share of their words that two descriptions have in common.
_MOST_RIVALS = 300


def signature(text: str) -> frozenset[str]:
    """The same for a sentence in any case, punctuation and order."""
    return frozenset(lexicon.words(text))


def agreed(
    texts: Sequence[str], rivals: Sequence[Sequence[str]], stock: Container[frozenset[str]]
) -> list[str]:
    """Those that fit most of the others better than they fit nine in ten of the pool's photos.

    People who look do not write the same sentence, so copies of each other do not count. Nor does
    a `stock` sentence, which was also given for another photo.

    Args:
      texts: One from each client.
      rivals: The references of the pool's photos.
    """
    words = list(map(signature, texts))
    pairs = itertools.permutations(words, 2)
    copies = {a for a, b in pairs if len(a & b) >= _COPIED * len(a | b)}
    own = [t for t, w in zip(texts, words, strict=True) if w not in copies and w not in stock]
    if len(own) < REFERENCES_NEEDED:
        return []
    others = [each[:1] for each in rivals[:: len(rivals) // _MOST_RIVALS + 1]]
    scores = RankGrader([*([text] for text in own), *others], [], 0).scores(own)
    thresholds = np.quantile(scores[:, len(own) :], 1 - _TOP_SHARE, axis=1, method="higher")
    fits = (scores[:, : len(own)] > thresholds[:, None]) & ~np.eye(len(own), dtype=bool)
    kept = list(itertools.compress(own, fits.sum(axis=1) >= _MAJORITY * (len(own) - 1)))
    return kept if len(kept) >= REFERENCES_NEEDED else []
