import hypothesis.strategies as st
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

from tests import tiny
from tests.decoding.markov import A, B, candidates, probability, random_tables, search, table
from tpgn_tf import TpgnError
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.text.vocabulary import END, START

TABLE = table(
    start={"a": 0.6, "b": 0.4}, a={"end": 0.3, "a": 0.2, "b": 0.5}, b={"end": 0.9, "a": 0.1}
)


def test_a_wider_beam_finds_what_greedy_misses():
    assert candidates(search([TABLE], max_length=3, beam_size=1)) == [([A, B, END], 0.27)]
    assert candidates(search([TABLE], max_length=3, beam_size=3)) == [
        ([B, END], 0.36),
        ([A, B, END], 0.27),
        ([A, END], 0.18),
    ]


def test_a_length_penalty_reorders_and_leaves_the_probabilities():
    found = search([TABLE], max_length=3, length_penalty=1.0)
    assert candidates(found)[:2] == [([A, B, END], 0.27), ([B, END], 0.36)]


def test_with_no_end_in_reach_the_best_unfinished_is_given_and_none_is_invented():
    assert candidates(search([TABLE], max_length=1)) == [([A], 0.6), ([B], 0.4)]


def test_a_finished_caption_comes_before_a_likelier_one_that_was_cut_off():
    found = search([TABLE], max_length=2)
    assert candidates(found) == [([B, END], 0.36), ([A, END], 0.18), ([A, B], 0.3)]


def plain_search(table, steps, each, groups=1, diversity=0.0):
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


@given(seed=st.integers(0, 10**6), photos=st.integers(1, 5), beam_size=st.sampled_from([1, 3, 9]))
def test_every_photo_in_a_batch_gets_what_a_plain_search_gives_it(seed, photos, beam_size):
    found = search(tables := random_tables(seed, photos), max_length=3, beam_size=beam_size)
    for photo, own in enumerate(tables):
        assert candidates(found, photo) == plain_search(own, 3, beam_size)


@given(
    seed=st.integers(0, 10**6),
    photos=st.integers(1, 3),
    sizes=st.sampled_from([(1, 3), (2, 2)]),
    diversity=st.sampled_from([0.0, 0.5, 5.0]),
)
def test_diverse_beam_search_is_that_of_its_paper(seed, photos, sizes, diversity):
    tables, (each, groups) = random_tables(seed, photos), sizes
    options = {"beam_size": each * groups, "groups": groups, "diversity": diversity}
    found = search(tables, decoder="diverse_beam", max_length=3, **options)
    for photo, own in enumerate(tables):
        assert candidates(found, photo) == plain_search(own, 3, each, groups, diversity)


def test_a_photo_whose_scores_are_not_numbers_spoils_no_other():
    tables = random_tables(0, 3)
    tables[1, START, A] = np.inf
    tables[1, A] = np.nan
    found = search(tables, max_length=3)
    for photo in (0, 2):
        assert candidates(found, photo) == plain_search(tables[photo], 3, 3)


@pytest.mark.parametrize(
    ("options", "share_of_a"), [({}, 0.6), ({"temperature": 0.5}, 0.36 / 0.52), ({"top_k": 1}, 1)]
)
def test_samples_follow_the_probabilities(options, share_of_a):
    draws = np.random.default_rng(0).random((4000, 6), np.float32)
    found = search([TABLE], draws=draws, decoder="sample", max_length=6, **options)
    actions = found.actions.numpy()[0]
    assert (actions[:, 0] == A).mean() == pytest.approx(share_of_a, abs=0.025)
    assert_allclose(
        np.exp(found.log_probs[0]), [probability(TABLE, a[a > 0]) for a in actions], 1e-4
    )


def test_the_papers_decoder_draws_rules_and_takes_the_likeliest_words():
    model, options = tiny.model("rrnn"), DecodingOptions("top5_grammar", allow_repeats=True)
    [captions] = Decoder(model).n_best(tiny.features(1), options, 64)
    shapes = {"".join(word for word in c.tree.split() if word[0] == "(") for c in captions}
    assert 1 < len(shapes) == len({caption.tree for caption in captions})


@pytest.mark.parametrize(
    ("architecture", "decoder"), [("tpgn", "beam"), ("tpgn", "sample"), ("rrnn", "top5_grammar")]
)
def test_results_depend_on_the_seed_and_not_on_the_batch(architecture, decoder):
    model, features = tiny.model(architecture), tiny.features(7)
    search, options = Decoder(model), DecodingOptions(decoder, max_length=8)
    together = [caption.text for caption in search.best(features, options)]
    alone = [search.n_best(features[i : i + 1], options, 1, i)[0][0].text for i in range(7)]
    assert together == alone
    model.start = None  # Other values must not compile the search again.
    other = search.best(features, DecodingOptions(decoder, max_length=8, seed=1))
    assert (together == [caption.text for caption in other]) == (decoder == "beam")
    changed = DecodingOptions(decoder, max_length=8, length_penalty=2, temperature=3, top_k=2)
    assert len(search.best(features, changed)) == 7


@pytest.mark.parametrize(
    "options",
    [
        {"beam_size": 0},
        {"temperature": 0, "decoder": "sample"},
        {"decoder": "x"},
        {"decoder": "top5_grammar"},
        {"beam_size": 2.5},
        {"beamsize": 2},
        {"seed": "1", "decoder": "sample"},
        {"ban": [3]},
        {"ban": " "},
        {"ban": "red", "require": "a red dog"},
        {"ban": "red dog", "prefix": "a red dog"},
        {"require": "yak"},
        {"require": ["red dog", "cat"], "max_length": 2},
        {"require": ["dog"] * 9},
        {"processors": "absent"},
        {"processors": [print]},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(TpgnError, match=next(iter(options))):
        Decoder(tiny.model()).processors(DecodingOptions.for_model(tiny.spec(), **options))


@pytest.mark.parametrize(
    ("decoder", "unread"),
    [
        ("beam", "groups diversity temperature top_k seed"),
        ("diverse_beam", "temperature top_k seed"),
        ("sample", "beam_size length_penalty groups diversity"),
        ("top5_grammar", "beam_size length_penalty groups diversity top_k"),
    ],
)
def test_an_option_that_cannot_apply_is_refused_even_at_its_default(decoder, unread):
    for name, field in DecodingOptions.fields().items():
        given = {name: field.default, "decoder": decoder}
        if name in unread.split():
            with pytest.raises(TpgnError, match=f"`{name}` does not apply to `decoder={decoder}`"):
                DecodingOptions.for_n_best(tiny.spec("rrnn"), 5, **given)
        else:
            assert name in DecodingOptions.check(**given).to_json()
