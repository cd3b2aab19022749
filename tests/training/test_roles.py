import dataclasses

import hypothesis.strategies as st
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy.special import softmax

import tpgn_tf
from tests import tiny
from tpgn_tf import TpgnError
from tpgn_tf.models import storage
from tpgn_tf.text import tagger
from tpgn_tf.text.vocabulary import END, START, Vocabulary
from tpgn_tf.training import interchange
from tpgn_tf.word_vectors.word_classes import classify

SEED = tf.constant([3, 5], tf.int64)


def classes_of(captions, source="auto", inherited=None, known=()):
    sentences = [caption.split() for caption in captions]
    vocabulary = Vocabulary([*known, *Vocabulary.from_sentences(sentences, 1).words])
    ids = [[START, *vocabulary.encode(sentence), END] for sentence in sentences]
    classes = classify(vocabulary, ids, source, inherited)
    names = {
        t: classes.names[c]
        for t, c in zip(vocabulary.tokens, classes.of_word, strict=True)
        if c >= 0
    }
    return names, classes, vocabulary


@pytest.mark.parametrize("architecture", ["tpgn", "cnn_lstm"])
def test_the_loss_is_that_of_its_equations(architecture, data):
    vocabulary = tiny.spec().vocabulary
    classes = classify(vocabulary, data.training_sentences(vocabulary), "tagger")
    model, of_word = tiny.model(architecture, word_classes=classes), np.array(classes.of_word)
    prediction = model.teacher_force(model.training_examples(data).batch(np.arange(6)))["words"]
    content, role, targets = (
        np.array(x) for x in (prediction.values["S"], prediction.values["u"], prediction.targets)
    )

    def probabilities(word, donor):
        if architecture == "tpgn":
            output = np.kron(np.eye(3), content[word].reshape(3, 3)) @ role[donor]
        else:
            output = np.append(content[word], role[donor])
        return softmax(np.array(model.readout(output[None].astype("f4")))[0])

    want = []
    for word, anyone, alike in zip(*interchange.draw(of_word[targets], SEED), strict=True):
        mass = probabilities(word, anyone)[of_word == of_word[targets[anyone]]].sum()
        within = probabilities(word, alike)
        within = within[targets[word]] / within[of_word == of_word[targets[word]]].sum()
        want.append(3 * (-np.log(mass) - np.log(within) / 3))
    assert_allclose(interchange.loss(model, prediction, SEED), want, rtol=1e-4, atol=1e-5)


@settings(max_examples=25)
@given(classes=st.lists(st.integers(-1, 3), min_size=1, max_size=60))
def test_a_third_of_the_words_with_a_class_get_two_donors(classes):
    classes = np.array(classes)
    words, anyone, alike = map(np.array, interchange.draw(classes, SEED))
    assert len(set(words)) == len(words) == -(-np.sum(classes >= 0) // 3)
    assert (classes[words] >= 0).all() and (classes[anyone] >= 0).all()
    assert (classes[alike] == classes[words]).all()


def followed(model, features):
    """The share of first words that are of the class whose u unbinds them."""
    roles, hits = model.roles, []
    for name in ("DET", "ADJ", "NOUN", "VERB"):
        index = roles.names.index(name)
        u = np.tile(roles.vectors[index], (len(features), 1))
        log_probs, _ = model.predict_action(model.start(features, 5), u)
        hits += list(roles.of_word[np.argmax(log_probs, axis=1)] == index)
    return np.mean(hits)


def test_u_picks_the_class_after_training_and_still_after_fine_tuning(data, trained, tmp_path):
    parent, features = trained("tpgn", **tiny.ROLES), data.features_of(data.photos)
    model, plain = storage.load(parent), storage.load(trained("tpgn"))
    assert followed(model, features) > 0.9 and plain.roles is None
    assert "DET ADJ NOUN VERB" in model.roles.patterns

    foxes = tiny.dataset(tmp_path / "data", ["dog", "fox", "bird"], seed=1)
    best = tpgn_tf.train(foxes.folder, tmp_path, preset="fine_tune", init_from=parent, epochs=2)
    tuned = storage.load(tmp_path)
    assert best["epoch"] and best["train_interchange"] > 0 and followed(tuned, features) > 0.9
    assert tuned.roles.names[tuned.roles.of_word[-1]] == "NOUN"


def test_fitting_finds_each_class_its_u_from_a_poor_start(data, trained):
    model = storage.load(trained("tpgn", **tiny.ROLES))
    roles, features = model.roles, data.features_of(data.photos)
    examples = model.examples(data.features, data.split("train"))
    words = model.teacher_force(examples.batch(np.arange(len(examples))))["words"]
    poor = np.tile(roles.vectors[roles.names.index("NOUN")], (len(roles.names), 1))
    model.roles = dataclasses.replace(roles, vectors=poor)
    assert followed(model, features) < 0.5
    fitted = interchange.fit_vectors(model, tf.constant(poor), words.values["S"], words.targets)
    model.roles = dataclasses.replace(roles, vectors=fitted.numpy())
    assert followed(model, features) > 0.9


def test_a_verb_that_stands_where_nouns_do_is_a_noun():
    assert tagger.tag(["a", "brown", "bear", "can", "sink"]) == [
        "DET",
        "ADJ",
        "NOUN",
        "VERB",
        "VERB",
    ]
    names, classes, _ = classes_of(["a bear and two dogs sit", "a polar bear", "dogs bear it"])
    assert classes.are_tags
    assert [names[w] for w in ("bear", "sit", "two", "</s>")] == ["NOUN", "VERB", "NUM", "END"]


def test_another_language_is_clustered_and_a_new_word_joins_its_like():
    def captions(*animals):
        return [f"ein {c} {a} rennt" for c in ("roter", "weißer") for a in animals] * 20

    names, classes, vocabulary = classes_of(captions("hund", "vogel"))
    assert not classes.are_tags
    assert names["hund"] == names["vogel"] != names["roter"] == names["weißer"] != names["ein"]
    more, *_ = classes_of(captions("hund", "fuchs"), inherited=classes, known=vocabulary.words)
    assert more == names | {"fuchs": names["hund"]}


def test_a_cell_that_hides_its_u_cannot_learn_roles(data, tmp_path):
    import keras

    @keras.saving.register_keras_serializable("tests")
    class Opaque(tpgn_tf.layers.TPGNCell):
        def call(self, inputs, states):
            return super().call(inputs, states)

    with pytest.raises(TpgnError, match="`interchange` cannot reach inside Opaque"):
        tpgn_tf.train(data.folder, tmp_path, **tiny.small(cell="Opaque", interchange=0.3))
