"""k-means and principal components of word vectors."""

import warnings

import numpy as np
from scipy.cluster import vq

_RESTARTS = 5
_ITERATIONS = 30
_SEEDING_POINTS = 2000


def principal_components(
    vectors: np.ndarray, count: int, fit_on: np.ndarray | None = None
) -> np.ndarray:
    """Projects on the `count` directions of most variance, among the rows `fit_on` or all."""
    sample = vectors if fit_on is None else vectors[fit_on]
    mean = sample.mean(axis=0)
    centred = sample - mean
    _, directions = np.linalg.eigh((centred.T @ centred).astype(np.float64))
    return (vectors - mean) @ directions[:, : -count - 1 : -1].astype(np.float32)


def k_means(vectors: np.ndarray, k: int, seed: int, fit_on: np.ndarray | None = None) -> np.ndarray:
    """Each row's cluster, numbered from the largest: the best of five k-means++ runs."""
    sample, random = vectors if fit_on is None else vectors[fit_on], np.random.default_rng(seed)

    def run() -> np.ndarray:
        few = np.unique(random.permutation(sample)[:_SEEDING_POINTS], axis=0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # An empty cluster is only a poor run.
            first, _ = vq.kmeans2(few, min(k, len(few)), 1, minit="++", seed=random)
            return vq.kmeans2(sample, first, _ITERATIONS, minit="matrix", check_finite=False)[0]

    centres = min((run() for _ in range(_RESTARTS)), key=lambda c: (vq.vq(sample, c)[1] ** 2).sum())
    labels = vq.vq(vectors, centres)[0]
    return np.argsort(np.argsort(-np.bincount(labels, minlength=k), kind="stable"))[labels]


def cross_table(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """How often each pair of labels occurs together."""
    return np.bincount(rows * shape[1] + columns, minlength=shape[0] * shape[1]).reshape(shape)
