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
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.text.vocabulary import END, PAD, START, UNKNOWN
from tpgn_tf.training import distribution
from tpgn_tf.training.config import TrainConfig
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
        return critic.reward(
            0, np.array(model.spec.vocabulary.encode(text.split()) + [END] * ended)
        )

    assert reward("a red dog runs") > reward("a red dog runs", ended=False)
    assert reward("a red dog runs") > reward("a red dog runs on the") > reward("a white cat runs")

    batch = critic.batch(np.array([0, 5]), [0, 0])
    rewards = list(map(critic.reward, [0, 0, 0, 5, 5, 5], batch["words"]))
    baselines = (rewards - batch["weights"]).reshape(2, 3)
    assert_allclose(baselines, baselines[:, [0, 0, 0]], atol=1e-5)
    assert np.ptp(batch["weights"]) > 0

    by_others = SelfCritical(model, data, None, TrainConfig(samples=3))
    weights = by_others.batch(np.array([0, 5]), [0, 0])["weights"]
    assert weights[0] == pytest.approx(rewards[0] - np.mean(rewards[1:3]), abs=1e-5)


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
