"""Teacher-forced scores: the loss and the perplexities."""

import collections
import math

import numpy as np
import tensorflow as tf

from tpgn_tf.data import order
from tpgn_tf.models.base import SentenceModel
from tpgn_tf.models.examples import Examples, batch_signature

_BATCH_SIZE = 256


class Likelihood:
    """Scores one set of examples, as often as the model's weights change."""

    def __init__(self, model: SentenceModel, examples: Examples) -> None:
        self._examples = examples
        self._batches = order.by_length(
            examples.words.lengths, _BATCH_SIZE, np.arange(len(examples))
        )
        signature = batch_signature(examples.batch(self._batches[0]))
        self._cross_entropy = tf.function(
            model.cross_entropy, input_signature=[signature], autograph=False
        )
        self._own = model.scorer([examples.words.padded(batch) for batch in self._batches])

    def scores(self) -> dict[str, float]:
        """Gives "loss", in nats a word, and whichever of these the model has.

        "word_perplexity": Eq. 10 of R-RNN's paper, with the end token; or, given the tree, Eq. 11.
        "tag_perplexity": Eq. 13-15, with each node counted once, parts of speech included.
        "joint_perplexity": Words and rules together, per word and one more for each caption's end.
          That is the count that a word-by-word model divides by, so the two can be compared.

        The model's `scorer` may add its own.
        """
        totals: dict[str, float] = collections.defaultdict(float)
        counts: dict[str, int] = collections.defaultdict(int)
        for indices in self._batches:
            for kind, part in self._cross_entropy(self._examples.batch(indices)).items():
                totals[kind] += float(tf.reduce_sum(part.values))
                counts[kind] += len(part.values)
        words = len(self._examples.words.values)
        scores = {"loss": sum(totals.values()) / words}
        for kind, name in [("words", "word_perplexity"), ("rules", "tag_perplexity")]:
            if kind in totals:
                scores[name] = _exp(totals[kind] / counts[kind])
        if len(totals) == 2:
            scores["joint_perplexity"] = _exp(sum(totals.values()) / (words + len(self._examples)))
        return scores | self._own()


def _exp(value: float) -> float:
    return math.exp(min(value, 700))
