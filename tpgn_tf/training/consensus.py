"""A reward with little noise: CIDEr-D against the captions of a photo's nearest neighbours.

It is the consensus of Devlin et al., "Exploring Nearest Neighbor Approaches for Image Captioning".
A photo's own five captions reward whatever those five people happened to write. Those of many
similar photos reward what people are likely to write, but they blur what is particular to this one.
So self-critical training takes the mean of the two.
"""

import array
from collections.abc import Iterator, Sequence

import numpy as np
import scipy.sparse

from tpgn_tf.data.features.synthetic import SyntheticFeatures
from tpgn_tf.evaluation.cider import ORDERS, CiderD, Vector, length_penalty

_SHRINKAGE = 0.3  # Of the mean variance. It is added to every direction's.

_Column = tuple[tuple[str, ...], int]


class Neighbours:
    """Finds the groups of captions under which some features are likeliest.

    The likelihood is the Gaussian of `SyntheticFeatures`, so a group needs no photo.
    """

    def __init__(self, synthetic: SyntheticFeatures, groups: Sequence[Sequence[str]]) -> None:
        covariance = synthetic.spread.T @ synthetic.spread
        variances, axes = np.linalg.eigh(covariance)
        floor = _SHRINKAGE * variances.mean() + np.finfo(np.float32).eps
        self._whiten = axes / np.sqrt(variances + floor)
        means = synthetic.predict(groups)
        self._centre = means.mean(axis=0)
        self._means = (means - self._centre) @ self._whiten
        self._half_squares = np.square(self._means).sum(axis=1) / 2

    def __call__(self, features: np.ndarray, n: int) -> np.ndarray:
        """[photos, n]. The places of the nearest groups, in no order."""
        distances = self._half_squares - (features - self._centre) @ self._whiten @ self._means.T
        return np.argpartition(distances, min(n, len(self._means)) - 1)[:, :n]


class Consensus:
    """Scores captions against hundreds of references at once, as a sparse product.

    CIDEr-D clips a caption's count of an n-gram to the reference's. That is linear in a column for
    each occurrence: the first "a", the second "a", and so on. An n-gram that only one photo has
    is no consensus, and gets no column.
    """

    def __init__(self, cider: CiderD) -> None:
        self._cider, self._columns = cider, dict[_Column, int]()
        values, columns, ends = array.array("f"), array.array("i"), [0]
        lengths, firsts = [], [0]
        for photo in range(len(cider)):
            for reference in cider.references(photo):
                for column, _, weight in self._occurrences(reference):
                    columns.append(self._columns.setdefault(column, len(self._columns)))
                    values.append(weight)
                ends.append(len(values))
                lengths.append(reference.length)
            firsts.append(len(lengths))
        self._references = scipy.sparse.csr_array((np.asarray(values), np.asarray(columns), ends))
        self._lengths, self._firsts = np.array(lengths), np.array(firsts)

    def scores(self, photos: Sequence[int], captions: Sequence[Sequence[str]]) -> np.ndarray:
        """[captions]. The CIDEr-D of each, as if one photo had the references of all of these."""
        rows = np.concatenate([np.arange(*self._firsts[photo : photo + 2]) for photo in photos])
        vectors = list(map(self._cider.vector, captions))
        used: dict[int, np.ndarray] = {}
        for place, vector in enumerate(vectors):
            for column, idf, _ in self._occurrences(vector):
                if column in self._columns:
                    used.setdefault(self._columns[column], np.zeros(len(vectors)))[place] = idf
        weights = np.reshape(list(used.values()), (-1, len(vectors)))
        cosines = self._references[rows][:, list(used)] @ weights
        excess = np.array([vector.length for vector in vectors]) - self._lengths[rows, None]
        return 10 / ORDERS * np.mean(cosines * length_penalty(excess), axis=0)

    def _occurrences(self, vector: Vector) -> Iterator[tuple[_Column, float, float]]:
        """Each one's column, its n-gram's IDF and its n-gram's weight, both over the norm."""
        for gram, weight in vector.weights.items():
            if idf := self._cider.idf.get(gram):
                norm = vector.norms[len(gram) - 1]
                for occurrence in range(round(weight / idf)):
                    yield (gram, occurrence), idf / norm, weight / norm
