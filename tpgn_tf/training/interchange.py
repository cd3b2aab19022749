"""The interchange loss, which makes u choose the class of a word and leaves the word to S.

It is the interchange intervention training of Geiger et al., "Inducing Causal Structure for
Interpretable Neural Networks". At a random third of a batch's words, S is unbound with the u of
another word, the donor. With C(w) the class of the word w, and P(· | S, u) the model's softmax:

    -log Σ_{w in C(donor)} P(w | S, u_donor)                    any donor
    -log P(word | S, u_donor) / Σ_{w in C(word)} P(w | S, u_donor)     a donor of the word's class

The first asks for the donor's class. The second, at a third of the weight, asks for the true word
whichever word of its class gave the u, and so keeps content out of u.
"""

from typing import Any, NamedTuple

import tensorflow as tf

from tpgn_tf.models.base import Prediction
from tpgn_tf.models.role_captioner import RoleCaptioner

_ONE_IN = 3
_WITHIN_CLASS = 1 / 3


class Donors(NamedTuple):
    """Indices into a batch's words: those that are edited, and for each one two donors."""

    words: tf.Tensor
    any_class: tf.Tensor
    same_class: tf.Tensor


def loss(model: RoleCaptioner, prediction: Prediction, seed: Any) -> tf.Tensor:
    """The loss of each edited word, times the number of words that it stands for."""
    assert model.spec.word_classes is not None
    of_word = tf.constant(list(model.spec.word_classes.of_word))
    classes = tf.gather(of_word, prediction.targets)
    donors = draw(classes, seed)
    content = tf.gather(prediction.values["S"], donors.words)

    def unbind(donor: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The logits with the donors' u, and which of them are in the donors' classes."""
        logits = model.readout(model.emit(content, tf.gather(prediction.values["u"], donor)))
        return logits, of_word == tf.gather(classes, donor)[:, None]

    logits, wanted = unbind(donors.any_class)
    wrong_class = _minus_log_share(logits, wanted)
    logits, wanted = unbind(donors.same_class)
    targets = tf.gather(prediction.targets, donors.words)
    within = Prediction(tf.where(wanted, logits, logits.dtype.min), targets, donors.words)
    return _ONE_IN * (wrong_class + _WITHIN_CLASS * within.cross_entropy().values)


def draw(classes: tf.Tensor, seed: Any) -> Donors:
    """Chooses among the words that have a class. One that is alone in it is its own donor."""
    eligible = tf.cast(tf.where(classes >= 0)[:, 0], tf.int32)
    shuffled = tf.gather(
        eligible, tf.argsort(tf.random.stateless_uniform(tf.shape(eligible), seed))
    )
    by_class = tf.argsort(tf.gather(classes, shuffled), stable=True)
    words = tf.gather(shuffled, by_class)
    following = tf.roll(words, -1, 0)
    alike = tf.where(tf.gather(classes, following) == tf.gather(classes, words), following, words)
    anyone = tf.gather(tf.roll(shuffled, 1, 0), by_class)
    chosen = by_class * _ONE_IN < tf.size(shuffled)
    return Donors(*(tf.boolean_mask(indices, chosen) for indices in (words, anyone, alike)))


def _minus_log_share(logits: tf.Tensor, wanted: tf.Tensor) -> tf.Tensor:
    """-log of the softmax's mass on the wanted entries of each row."""
    odds = tf.exp(logits - tf.stop_gradient(tf.reduce_max(logits, 1, keepdims=True)))
    inside = tf.reduce_sum(tf.where(wanted, odds, 0.0), 1) + 1e-30
    return tf.math.log(tf.reduce_sum(odds, 1)) - tf.math.log(inside)
