import collections
import itertools

import hypothesis.strategies as st
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given

from tests import tiny
from tests.decoding import markov
from tests.decoding.markov import A, B, C, D, candidates, every_caption, random_tables, search
from tpgn_tf import TpgnError
from tpgn_tf.api.pipeline import Pipeline
from tpgn_tf.decoding.base import LogitsProcessor, register_processor
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.decoding.processors import Ban, Bias, Draft, NoRepeats, Photos, Prefix, Require
from tpgn_tf.evaluation import given_captions
from tpgn_tf.text.vocabulary import END

SEEDS = st.integers(0, 10**6)
PHRASES = st.lists(st.lists(st.integers(A, D), min_size=1, max_size=3), max_size=2)
SEARCHES = [{"decoder": "beam"}, {"decoder": "diverse_beam"}, {"decoder": "sample"}]


def padded(photos):
    ids = np.zeros((len(photos), 2, 3), int)
    for photo, phrases in enumerate(photos):
        for index, phrase in enumerate(phrases):
            ids[photo, index, : len(phrase)] = phrase
    return ids


def has(words, phrase):
    return any(list(words[i : i + len(phrase)]) == phrase for i in range(len(words)))


def repeats(words, in_a_tree=False):
    function_words = END, A, "a", "the", "on", "'s"
    for first, second in itertools.combinations(range(len(words) - 1), 2):
        if words[first : first + 3] == words[second : second + 3]:
            return True
        same = words[first : first + 2] == words[second : second + 2]
        after = words[first + 2], *words[second + 2 : second + 3]
        excused = not in_a_tree and not any(word in function_words for word in after)
        if same and words[first + 1] not in function_words and not excused:
            return True
    return any(a == b for a, b in itertools.pairwise(words))


@given(SEEDS, st.lists(st.tuples(PHRASES, PHRASES), min_size=1, max_size=3))
def test_a_wide_beam_finds_the_best_captions_that_meet_each_photos_constraints(seed, photos):
    tables, (bans, requirements) = random_tables(seed, len(photos)), zip(*photos, strict=True)
    processors = [Ban(padded(bans)), Require(padded(requirements))]
    found = search(tables, processors, max_length=4, beam_size=64, allow_repeats=False)
    for photo, (ban, require) in enumerate(photos):
        allowed = [
            (actions, probability)
            for actions, probability in every_caption(tables[photo], 4)
            if all(has(actions, phrase) for phrase in require)
            and not any(has(actions, phrase) for phrase in ban)
            and not repeats(actions)
        ]
        got, finished = candidates(found, photo), [c for c in allowed if c[0][-1] == END]
        assert all(candidate in allowed for candidate in got) and bool(got) == bool(allowed)
        assert got[: min(3, len(finished))] == finished[:3]


@given(SEEDS, st.sampled_from(SEARCHES), PHRASES)
def test_every_search_meets_them_and_leaves_other_photos_alone(seed, options, require):
    tables, options = random_tables(seed, 2), options | {"max_length": 8}
    draws = np.random.default_rng(seed).random((6, 8), np.float32)
    ban = [[word] for word in (A, B, C, D) if not any(word in p for p in require)][:1]
    processors = [
        Ban(padded([ban, []])),
        Require(padded([require[:1], []])),
        Require(padded([require[1:], []])),
        Prefix(np.array([[0, 0], [0, 0]])),
    ]
    found = search(tables, processors, draws, **options)
    assert candidates(found)
    for actions, probability in candidates(found):
        assert all(has(actions, p) for p in require) and not any(has(actions, p) for p in ban)
        assert markov.probability(tables[0], actions) == probability
    plain = search(tables, (), draws, **options)
    assert found.actions.numpy()[1].tolist() == plain.actions.numpy()[1].tolist()


# "d" is rare, and fits only between "a" and "c".
SLOT = markov.table(
    start={"a": 0.999, "d": 0.001},
    a={"b": 0.99, "d": 0.01},
    b={"c": 0.999, "d": 0.001},
    c={"end": 0.999, "d": 0.001},
    d={"c": 0.9, "end": 0.1},
)


@pytest.mark.parametrize("options", [*SEARCHES[:2], {"decoder": "sample", "top_k": 1}])
def test_a_required_word_goes_where_it_fits(options):
    draws = np.full((1, 8), 0.5, np.float32)
    found = search([SLOT], (), draws, require="d", max_length=8, **options)
    assert candidates(found)[0][0] == [A, D, C, END]


def test_samples_place_a_required_word_as_the_model_would_given_that_it_is_there():
    draws = np.random.default_rng(0).random((4000, 8), np.float32)
    found = search([SLOT], (), draws, decoder="sample", require="d", max_length=8)
    places = collections.Counter(actions.index(D) for actions, _ in candidates(found))
    shares = [places[place] / 4000 for place in range(4)]
    assert shares == pytest.approx(np.array([1, 10, 1, 1]) / 13, abs=0.025)


