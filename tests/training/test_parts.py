import hypothesis.strategies as st
import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from numpy.testing import assert_allclose

from tests import tiny
from tpgn_tf import TpgnError
from tpgn_tf.data import order
from tpgn_tf.data.features.synthetic import SyntheticFeatures
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.evaluation.cider import CiderD
from tpgn_tf.text.vocabulary import END, PAD, START, UNKNOWN
from tpgn_tf.training import distribution
from tpgn_tf.training.config import TrainConfig
from tpgn_tf.training.consensus import Consensus, Neighbours
from tpgn_tf.training.history import History
from tpgn_tf.training.optimizer import Adam
from tpgn_tf.training.self_critical import SelfCritical


@given(lengths=st.lists(st.integers(1, 30), min_size=1, max_size=300), size=st.integers(1, 40))
def test_an_epoch_holds_every_example_once(lengths, size):
    batches = order.epoch_batches(np.array(lengths), size, seed=0, epoch=0)
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    assert sum(len(batch) != size for batch in batches) <= 1


def test_batches_hold_little_padding_and_follow_the_seed_and_the_epoch():
    lengths = np.random.default_rng(0).poisson(11, 8192) + 1
    first, again, later, other = (
        np.array(order.epoch_batches(lengths, 128, *key))
        for key in [(0, 0), (0, 0), (0, 1), (1, 0)]
    )
    assert (first == again).all() and (first != later).any() and (first != other).any()
    assert lengths[first].max(axis=1).mean() < 1.06 * lengths.mean()


def test_the_optimizer_is_adam_on_the_clipped_gradient_with_l2_and_an_average():
    config = TrainConfig(clip_norm=2.0, l2=0.1, average=0.15, fan_in_power=0.5, learning_rate=0.01)
    random = np.random.default_rng(0)
    want = random.standard_normal((128, 2))
    layer = keras.layers.Dense(2, use_bias=False)
    layer.build((None, 128))
    layer.kernel.assign(want)
    optimizer, m, v, average = Adam(layer, config), 0, 0, want
    for step, scale in enumerate([1, 0.01, 1]):
        gradient = scale * random.standard_normal(want.shape).astype(np.float32)
        optimizer.update(tf.distribute.get_strategy(), [tf.constant(gradient)], step)
        gradient = gradient * min(1, 2 / np.linalg.norm(gradient)) + 0.1 * want
        m, v = 0.9 * m + 0.1 * gradient, 0.999 * v + 0.001 * gradient**2
        want = want - 0.02 * m / (1 - 0.9 ** (step + 1)) / np.sqrt(v / (1 - 0.999 ** (step + 1)))
        keep = [0.1, 0.15, 0.15][step]
        average = keep * average + (1 - keep) * want
    assert_allclose(layer.kernel.numpy(), want, atol=1e-4)
    assert_allclose(optimizer.averages()["kernel"], average, atol=1e-4)


def test_the_papers_rule_halves_on_a_small_gain_and_stops_at_the_fourth():
    config, history = TrainConfig(schedule="halving", learning_rate=8, patience=0), History()
    seen, rate = [], config.learning_rate
    for loss in [100, 99.6, 99.4, 90, 95, 94.9, 80, 80]:
        history.epochs.append({"loss": loss})
        rate *= history.rate_factor(config)
        seen.append(history.reason_to_stop(config) or rate)
    assert seen == [8, 8, 4, 4, 2, 1, 1, "the learning rate has been halved 4 times"]


def test_the_best_epoch_and_early_stopping_follow_select_by():
    history = History(
        [{"loss": 3, "cider": 0.5}, {"loss": 2, "cider": 0.4}, {"loss": 1, "cider": 0.3}]
    )
    by_cider, by_loss = (TrainConfig(select_by=by, patience=2) for by in ("cider", "loss"))
    assert (history.best_epoch(by_cider), history.best_epoch(by_loss)) == (1, 3)
    assert "`patience`" in history.reason_to_stop(by_cider)
    assert history.reason_to_stop(by_loss) is None


def test_self_critical_weights_are_rewards_less_greedy_and_the_end_token_counts(data):
    model = tiny.model()
    critic = SelfCritical(model, data, None, TrainConfig(samples=3, baseline="greedy"))

    def reward(text, ended=True):
        words = model.spec.vocabulary.encode(text.split()) + [END] * ended
        return critic.rewards([0], None, np.array([[words]])).item()

    assert reward("a red dog runs") > reward("a red dog runs", ended=False)
    assert reward("a red dog runs") > reward("a red dog runs on the") > reward("a white cat runs")

    batch = critic.batch(np.array([0, 5]), [0, 0])
    rewards = critic.rewards([0, 5], None, batch["words"].reshape(2, 3, -1)).ravel()
    baselines = (rewards - batch["weights"]).reshape(2, 3)
    assert_allclose(baselines, baselines[:, [0, 0, 0]], atol=1e-5)
    assert np.ptp(batch["weights"]) > 0

    by_others = SelfCritical(model, data, None, TrainConfig(samples=3))
    weights = by_others.batch(np.array([0, 5]), [0, 0])["weights"]
    assert weights[0] == pytest.approx(rewards[0] - np.mean(rewards[1:3]), abs=1e-5)


