import functools

import hypothesis.strategies as st
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from numpy.testing import assert_allclose

from tests import tiny
from tpgn_tf import TpgnError
from tpgn_tf.decoding.beam_search import BeamSearch
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.diverse_beam_search import DiverseBeamSearch
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.decoding.sampling import Sampling
from tpgn_tf.decoding.search import NEVER

START, END, A, B = range(4)
#         start end   a     b
TABLE = [
    [0.0, 0.0, 0.6, 0.4],  # after start
    [0.0, 1.0, 0.0, 0.0],
    [0.0, 0.3, 0.2, 0.5],  # after a
    [0.0, 0.9, 0.1, 0.0],  # after b
]


class Markov:
    """The state is each row's own table of log-probabilities, and its last action."""

    def predict_action(self, state):
        return tf.gather(*state, batch_dims=1), state

    def take_action(self, state, action):
        return (state[0], action), action == END


def start(*tables):
    logs = np.log(np.maximum(tables, 1e-300))
    return tf.constant(np.where(logs < -600, -1e30, logs), tf.float32), tf.zeros(
        len(tables), tf.int32
    )


def beam_search(model, state, steps, beam_size, length_penalty=0.0):
    return BeamSearch(beam_size, length_penalty)(model, state, steps)


def candidates(found, photo=0):
    pairs = zip(found.actions.numpy()[photo], found.log_probs.numpy()[photo], strict=True)
    return [(a[a > 0].tolist(), pytest.approx(np.exp(p), rel=1e-4)) for a, p in pairs if p > NEVER]


def test_a_wider_beam_finds_what_greedy_misses():
    assert candidates(beam_search(Markov(), start(TABLE), 5, 1)) == [([A, B, END], 0.27)]
    assert candidates(beam_search(Markov(), start(TABLE), 5, 3)) == [
        ([B, END], 0.36),
        ([A, B, END], 0.27),
        ([A, END], 0.18),
    ]


def test_a_length_penalty_reorders_and_leaves_the_probabilities():
    found = beam_search(Markov(), start(TABLE), 5, 2, length_penalty=1.0)
    assert candidates(found) == [([A, B, END], 0.27), ([B, END], 0.36)]


def test_with_no_end_in_reach_the_best_unfinished_is_given_and_none_is_invented():
    assert candidates(beam_search(Markov(), start(TABLE), 1, 3)) == [([A], 0.6), ([B], 0.4)]


def test_a_finished_caption_comes_before_a_likelier_one_that_was_cut_off():
    found = beam_search(Markov(), start(TABLE), 2, 3)
    assert candidates(found) == [([B, END], 0.36), ([A, END], 0.18), ([A, B], 0.3)]


def plain_beam_search(table, steps, beam_size):
    live, ended = [([START], 1.0)], []
    for _ in range(steps):
        grown = [([*s, a], p * q) for s, p in live for a, q in enumerate(table[s[-1]]) if q]
        kept = sorted(grown, key=lambda item: -item[1])[: beam_size - len(ended)]
        ended += [item for item in kept if item[0][-1] == END]
        live = [item for item in kept if item[0][-1] != END]
    return [(s[1:], p) for s, p in sorted(ended, key=lambda item: -item[1]) + live]


@functools.cache
def compiled(beam_size):
    signature = [(tf.TensorSpec([None, 7, 7]), tf.TensorSpec([None], tf.int32))]
    return tf.function(
        lambda state: beam_search(Markov(), state, 3, beam_size), signature, autograph=False
    )


@given(seed=st.integers(0, 10**6), photos=st.integers(1, 5), beam_size=st.sampled_from([1, 3, 9]))
def test_every_photo_in_a_batch_gets_what_a_plain_search_gives_it(seed, photos, beam_size):
    tables = np.random.default_rng(seed).dirichlet(np.ones(7), (photos, 7))
    tables[:, :, START] = 0
    found = compiled(beam_size)(start(*tables))
    for photo, table in enumerate(tables):
        assert candidates(found, photo) == plain_beam_search(table, 3, beam_size)


