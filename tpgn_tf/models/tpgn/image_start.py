"""Starts Eq. 10 where pretraining left off: a photo's Ŝ_0 predicts the z of its captions."""

import numpy as np
import tensorflow as tf

from tpgn_tf.data import order
from tpgn_tf.layers import FeatureProjection
from tpgn_tf.models.examples import Examples
from tpgn_tf.models.tpgn.autoencoder import WORDS, SentenceAutoencoder
from tpgn_tf.text.vocabulary import UNKNOWN

_MOST_CAPTIONS = 50_000
_RIDGE = 2.0  # Beside the mean variance of a standardised feature, which is 1.
_STRETCH = 2.0  # The predictions vary about half as much as z does.


def regress(image: FeatureProjection, autoencoder: SentenceAutoencoder, examples: Examples) -> None:
    """Sets Cs and its bias by ridge regression from each photo's features to its mean z."""
    chosen = np.flatnonzero(examples.rows >= 0)[:_MOST_CAPTIONS]
    rows, photo = np.unique(examples.rows[chosen], return_inverse=True)
    encode = tf.function(autoencoder.encode, input_signature=[WORDS], autograph=False)
    z = np.zeros((len(rows), image.units), np.float32)
    for batch in order.by_length(examples.words.lengths, 256, chosen):
        sentences = examples.words.padded(batch)
        sentences[sentences >= len(autoencoder.spec.vocabulary)] = UNKNOWN
        np.add.at(z, photo[np.searchsorted(chosen, batch)], encode(sentences).numpy())
    z /= np.bincount(photo)[:, None]

    v = np.asarray(image.standardize(np.asarray(examples.features[rows])))
    penalty = _RIDGE * len(v) * np.eye(v.shape[1], dtype=np.float32)
    image.kernel.assign(_STRETCH * np.linalg.solve(v.T @ v + penalty, v.T @ (z - z.mean(axis=0))))
    image.bias.assign(z.mean(axis=0))
