import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from tests import tiny
from tpgn_tf import layers

D, WIDTH = 3, 4
RANDOM = np.random.default_rng(0)
INPUTS = RANDOM.standard_normal((3, WIDTH), np.float32)[RANDOM.integers(3, size=(2, 5))]
STATE = [RANDOM.standard_normal((2, n), np.float32) for n in (D * D, D * D, D, D)]


def run(rnn, **options):
    """The outputs, and the gradients of the inputs, the first state and the weights."""
    given = [tf.constant(x) for x in (INPUTS, *STATE)]
    with tf.GradientTape() as tape:
        tape.watch(given)
        outputs = rnn(given[0], initial_state=given[1:], **options)
        loss = sum(tf.reduce_sum(tf.sin(x)) for x in outputs)
    return [*outputs, *tape.gradient(loss, [*given, *(w.value for w in rnn.trainable_weights)])]


def both(cell, **options):
    cell.build((None, WIDTH))
    tiny.randomize(cell)
    return [kind(cell, return_state=True, **options) for kind in (layers.TPGNRNN, keras.layers.RNN)]


@pytest.mark.parametrize("sequences", [True, False])
@pytest.mark.parametrize("compiled", [True, False])
def test_the_fused_loop_gives_the_cells_outputs_and_every_gradient(
    sequences, compiled, monkeypatch
):
    cell = layers.TPGNCell(D, layers.GloveDeembedding(7, "learned") if sequences else None)
    fused, plain = both(cell, return_sequences=sequences)
    want = run(plain)
    monkeypatch.setattr(keras.layers.RNN, "inner_loop", None)
    got = tf.function(run, autograph=False)(fused) if compiled else run(fused)
    for ours, theirs in zip(got, want, strict=True):
        assert np.abs(theirs).max() > 1e-3
        assert_allclose(ours, theirs, atol=1e-4)


def test_on_a_gpu_the_fused_loop_takes_no_fingerprints(monkeypatch):
    fused, plain = both(layers.TPGNCell(D))
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind=None: ["GPU:0"])
    monkeypatch.setattr(tf, "fingerprint", None)
    for ours, theirs in zip(run(fused), run(plain), strict=True):
        assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("case", ["mask", "go_backwards"])
def test_what_it_cannot_fuse_runs_step_by_step(case):
    ours, plain = both(layers.TPGNCell(D), go_backwards=case == "go_backwards")
    mask = tf.sequence_mask([2, 5]) if case == "mask" else None
    assert_allclose(run(ours, mask=mask)[0], run(plain, mask=mask)[0], atol=1e-6)


def halving(base):
    @functools.wraps(base.call)
    def call(*arguments, **options):
        return keras.tree.map_structure(lambda x: x / 2, base.call(*arguments, **options))

    kind = type(f"Halving{base.__name__}", (base,), {"call": call})
    return keras.saving.register_keras_serializable("tests")(kind)


@pytest.mark.parametrize(
    "base",
    [layers.TPGNCell, layers.MatrixLSTMCell, layers.UnbindingLSTMCell, layers.BlockDiagUnbind],
)
def test_an_overridden_call_is_what_is_trained_and_what_decodes(base, tmp_path):
    model, features = tiny.model(cell=halving(base).__name__), tiny.features(1)
    batch = {"features": features, "words": np.array([[5, 4, 6]], np.int32)}
    loss = model.cross_entropy(batch)["words"].values
    assert np.abs(loss - tiny.model().cross_entropy(batch)["words"].values).max() > 0.01
    state = model.start(features, 3)
    for word, cost in zip(batch["words"].T, loss, strict=True):
        log_probs, state = model.predict_action(state)
        state, _ = model.take_action(state, tf.constant(word))
        assert_allclose(log_probs[0, word[0]], -cost, atol=1e-5)

    alone = keras.Sequential([keras.Input((None, WIDTH)), model.decoder.rnn])
    alone.save(tmp_path / "own.keras")
    assert_allclose(
        keras.models.load_model(tmp_path / "own.keras")(INPUTS), alone(INPUTS), atol=1e-6
    )