@given(SEEDS)
def test_exactly_the_repeated_phrases_are_never_drawn(seed):
    table = random_tables(seed, 1)[0]
    table[:, END] = 0
    draws = np.random.default_rng(seed).random((40, 8), np.float32)
    free, kept = (
        [a for a, _ in candidates(search([table], (), draws, decoder="sample", max_length=8, **o))]
        for o in ({"top_k": 1}, {"top_k": 1, "allow_repeats": False})
    )
    words = []
    while len(words) < 8 and (allowed := [w for w in (A, B, C, D) if not repeats([*words, w])]):
        words.append(max(allowed, key=lambda word: table[words[-1] if words else 1, word]))
    assert repeats(free[0]) and kept[:1] == ([words] if len(words) == 8 else [])


@pytest.mark.parametrize(
    ("text", "allowed"),
    [
        ("a dog on a dog", False),
        ("a dog runs on a dog", False),
        ("a dog runs runs", False),
        ("a red dog on a red dog", False),
        ("a red dog on a red toy", True),
        ("a dog on a cat on a toy", True),
    ],
)
def test_a_pair_may_return_only_on_the_way_to_something_else(text, allowed):
    model = tiny.model("rnn")
    ids = [*model.spec.vocabulary.encode(text.split()), END]
    written = np.tril(np.tile(ids, (len(ids), 1)), -1).astype(np.int32)
    scores, photos = tf.zeros([len(ids), len(model.spec.vocabulary)]), Photos(model, None)
    draft = Draft(tf.constant(written), tf.range(len(ids)), None, scores, None, None, photos)
    assert (NoRepeats()(scores, draft).numpy()[range(len(ids)), ids] == 0).all() == allowed


def test_a_prefix_may_repeat_and_a_bias_steers_each_photo_but_not_its_probability():
    tables, bias = random_tables(0, 2), np.zeros((2, markov.SIZE))
    bias[0, C] = bias[1, D] = 50
    bias[:, END] = -np.inf
    found = search(tables, [Bias(bias)], prefix="a b a b", max_length=5, allow_repeats=False)
    for photo, word in enumerate([C, D]):
        actions = [A, B, A, B, word]
        assert candidates(found, photo)[0] == (actions, markov.probability(tables[photo], actions))


@pytest.mark.parametrize(("architecture", "decoder"), [("tpgn", "sample"), ("rrnn", "beam")])
def test_real_models_take_them_in_words_and_do_not_compile_again(architecture, decoder):
    model, features = tiny.model(architecture), tiny.features(5)
    search = Decoder(model)
    for ban, require in [("red", ["white cat", "toy"]), (["a dog", "the", "yak"], "Bird")]:
        options = DecodingOptions(decoder, max_length=12, ban=ban, require=require)
        for caption in (captions := search.best(features, options)):
            assert all(has(caption.words, phrase.lower().split()) for phrase in options.require)
            assert not any(has(caption.words, phrase.split()) for phrase in options.ban)
            assert not repeats(caption.words, bool(caption.tree))
        model.start = None
    cut_off = len(captions[0].words) == 12 and not captions[0].tree
    [score] = given_captions.scores(model, features[0], captions[:1])
    want = sum(score.word_log_probs) if cut_off else score.log_prob
    assert captions[0].log_prob == pytest.approx(want, abs=1e-3)


@register_processor("only")
class Only(LogitsProcessor):
    """One word, or else the word whose id is the first feature, even where a rule must come."""

    def __init__(self, word=None):
        self.word = word

    def __call__(self, scores, draft):
        own = tf.cast(draft.features[:, :1], tf.int32)
        word = draft.vocabulary.encode([self.word])[0] if self.word else own
        return tf.where(tf.range(scores.shape[1]) == word, tf.zeros_like(scores), -np.inf)


def test_a_users_processor_is_given_by_name_or_as_itself_and_is_never_stale():
    model, features = tiny.model("rrnn"), tiny.features(2)
    features[:, 0] = model.spec.vocabulary.encode(["red", "toy"])
    search, processor = Decoder(model), Only("dog")

    def words(given):
        options = DecodingOptions.for_model(model.spec, processors=given, allow_repeats=True)
        return [set(caption.words) for caption in search.best(features, options)]

    assert words("only:dog") == words([processor]) == [{"dog"}, {"dog"}]
    processor.word = None
    assert words([processor]) == [{"red"}, {"toy"}]


def test_arrays_follow_their_photos_across_batches_and_a_dead_end_is_explained():
    model, features = tiny.model("rnn"), tiny.features(20)
    search, options = Decoder(model), DecodingOptions(beam_size=64, max_length=2)
    ids = np.arange(20)[:, None] % 9 + 4
    captions = search.n_best(features, options, 1, processors=[Prefix(ids)])
    assert model.spec.vocabulary.encode(c.words[0] for [c] in captions) == ids[:, 0].tolist()
    with pytest.raises(TpgnError, match="found no caption that meets `ban`"):
        search.best(features, DecodingOptions(max_length=2, ban=model.spec.vocabulary.words))


def test_in_a_stream_only_the_photo_without_a_caption_gets_an_error():
    pipeline, features = Pipeline("rnn", tiny.model("rnn", max_length=2)), tiny.features(3)
    features[:, 0] = 5, 999, 6
    first, second, third = pipeline.stream_captions(features, processors="only", allow_repeats=True)
    assert pipeline.keras_model.spec.vocabulary.encode(first[0].words + third[0].words) == [
        5,
        5,
        6,
        6,
    ]
    assert "meets `processors`" in str(second)
