"""Teacher-forced scores: perplexity, and the autoencoder's word accuracy."""

import collections
import math
from typing import Any

import numpy as np
import tensorflow as tf

from tpgn_tf.data.vocabulary import END, UNKNOWN
from tpgn_tf.models.autoencoder import SentenceAutoencoder
from tpgn_tf.models.captioner import SentenceModel
from tpgn_tf.models.examples import Examples
from tpgn_tf.models.word_captioner import real_words
from tpgn_tf.training import order
from tpgn_tf.training.step import batch_signature

_BATCH_SIZE = 256


class Likelihood:
    """Scores one set of examples, as often as the model's weights change."""

    def __init__(self, model: SentenceModel, examples: Examples) -> None:
        self._model, self._examples = model, examples
        self._batches = order.by_length(
            examples.words.lengths, _BATCH_SIZE, np.arange(len(examples))
        )
        signature = batch_signature(examples.batch(self._batches[0]))
        self._surprisal = tf.function(model.surprisal, input_signature=[signature], autograph=False)
        if isinstance(model, SentenceAutoencoder):
            words, z = signature["words"], tf.TensorSpec([None, model.spec.config.d**2])
            self._encode = tf.function(model.encode, input_signature=[words], autograph=False)
            self._hits = tf.function(self._count_hits, input_signature=[z, words], autograph=False)

    def scores(self) -> dict[str, float]:
        """Gives "loss", in nats a word, and whichever of these the model has.

        "word_perplexity": Eq. 10 of R-RNN's paper, with the end token; or, given the tree, Eq. 11.
        "tag_perplexity": Eq. 13-15, with each node counted once, parts of speech included.
        "joint_perplexity": Words and rules together, per word and one more for each caption's end.
          That is the count that a word-by-word model divides by, so the two can be compared.
        "word_accuracy", "word_accuracy_z_shuffled": See `_accuracies`.
        """
        totals: dict[str, float] = collections.defaultdict(float)
        counts: dict[str, int] = collections.defaultdict(int)
        for indices in self._batches:
            for kind, part in self._surprisal(self._examples.batch(indices)).items():
                totals[kind] += float(tf.reduce_sum(part.values))
                counts[kind] += len(part.values)
        words = len(self._examples.words.values)
        scores = {"loss": sum(totals.values()) / words}
        for kind, name in [("words", "word_perplexity"), ("rules", "tag_perplexity")]:
            if kind in totals:
                scores[name] = _exp(totals[kind] / counts[kind])
        if len(totals) == 2:
            scores["joint_perplexity"] = _exp(sum(totals.values()) / (words + len(self._examples)))
        if isinstance(self._model, SentenceAutoencoder):
            scores |= self._accuracies()
        return scores

    def _accuracies(self) -> dict[str, float]:
        """How often the likeliest word is the true one, given z and the true words before it.

        With each z handed to another sentence, what remains is the language model's share. End and
        unknown tokens are not counted.
        """
        batches = [self._examples.words.padded(indices) for indices in self._batches]
        z = np.concatenate([self._encode(words) for words in batches])
        cycle = np.random.default_rng(0).permutation(len(z))
        shuffled = np.empty_like(z)
        shuffled[cycle] = z[np.roll(cycle, 1)]
        ends = np.cumsum([len(words) for words in batches])[:-1]
        total = max(1, int((self._examples.words.values > UNKNOWN).sum()))
        return {
            name: sum(map(int, map(self._hits, np.split(codes, ends), batches))) / total
            for name, codes in [("word_accuracy", z), ("word_accuracy_z_shuffled", shuffled)]
        }

    def _count_hits(self, z: Any, words: Any) -> tf.Tensor:
        guess = tf.argmax(self._model.logits(z, words), 1, tf.int32)
        truth = real_words(words, words)
        return tf.math.count_nonzero((guess == truth) & (truth != END) & (truth != UNKNOWN))


def _exp(value: float) -> float:
    return math.exp(min(value, 700))
