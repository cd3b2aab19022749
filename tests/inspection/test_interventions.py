"""The causal study must find roles in a model that has them by design, and none in one without."""

import numpy as np
import pytest
import tensorflow as tf

from tests import tiny
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.evaluation.cider import CiderD
from tpgn_tf.inspection import findings, interventions, steering
from tpgn_tf.models.role_captioner import RoleCaptioner
from tpgn_tf.models.roles import Roles
from tpgn_tf.text.tagger import TAGS
from tpgn_tf.text.vocabulary import END, Vocabulary
from tpgn_tf.word_vectors.word_classes import classify

NOUNS = ["dog", "cat", "bird", "horse"]
WORDS = Vocabulary(["the", "is", "big", *NOUNS])
ROLES = ["NOUN", "DET", "VERB", "ADJ", "END"]
PLANS = np.array([[1, 0, 2, 3, 4], [0, 2, 1, 3, 4]])  # the dog is big; dog is the big


class Designed(RoleCaptioner):
    """Column r of Ŝ is the filler of role r, and u follows the plan that the last feature picks."""

    def first_memory(self, features, seed=None):
        plan = tf.gather(PLANS, tf.cast(features[:, -1], tf.int32))
        return [features[:, :-1], plan, 0 * features[:, 0]]

    def read_word(self, word, memory):
        memory = [*memory[:2], memory[2] + 1]
        return self.emit(*self.split(memory)), memory

    def split(self, memory):
        sentence, plan, step = memory
        role = tf.gather(plan, tf.minimum(tf.cast(step, tf.int32) - 1, 4), batch_dims=1)
        return sentence, tf.one_hot(role, len(ROLES))

    def emit(self, content, role):
        return tf.linalg.matvec(tf.reshape(content, [-1, len(WORDS), len(ROLES)]), role)

    def next_word(self, output, last_word):
        unspeakable = (np.arange(len(WORDS)) != END) & (np.arange(len(WORDS)) < 4)
        return tf.nn.log_softmax(20 * output - 1e3 * unspeakable)


class Deaf(Designed):
    """It shows its u, and unbinds with its own whatever it is given."""

    def predict_action(self, state, unbinding=None):
        if unbinding is not None:
            super().predict_action(state, unbinding)
        return super().predict_action(state)


def designed(kind):
    """A model with its roles, 40 photos, and the CIDEr of their true captions."""
    random, features, references = np.random.default_rng(0), [], []
    for _ in range(40):
        fillers, plan = [random.choice(NOUNS), "the", "is", "big", "</s>"], random.integers(2)
        sentence = np.zeros((len(WORDS), len(ROLES)), np.float32)
        sentence[WORDS.encode(fillers), range(5)] = 1
        features.append([*sentence.ravel(), plan])
        references.append([" ".join(fillers[role] for role in PLANS[plan, :4])])
    model = kind(tiny.spec(vocabulary=WORDS, feature_width=len(features[0]), max_length=6))
    vectors = np.float32([[name == role for role in ROLES] for name in [*TAGS, "END"]])
    model.roles = Roles(classify(WORDS, [], "tagger"), vectors, ())
    return model, np.float32(features), CiderD.of_tokenized(references)


def values(table):
    return {name: {arm: cell["value"] for arm, cell in row.items()} for name, row in table.items()}


def test_roles_by_design_pass_all_three_tests_and_the_control_does_not():
    edits = interventions.study(*designed(Designed), seed=0)
    found = values(edits)
    grammar = found[findings.GRAMMAR]
    assert grammar["edited"] == 1 and max(grammar["unedited"], grammar["random edit"]) < 0.8
    assert found[findings.OWN_NOUNS]["edited"] == 1 and found[findings.DONORS_NOUNS]["edited"] == 0
    assert found[findings.NOUN_FOR_VERB]["edited"] == 1
    assert found[findings.NOUN_FOR_VERB]["random edit"] < 0.5
    assert findings.cider_left(edits) < 0.2
    assert findings.conclusion(edits).startswith("In this model, u decides the part of speech: ")


def test_a_model_that_ignores_u_shows_no_effect():
    edits = interventions.study(*designed(Deaf), seed=0)
    for row in values(edits).values():
        assert row["edited"] == row["random edit"] == row["unedited"]
    assert findings.conclusion(edits).startswith("These photos show no effect")


@pytest.mark.parametrize("architecture", ["tpgn", "cnn_lstm"])
def test_left_alone_it_decodes_as_a_beam_of_one_and_an_edit_reaches_its_own_photo(
    architecture, monkeypatch
):
    monkeypatch.setattr(interventions, "_BATCH_SIZE", 4)
    model, features = tiny.model(architecture, max_length=7), tiny.features(10)
    options = DecodingOptions.for_model(model.spec, beam_size=1, allow_repeats=True)
    greedy = [list(caption.words) for caption in Decoder(model).best(features, options)]
    assert interventions.decode(model, features, lambda step, photos, u: u) == greedy
    edited = interventions.decode(
        model, features, lambda step, photos, u: np.where(photos[:, None] == 6, -20 * u, u)
    )
    assert [photo for photo in range(10) if edited[photo] != greedy[photo]] == [6]


@pytest.mark.parametrize(("kind", "followed"), [(Designed, 1), (Deaf, 0)])
def test_a_pattern_is_followed_through_u_only_by_a_model_that_listens(kind, followed):
    patterns = [("ADJ", "DET"), ("VERB", "ADJ")]  # No plan has these tags at these places.
    found = values(steering.study(*designed(kind), patterns, seed=0))
    assert found[findings.STEERED]["followed"] == followed
    assert found[findings.MASKED]["followed"] == 1 and found[findings.FREE]["followed"] == 0
    assert found[findings.FREE]["CIDEr"] > 5 > found[findings.MASKED]["CIDEr"]


def test_the_commonest_patterns_fit_the_models_length():
    captions = ["a dog", *["the cat is big"] * 3, *["two cats"] * 2, *["a big big big dog"] * 9]
    found = steering.commonest_patterns(captions, max_length=4)
    assert list(map(" ".join, found)) == ["DET NOUN VERB ADJ", "NUM NOUN", "DET NOUN"]


@pytest.mark.parametrize(
    ("grammar", "noun", "verdict"),
    [
        (0.78, 0.85, "In this model, u decides"),
        (0.78, 0.04, "In this model, u partly decides"),
        (0.43, 0.02, "In this model, u hardly decides"),
        (0.40, 0.03, "These photos show no effect"),
        (0.10, 0.00, "These photos show no effect"),
    ],
)
def test_the_conclusion_follows_from_the_figures(grammar, noun, verdict):
    def row(unedited, edited, random):
        arms = {"unedited": unedited, "edited": edited, "random edit": random}
        arms["edited − random"] = edited - random
        return {arm: {"value": value, "margin": 0.02} for arm, value in arms.items()}

    said = findings.conclusion(
        {
            findings.GRAMMAR: row(0.38, grammar, 0.39),
            findings.NOUN_FOR_VERB: row(0, noun, 0.02),
            findings.MEAN_U: row(0.8, 0.2, 0.7),
        }
    )
    assert said.startswith(verdict) and said.endswith("one fixed u leaves 25% of the CIDEr.")
    assert f"brings {grammar:.0%} of" in said and f"turns {noun:.0%} of" in said
