"""The words of some captions, and the vectors from which a model predicts each.

A generated caption is read again after the search has finished. The model is deterministic, so
these are the vectors that produced its words, however the beams were reordered on the way.
"""

import dataclasses
import operator
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tpgn_tf.models import weights
from tpgn_tf.models.examples import Ragged
from tpgn_tf.models.tpgn.model import TPGN
from tpgn_tf.models.word_captioner import WordCaptioner
from tpgn_tf.text import tagger
from tpgn_tf.text.tokenizer import detokenize

_BATCH_SIZE = 256


@dataclasses.dataclass(frozen=True)
class Words:
    """Every word of some sentences, in reading order. The arrays are [words].

    Attributes:
      sentence_photos: For each sentence, the index of its photo.
      sentence: The index of the word's sentence.
      position: From 1.
      tag: An index into `tagger.TAGS`.
    """

    sentences: Sequence[Sequence[str]]
    sentence_photos: np.ndarray
    word: np.ndarray
    sentence: np.ndarray
    position: np.ndarray
    tag: np.ndarray

    @classmethod
    def of(cls, sentences: Sequence[Sequence[str]], photos: Sequence[int]) -> "Words":
        lengths = [len(sentence) for sentence in sentences]
        return cls(
            sentences,
            np.array(photos),
            np.array([word for sentence in sentences for word in sentence], object),
            np.repeat(np.arange(len(sentences)), lengths),
            np.concatenate([np.arange(1, length + 1) for length in lengths]),
            np.array([tagger.TAGS.index(tag) for words in sentences for tag in tagger.tag(words)]),
        )

    def __len__(self) -> int:
        return len(self.word)

    @property
    def photo(self) -> np.ndarray:
        """The index of each word's photo."""
        return self.sentence_photos[self.sentence]

    @property
    def previous_word(self) -> np.ndarray:
        return np.where(self.position == 1, "", np.roll(self.word, 1))

    @property
    def caption(self) -> np.ndarray:
        """The text that each word stands in."""
        return np.array(list(map(detokenize, self.sentences)), object)[self.sentence]


def unbound(model: TPGN, features: np.ndarray, words: Words) -> tuple[np.ndarray, np.ndarray]:
    """u and f, each [words, d²]. `features` has a row for each photo that `words` refers to."""
    both = operator.itemgetter("u", "output")
    unbinding, filler = _read(model, lambda *x: both(model.read_words(*x)), features, words)
    return unbinding, filler


def hidden(model: WordCaptioner, features: np.ndarray, words: Words) -> np.ndarray:
    """What any word-by-word model's output layer reads, [words, width]."""
    return _read(model, lambda *batch: [model.outputs(*batch)], features, words)[0]


def untrained_copy(model: TPGN, seed: int) -> TPGN:
    """A TPGN with the same GloVe tables and feature scale, and every trained weight drawn anew."""
    keras.utils.set_random_seed(seed)
    untrained, trained = model.create(model.spec), weights.named(model)
    for name, weight in weights.named(untrained).items():
        if not weight.trainable:
            weight.assign(trained[name])
    return untrained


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