@pytest.mark.parametrize(
    ("options", "share_of_a"),
    [({}, 0.6), ({"temperature": 0.5}, 0.36 / 0.52), ({"top_k": 1}, 1), ({"greedy_below": B}, 1)],
)
def test_samples_follow_the_probabilities(options, share_of_a):
    draws = np.random.default_rng(0).random((4000, 6), np.float32)
    found = Sampling(**options)(Markov(), start(*[TABLE] * 4000), 6, tf.constant(draws))
    actions = found.actions.numpy()[:, 0]
    assert (actions[:, 0] == A).mean() == pytest.approx(share_of_a, abs=0.025)
    chances = np.array(TABLE)[np.insert(actions, 0, START, 1)[:, :-1], actions]
    assert_allclose(np.exp(found.log_probs[:, 0]), np.where(actions > 0, chances, 1).prod(1), 1e-4)


@pytest.mark.parametrize(
    ("architecture", "decoder"), [("tpgn", "beam"), ("tpgn", "sample"), ("rrnn", "top5_grammar")]
)
def test_results_depend_on_the_seed_and_not_on_the_batch(architecture, decoder):
    model, features = tiny.model(architecture), tiny.features(7)
    search, options = Decoder(model), DecodingOptions(decoder, max_length=8)
    together = [caption.text for caption in search.best(features, options)]
    alone = [search.n_best(features[i : i + 1], options, 1, i)[0][0].text for i in range(7)]
    assert together == alone
    model.start = None  # Another seed must not compile the search again.
    other = search.best(features, DecodingOptions(decoder, max_length=8, seed=1))
    assert (together == [caption.text for caption in other]) == (decoder == "beam")


@pytest.mark.parametrize(
    "options",
    [
        {"beam_size": 0},
        {"temperature": 0},
        {"decoder": "x"},
        {"decoder": "top5_grammar"},
        {"beam_size": 2.5},
        {"beamsize": 2},
        {"seed": "1"},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(TpgnError, match=next(iter(options))):
        DecodingOptions.for_model(tiny.spec(), **options)


def plain_diverse_beam_search(table, steps, each, groups, diversity):
    live, ended = [[([START], 0.0)] for _ in range(groups)], [[] for _ in range(groups)]
    for _ in range(steps):
        counts = np.zeros(len(table))
        for group in range(groups):
            grown = [
                ([*s, a], p + np.log(q))
                for s, p in live[group]
                for a, q in enumerate(table[s[-1]])
                if q
            ]
            grown.sort(key=lambda item: diversity * counts[item[0][-1]] - item[1])
            kept = grown[: each - len(ended[group])]
            np.add.at(counts, [s[-1] for s, _ in kept], 1)
            ended[group] += [item for item in kept if item[0][-1] == END]
            live[group] = [item for item in kept if item[0][-1] != END]
    found = {tuple(s[1:]): p for beam in ended + live for s, p in beam}
    ranked = sorted(found, key=lambda s: (s[-1] != END, -found[s]))
    return [(list(s), np.exp(found[s])) for s in ranked]


@functools.cache
def compiled_diverse(each, groups, diversity):
    search = DiverseBeamSearch(each, 0.0, groups, diversity)
    signature = [(tf.TensorSpec([None, 7, 7]), tf.TensorSpec([None], tf.int32))]
    return tf.function(lambda state: search(Markov(), state, 3), signature, autograph=False)


@given(
    seed=st.integers(0, 10**6),
    photos=st.integers(1, 3),
    sizes=st.sampled_from([(1, 3, 0.5), (2, 2, 5.0), (2, 2, 0.0)]),
)
def test_diverse_beam_search_is_that_of_its_paper(seed, photos, sizes):
    tables = np.random.default_rng(seed).dirichlet(np.ones(7), (photos, 7))
    tables[:, :, START] = 0
    found = compiled_diverse(*sizes)(start(*tables))
    for photo, table in enumerate(tables):
        assert candidates(found, photo) == plain_diverse_beam_search(table, 3, *sizes)
