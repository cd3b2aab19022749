"""The causal study must find roles in a model that has them by design, and none in one without."""

import numpy as np
import tensorflow as tf

from tests import tiny
from tpgn_tf.inspection import interventions
from tpgn_tf.models.tpgn.model import TPGN
from tpgn_tf.text.vocabulary import END, Vocabulary

NOUNS = ["dog", "cat", "bird", "horse"]
WORDS = Vocabulary(["the", "is", "big", *NOUNS])
ROLES = ["noun", "the", "is", "big", "</s>"]
PLANS = np.array([[1, 0, 2, 3, 4], [0, 2, 1, 3, 4]])  # the dog is big; dog is the big
D = 12


class Designed(TPGN):
    """Column r of Ŝ is the filler of role r, and u follows the plan that the last feature picks."""

    def first_memory(self, features, seed=None):
        return [
            features[:, :-1],
            tf.gather(PLANS, tf.cast(features[:, -1], tf.int32)),
            0 * features[:, 0],
        ]

    def read_word(self, word, memory):
        sentence, plan, step = memory
        return sentence, [sentence, plan, step + 1]

    def named_values(self, output, memory):
        sentence, plan, step = memory
        role = tf.gather(plan, tf.minimum(tf.cast(step, tf.int32) - 1, 4), batch_dims=1)
        self.own_u = tf.one_hot(role, D * D)
        return {"S": tf.reshape(sentence, [-1, D, D]), "u": self.own_u}

    def next_word(self, output, last_word):
        return tf.nn.log_softmax(20 * output[:, : len(WORDS)] - 1e3 * (np.arange(len(WORDS)) < END))


def studied(monkeypatch, listens):
    random, features, references = np.random.default_rng(0), [], []
    for _ in range(40):
        fillers, plan = [random.choice(NOUNS), *ROLES[1:]], random.integers(2)
        sentence = np.zeros((D, D), np.float32)
        sentence[WORDS.encode(fillers), range(5)] = 1
        features.append([*sentence.ravel(), plan])
        references.append([" ".join(fillers[role] for role in PLANS[plan, :4])])
    model = Designed(tiny.spec(d=D, vocabulary=WORDS, feature_width=D * D + 1, max_length=6))
    if not listens:
        emit = model.decoder.rnn.cell.emit
        monkeypatch.setattr(model.decoder.rnn.cell, "emit", lambda S, u: emit(S, model.own_u))
    found = interventions.study(model, np.float32(features), references, seed=0)
    return {name: {arm: cell.value for arm, cell in row.items()} for name, row in found.items()}


def test_roles_by_design_pass_all_three_tests_and_the_control_does_not(monkeypatch):
    found = studied(monkeypatch, listens=True)
    grammar = found["Another's u: its parts of speech"]
    assert grammar["edited"] == 1 and max(grammar["unedited"], grammar["random edit"]) < 0.8
    assert found["Another's u: own nouns"]["edited"] == 1
    assert found["Another's u: its nouns"]["edited"] == 0
    assert found["A noun's u at a verb: a noun"]["edited − random"] == 1
    assert found["The mean u: CIDEr"]["edited"] < 0.2 * found["The mean u: CIDEr"]["unedited"]


def test_a_model_that_ignores_u_shows_no_effect(monkeypatch):
    for row in studied(monkeypatch, listens=False).values():
        assert row["edited"] == row["random edit"] == row["unedited"]
