"""k-means and principal components of word vectors."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning


def principal_components(
    vectors: np.ndarray, count: int, fit_on: np.ndarray | None = None
) -> np.ndarray:
    """Projects on the `count` directions of most variance, among the rows `fit_on` or all."""
    sample = vectors if fit_on is None else vectors[fit_on]
    with np.errstate(invalid="ignore", divide="ignore"):  # The vectors may all be alike.
        pca = PCA(min(count, *sample.shape), svd_solver="covariance_eigh")
        return pca.fit(sample.astype(np.float64)).transform(vectors).astype(np.float32)


def k_means(
    vectors: np.ndarray, k: int, seed: int, fit_on: np.ndarray | None = None, restarts: int = 5
) -> np.ndarray:
    """Each row's cluster, numbered from the largest: the best of some k-means++ runs."""
    sample = vectors if fit_on is None else vectors[fit_on]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Under k differ.
        means = KMeans(min(k, len(sample)), n_init=restarts, random_state=seed).fit(sample)
    labels = means.predict(vectors)
    return np.argsort(np.argsort(-np.bincount(labels, minlength=k), kind="stable"))[labels]


def cross_table(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """How often each pair of labels occurs together."""
    return np.bincount(rows * shape[1] + columns, minlength=shape[0] * shape[1]).reshape(shape)
