"""A captioner whose features are a table of the next word's probabilities, given the last."""

import functools
import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.text.vocabulary import END, START, Vocabulary

VOCABULARY = Vocabulary(["a", "b", "c", "d"])
SIZE = len(VOCABULARY)
A, B, C, D = range(4, SIZE)


class Markov:
    spec = SimpleNamespace(vocabulary=VOCABULARY, feature_width=SIZE**2, grammar=None)
    roles = None

    def max_actions(self, max_length):
        return max_length

    def start(self, features, max_length):
        logs = tf.where(features > 0, tf.math.log(features), -1e30)
        return tf.reshape(logs, [-1, SIZE, SIZE]), tf.fill(tf.shape(features)[:1], START)

    def predict_action(self, state):
        return tf.gather(*state, batch_dims=1), state

    def take_action(self, state, action):
        return (state[0], action), action == END


decoder = functools.cache(lambda: Decoder(Markov()))


def table(**rows):
    """From rows such as start={"a": 0.6, "end": 0.4}."""
    ids = {"start": START, "end": END, "a": A, "b": B, "c": C, "d": D}
    made = np.zeros((SIZE, SIZE))
    for last, row in rows.items():
        made[ids[last], [ids[word] for word in row]] = list(row.values())
    return made


def random_tables(seed, photos):
    tables = np.zeros((photos, SIZE, SIZE))
    tables[:, :, [END, A, B, C, D]] = np.random.default_rng(seed).dirichlet([1] * 5, (photos, SIZE))
    return tables


def search(tables, processors=(), draws=None, **options):
    options = DecodingOptions(**{"allow_repeats": True} | options)
    features = np.reshape(tables, (len(tables), SIZE**2)).astype(np.float32)
    return decoder().search(features, options, draws, processors)


def candidates(found, photo=0):
    """Each one's actions and probability."""
    pairs = zip(found.actions.numpy()[photo], found.log_probs.numpy()[photo], strict=True)
    return [(a[a > 0].tolist(), pytest.approx(np.exp(p), rel=1e-4)) for a, p in pairs if p > -1e29]


def probability(table, actions):
    return np.prod(table[[START, *actions[:-1]], actions])


def every_caption(table, steps):
    """By brute force: those that end, likeliest first, and then those that are cut off."""
    words = [list(w) for n in range(steps + 1) for w in itertools.product([A, B, C, D], repeat=n)]
    captions = [w + [END] * (len(w) < steps) for w in words]
    captions.sort(key=lambda actions: (actions[-1] != END, -probability(table, actions)))
    return [(actions, probability(table, actions)) for actions in captions]