def test_a_comma_that_people_did_not_write_costs_reward(data):
    model = tiny.model()
    critic = SelfCritical(model, data, None, TrainConfig())
    critic._tokens = [*critic._tokens, ","]
    a, red, dog, runs = model.spec.vocabulary.encode(["a", "red", "dog", "runs"])
    words = [[a, red, dog, runs, END, PAD], [a, red, len(critic._tokens) - 1, dog, runs, END]]
    [[plain, with_comma]] = critic.rewards([0], None, np.array([words]))
    assert plain > with_comma


def test_self_critical_candidates_can_be_each_photos_own_beam(data):
    model, photos = tiny.model(), data.split("train")
    critic = SelfCritical(model, data, None, TrainConfig(samples=3, candidates="beam"))
    batch = critic.batch(np.array([0, 5]), [0, 0])
    beams = Decoder(model).n_best(
        data.features_of([photos[0], photos[5]]), DecodingOptions(allow_repeats=True), 3
    )
    assert [[word for word in row if word > UNKNOWN] for row in batch["words"]] == [
        model.spec.vocabulary.encode(caption.words) for beam in beams for caption in beam
    ]
    assert_allclose(batch["weights"].reshape(2, 3).sum(axis=1), 0, atol=1e-5)


def test_the_entropy_bonus_is_a_share_of_minus_the_log_probability(data):
    model, photos = tiny.model(), np.array([0, 5])
    without, with_bonus = (
        SelfCritical(model, data, None, TrainConfig(samples=3, candidates="beam", entropy=weight))
        .batch(photos, [0, 0])["weights"]
        .reshape(2, 3)
        for weight in (0, 0.1)
    )
    features = data.features_of([data.split("train")[i] for i in photos])
    beams = Decoder(model).n_best(features, DecodingOptions(allow_repeats=True), 3)
    bonus = -0.1 * np.array([[caption.log_prob for caption in beam] for beam in beams])
    others = (bonus.sum(axis=1, keepdims=True) - bonus) / 2
    assert_allclose(with_bonus - without, bonus - others, atol=1e-5)


_SENTENCES = st.lists(st.sampled_from(["a", "dog", "on", "grass"]), min_size=1, max_size=7)


@given(
    groups=st.lists(st.lists(_SENTENCES, min_size=1, max_size=3), min_size=2, max_size=4),
    captions=st.lists(_SENTENCES, min_size=1, max_size=3),
)
def test_the_consensus_is_cider_against_all_of_the_neighbours_references(groups, captions):
    cider = CiderD([*groups, *groups, [["cat"]]])  # Two photos have each n-gram of the groups.
    sizes = [len(group) for group in groups[:2]]
    each = [[cider.score(photo, caption) for caption in captions] for photo in (0, 1)]
    expected = np.average(each, axis=0, weights=sizes)
    assert_allclose(Consensus(cider).scores([0, 1], captions), expected, atol=1e-5)


def test_neighbours_are_the_likeliest_groups_and_give_half_of_the_reward(data):
    groups, synthetic = data.training_captions(), SyntheticFeatures(data)
    features = data.features_of(data.split("train"))[:2]
    covariance = synthetic.spread.T @ synthetic.spread
    covariance += 0.3 * np.diag(covariance).mean() * np.eye(len(covariance))
    gaps = features[:, None] - synthetic.predict(groups)
    distances = np.einsum("pgi,ij,pgj->pg", gaps, np.linalg.inv(covariance), gaps)
    nearest = Neighbours(synthetic, groups)(features, 4)
    found = np.sort(np.take_along_axis(distances, nearest, 1))
    assert_allclose(found, np.sort(distances)[:, :4], rtol=1e-3)

    model, caption = tiny.model(), [*groups[0][0].split(), "</s>"]
    words = np.array([[[*model.spec.vocabulary.encode(caption[:-1]), END]]] * 2)
    own, mixed = (
        SelfCritical(model, data, None, TrainConfig(neighbours=n)).rewards([0, 1], features, words)
        for n in (0, 4)
    )
    consensus = Consensus(CiderD(groups, lambda text: [*text.split(), "</s>"]))
    assert_allclose(2 * mixed - own, [consensus.scores(n, [caption]) for n in nearest], atol=1e-5)


def test_a_sample_cannot_be_made_unlikely_by_predicting_tokens_that_are_never_drawn(data):
    model = tiny.model()
    critic = SelfCritical(model, data, None, TrainConfig())
    batch = critic.batch(np.arange(3), [0, 0])
    before = model.cross_entropy(batch)["words"].values
    never = np.isin(np.arange(len(model.spec.vocabulary)), [PAD, START, UNKNOWN])
    model.readout.bias.assign(model.readout.bias + 9.0 * never)
    assert_allclose(model.cross_entropy(batch)["words"].values, before, atol=1e-5)


@pytest.mark.parametrize(
    "text",
    ["nonsense", "{}", '{"cluster": {"worker": ["a:1"]}, "task": {"type": "worker", "index": 1}}'],
)
def test_a_bad_tf_config_is_explained(text, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", text)
    with pytest.raises(TpgnError, match="TF_CONFIG must be"):
        distribution.choose_strategy()
