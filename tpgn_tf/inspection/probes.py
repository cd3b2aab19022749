"""Does u encode grammar? How well it predicts part of speech, beside what simpler things predict.

Everything is fitted on the words of half the photos, and scored on those of the other half.
"""

from collections.abc import Mapping

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tpgn_tf.inspection import clusters
from tpgn_tf.inspection.findings import Estimate, Table, resampled
from tpgn_tf.inspection.vectors import Words
from tpgn_tf.text.tagger import TAGS

REDUCED_WIDTH = 25
CLUSTERINGS = 20
_L2 = 1e-4


def study(words: Words, sources: Mapping[str, np.ndarray], seed: int) -> Table:
    """Scores each source of vectors, [words, width], and three predictors that need no model.

    Returns:
      By predictor: "linear", a logistic regression on the first 25 principal components, and "k=2"
      and "k=10", the commonest part of speech of the word's cluster. Those two are means over 20
      runs of k-means, and their intervals span the runs as well as the photos.
    """
    random = np.random.default_rng(seed)
    fit = (random.permutation(words.photo.max() + 1) % 2 == 0)[words.photo]

    def accuracy(*guesses: np.ndarray) -> Estimate:
        _, photo = np.unique(words.photo[~fit], return_inverse=True)
        hits = [np.bincount(photo, (guess == words.tag)[~fit]) for guess in guesses]
        return resampled(np.array(hits), np.bincount(photo), seed)

    results, starts = {}, random.integers(2**31, size=CLUSTERINGS)
    for name, vectors in sources.items():
        reduced = clusters.principal_components(vectors, REDUCED_WIDTH, fit)
        results[name] = {"linear": accuracy(linear_probe(reduced, words.tag, fit))}
        for k in (2, 10):
            runs = [clusters.k_means(reduced, k, int(start), fit, restarts=1) for start in starts]
            results[name][f"k={k}"] = accuracy(*(commonest(run, words.tag, fit) for run in runs))
    # On a one-hot input, the best linear probe is a table of the commonest answers.
    for name, keys in [
        ("Previous word alone", words.previous_word),
        ("Position alone", words.position),
        ("Always the commonest", np.zeros(len(words))),
    ]:
        results[name] = {"linear": accuracy(commonest(keys, words.tag, fit))}
    return results


def commonest(keys: np.ndarray, tags: np.ndarray, fit: np.ndarray) -> np.ndarray:
    """Guesses the tag that each key had most often in the rows `fit`, or else the commonest."""
    values, key = np.unique(keys, return_inverse=True)
    table = clusters.cross_table(key[fit], tags[fit], (len(values), len(TAGS)))
    return (table + table.sum(axis=0) / (table.sum() + 1)).argmax(axis=1)[key]


def linear_probe(vectors: np.ndarray, tags: np.ndarray, fit: np.ndarray) -> np.ndarray:
    """Guesses by a multinomial logistic regression on standardised inputs, fitted on `fit`."""
    if len(set(tags[fit])) == 1:
        return np.full(len(tags), tags[fit][0])
    regression = LogisticRegression(C=1 / (_L2 * fit.sum()), max_iter=2000)
    return make_pipeline(StandardScaler(), regression).fit(vectors[fit], tags[fit]).predict(vectors)
