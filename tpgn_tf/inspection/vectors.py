"""The vectors from which a model predicts each word of given sentences.

A generated caption is read again after the search has finished. The model is deterministic, so
these are the vectors that produced its words, however the beams were reordered on the way.
"""

import operator
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tpgn_tf.inspection.words import Words
from tpgn_tf.models import weights
from tpgn_tf.models.examples import Ragged
from tpgn_tf.models.tpgn.model import TPGN
from tpgn_tf.models.word_captioner import WordCaptioner

_BATCH_SIZE = 256


def unbound(model: TPGN, features: np.ndarray, words: Words) -> tuple[np.ndarray, np.ndarray]:
    """u and f, each [words, d²]. `features` has a row for each photo that `words` refers to."""
    both = operator.itemgetter("u", "output")
    unbinding, filler = _read(model, lambda *x: both(model.read_words(*x)), features, words)
    return unbinding, filler


def hidden(model: WordCaptioner, features: np.ndarray, words: Words) -> np.ndarray:
    """What any word-by-word model's output layer reads, [words, width]."""
    return _read(model, lambda *batch: [model.outputs(*batch)], features, words)[0]


def untrained_twin(model: TPGN, seed: int) -> TPGN:
    """A TPGN with the same GloVe tables and feature scale, and every trained weight drawn anew."""
    keras.utils.set_random_seed(seed)
    twin, trained = model.create(model.spec), weights.named(model)
    for name, weight in weights.named(twin).items():
        if not weight.trainable:
            weight.assign(trained[name])
    return twin


def _read(
    model: WordCaptioner, function: Callable[..., Any], features: np.ndarray, words: Words
) -> list[np.ndarray]:
    signature = [tf.TensorSpec([None, features.shape[1]]), tf.TensorSpec([None, None], tf.int32)]
    compiled = tf.function(function, input_signature=signature, autograph=False)
    ids = Ragged.of(map(model.spec.vocabulary.encode, words.sentences))
    batches = np.array_split(np.arange(len(words.sentences)), len(ids.lengths) // _BATCH_SIZE + 1)
    results = [
        compiled(features[words.sentence_photos[rows]], ids.padded(rows)) for rows in batches
    ]
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]
