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
_FIT_STEPS, _FIT_WORDS, _FIT_RATE = 60, 24, 0.05  # Words for each class in a step; of u's spread.


class Donors(NamedTuple):
    """Indices into a batch's words: those that are edited, and for each one two donors."""

    words: tf.Tensor
    any_class: tf.Tensor
    same_class: tf.Tensor


def loss(model: RoleCaptioner, prediction: Prediction, seed: Any) -> tf.Tensor:
    """The loss of each edited word, times the number of words that it stands for."""
    classes = tf.gather(_of_word(model), prediction.targets)
    donors = draw(classes, seed)
    content = tf.gather(prediction.values["S"], donors.words)
    any_u, same_u = (tf.gather(prediction.values["u"], donor) for donor in donors[1:])
    wrong_class = _wrong_class(model, content, any_u, tf.gather(classes, donors.any_class))
    wrong_word = _wrong_word(model, content, same_u, tf.gather(prediction.targets, donors.words))
    return _ONE_IN * (wrong_class + _WITHIN_CLASS * wrong_word)


def fit_vectors(model: RoleCaptioner, vectors: Any, content: Any, words: Any) -> tf.Tensor:
    """Lowers the same loss for one u of each class, from `vectors`, on these words and their S.

    The mean u of a class's words is only a start. A model chooses u before it sees the word, so one
    that seldom writes adjectives meets most of them with a noun's u. In graph operations.
    """
    classes, count = tf.gather(_of_word(model), words), vectors.shape[0]
    members = tf.where(classes == tf.range(count)[:, None], 0.0, -1e9)
    asked = tf.repeat(tf.range(count), _FIT_WORDS)
    rate = _FIT_RATE * tf.math.reduce_std(vectors)

    def adam(step: tf.Tensor, vectors: tf.Tensor, mean: tf.Tensor, square: tf.Tensor) -> Any:
        anyone = tf.random.stateless_uniform(asked.shape, [step, 0], 0, tf.size(words), tf.int32)
        alike = tf.reshape(tf.random.stateless_categorical(members, _FIT_WORDS, [step, 1]), [-1])
        with tf.GradientTape() as tape:
            tape.watch(vectors)
            u = tf.gather(vectors, asked)
            wrong_class = _wrong_class(model, tf.gather(content, anyone), u, asked)
            wrong_word = _wrong_word(model, tf.gather(content, alike), u, tf.gather(words, alike))
            has_words = tf.gather(classes, alike) == asked
            total = tf.reduce_sum(wrong_class + tf.where(has_words, _WITHIN_CLASS * wrong_word, 0))
        gradient = tf.convert_to_tensor(tape.gradient(total, vectors))
        mean, square = 0.9 * mean + 0.1 * gradient, square + tf.square(gradient)
        steps = tf.cast(step + 1, tf.float32)
        change = mean / (1 - 0.9**steps) / (tf.sqrt(square / steps) + 1e-8)
        return step + 1, vectors - rate * change, mean, square

    start = tf.constant(0), vectors, tf.zeros_like(vectors), tf.zeros_like(vectors)
    return tf.while_loop(lambda step, *_: step < _FIT_STEPS, adam, start)[1]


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


def _wrong_class(model: RoleCaptioner, content: Any, u: Any, classes: Any) -> tf.Tensor:
    """-log of the softmax's mass on each row's class."""
    logits, wanted = model.readout(model.emit(content, u)), _members(model, classes)
    odds = tf.exp(logits - tf.stop_gradient(tf.reduce_max(logits, 1, keepdims=True)))
    inside = tf.reduce_sum(tf.where(wanted, odds, 0.0), 1) + 1e-30
    return tf.math.log(tf.reduce_sum(odds, 1)) - tf.math.log(inside)


def _wrong_word(model: RoleCaptioner, content: Any, u: Any, words: Any) -> tf.Tensor:
    """The cross-entropy of each row's word, among the words of its class."""
    logits = model.readout(model.emit(content, u))
    wanted = _members(model, tf.gather(_of_word(model), words))
    within = Prediction(tf.where(wanted, logits, logits.dtype.min), words, tf.range(tf.size(words)))
    return within.cross_entropy().values


def _members(model: RoleCaptioner, classes: Any) -> tf.Tensor:
    """[rows, vocabulary]."""
    return _of_word(model) == classes[:, None]


def _of_word(model: RoleCaptioner) -> tf.Tensor:
    assert model.spec.word_classes is not None
    return tf.constant(list(model.spec.word_classes.of_word))
