"""Synthetic features for captions that have no photo: what photos with such captions look like.

A ridge regression maps the TF-IDF of a training photo's stemmed captions to its features. Captions
without a photo get its prediction, plus Gaussian noise with the covariance of the leave-one-out
residuals. The noise is new at each step, so there is nothing in it for a model to learn by heart.
"""

from collections.abc import Sequence

import numpy as np
import scipy.linalg
import Stemmer

from tpgn_tf.data.dataset import Dataset

_MOST_PHOTOS, _MOST_STEMS = 20_000, 5_000  # They bound the time and the memory of the fit.
_PENALTY = 2.0


class SyntheticFeatures:
    """Draws features for the groups of a data set's `text`.

    Attributes:
      spread: The noise's covariance is `spread.T @ spread`.
    """

    def __init__(self, dataset: Dataset) -> None:
        self._text = dataset.text
        self._fit(dataset)

    def __call__(self, groups: np.ndarray, seed: Sequence[int]) -> np.ndarray:
        """[groups, width]. What is drawn depends on the seed and the group alone."""
        random = [np.random.default_rng([*seed, group]) for group in groups]
        noise = np.array([r.standard_normal(len(self.spread), np.float32) for r in random])
        return self.predict([self._text[group] for group in groups]) + noise @ self.spread

    def predict(self, captions: Sequence[Sequence[str]]) -> np.ndarray:
        """The features to expect for each photo's tokenized captions."""
        return self._tfidf.transform(captions) @ self._kernel + self._offset

    def _fit(self, dataset: Dataset) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        photos, stemmer = dataset.split("train"), Stemmer.Stemmer("english")
        photos = photos[:: len(photos) // _MOST_PHOTOS + 1]
        self._tfidf = TfidfVectorizer(
            analyzer=lambda captions: stemmer.stemWords(" ".join(captions).split(" ")),
            max_features=_MOST_STEMS,
            dtype=np.float32,
        )
        # A lone sentence says less than five captions do.
        most = max(map(len, dataset.text), default=None)
        words = self._tfidf.fit_transform([photo.tokens[:most] for photo in photos])
        features, usual = dataset.features_of(photos), np.asarray(words.mean(axis=0))[0]
        mean = features.mean(axis=0)

        gram = (words.T @ words).toarray() - len(photos) * np.outer(usual, usual)
        gram[np.diag_indices_from(gram)] += _PENALTY
        inverse = scipy.linalg.inv(gram, overwrite_a=True)
        self._kernel = inverse @ (words.T @ (features - mean))
        self._offset = mean - usual @ self._kernel
        leverage = words.multiply(words @ inverse).sum(axis=1).A1 - 2 * words @ (inverse @ usual)
        leverage += usual @ inverse @ usual + 1 / (len(photos) + 1)
        residuals = (features - words @ self._kernel - self._offset) / (1 - leverage[:, None])
        triangle = np.asarray(np.linalg.qr(residuals, mode="r"), np.float32)
        self.spread = triangle / len(photos) ** 0.5
