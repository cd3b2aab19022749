import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, log_softmax

from tests import equations, tiny
from tpgn_tf import layers

D, WIDTH, WORDS = 3, 4, 11
GLOVE = np.random.default_rng(1).normal(2, 1, (WORDS, WIDTH))


def draw(*widths):
    random = np.random.default_rng(2)
    return [random.standard_normal((1, width)).astype(np.float32) for width in widths]


def built(layer, width):
    layer.build((None, width))
    return tiny.randomize(layer)


def test_matrix_lstm_cell_is_eq_4_to_9():
    cell = built(layers.MatrixLSTMCell(D), D + WIDTH)
    p, e, s, c = draw(D, WIDTH, D * D, D * D)
    output, state = cell(np.hstack([p, e]), [s, c])
    want = equations.eq_4_to_9(equations.arrays(cell), p[0], e[0], s.reshape(D, D), c.reshape(D, D))
    assert_allclose(np.reshape(state, (2, D, D)), want, atol=1e-5)
    assert_allclose(output, state[0])


def test_unbinding_lstm_cell_is_eq_11_to_16_and_18():
    cell = built(layers.UnbindingLSTMCell(D), D * D + WIDTH)
    s, e, p, c = draw(D * D, WIDTH, D, D)
    u, state = cell(np.hstack([s, e]), [p, c])
    want = equations.eq_11_to_16(equations.arrays(cell), s.reshape(D, D), e[0], p[0], c[0])
    assert_allclose(np.reshape(state, (2, D)), want, atol=1e-5)
    assert_allclose(u[0], equations.eq_18(equations.arrays(cell), want[0]), atol=1e-5)


@pytest.mark.parametrize("d", [2, 25])
def test_unbinding_is_the_literal_block_diagonal_product(d):
    s, u = np.random.default_rng(0).uniform(-1, 1, (2, 2, 3, d * d)).astype(np.float32)
    filler = layers.BlockDiagUnbind()([s, u])
    for place in np.ndindex(2, 3):
        assert_allclose(filler[place], equations.eq_17(s[place].reshape(d, d), u[place]), atol=1e-5)


def test_feature_projection_is_eq_10():
    features = np.random.default_rng(0).normal(3, 2, (5000, WIDTH)).astype(np.float32)
    layer = built(layers.FeatureProjection(D * D), WIDTH)
    layer.adapt(features)
    weights = equations.arrays(layer)
    assert_allclose(weights["mean"], features.mean(axis=0), atol=1e-4)
    assert_allclose(weights["scale"], (features - features.mean(axis=0)).std(), atol=1e-4)
    assert_allclose(layer(features[:1])[0], equations.eq_10(weights, features[0]), atol=1e-5)


@pytest.mark.parametrize(
    ("form", "trained"),
    [("glove_code", {"bias", "log_gain"}), ("tied", {"bias"}), ("learned", {"bias", "table"})],
)
def test_deembedding_is_eq_19(form, trained):
    layer = built(layers.GloveDeembedding(WORDS, form), D * D)
    [f] = draw(D * D)
    assert_allclose(
        log_softmax(layer(f)[0]), equations.eq_19(equations.arrays(layer), f[0]), atol=1e-5
    )
    assert {weight.name for weight in layer.trainable_weights} == trained


def test_tied_table_is_glove_with_zero_mean():
    table = np.array(layers.GloveDeembedding.from_glove(GLOVE, WIDTH, form="tied").table)
    assert_allclose(table, GLOVE - GLOVE.mean(axis=0), atol=1e-6)


def test_coded_table_is_a_rotation_of_unit_glove_beside_a_code():
    def table(width, seed=0):
        return np.array(layers.GloveDeembedding.from_glove(GLOVE, width, seed).table)

    unit = GLOVE - GLOVE.mean(axis=0)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    unit -= unit.mean(axis=0)
    assert_allclose(table(WIDTH) @ table(WIDTH).T, unit @ unit.T, atol=1e-5)
    # Codes of 621 values are all but orthogonal, so they add the centred identity.
    assert_allclose(table(625) @ table(625).T - unit @ unit.T, np.eye(WORDS) - 1 / WORDS, atol=0.15)
    assert_allclose(table(625).mean(axis=0), 0, atol=1e-6)
    assert (table(9) == table(9)).all() and (table(9) != table(9, seed=1)).any()
    with pytest.raises(ValueError, match="more than d²"):
        table(WIDTH - 1)


def test_a_shorter_code_leaves_more_of_a_row_to_glove():
    layer = built(layers.GloveDeembedding(WORDS), 625)
    layer.set_glove(GLOVE, code=0.5)
    short = np.array(layer.table)
    layer.set_glove(GLOVE, code=0)
    bare = np.array(layer.table)
    # A row's squared length stays 2, and the code's share of it is 0.25 / 1.25.
    codes = short @ short.T - 0.8 * bare @ bare.T
    assert_allclose(codes, 0.4 * (np.eye(WORDS) - 1 / WORDS), atol=0.06)


def test_sigmoid_cell_and_grammar_memory_are_eq_2_and_4():
    memory = built(layers.GrammarMemory(tags=5, units=WIDTH), None)
    w, [parent] = equations.arrays(memory), draw(WIDTH)
    want = expit(w["embeddings"][2] + parent[0] @ w["kernel"] + w["bias"])
    assert_allclose(memory([np.array([2]), parent])[0], want, atol=1e-5)
    assert_allclose(memory.cell(w["embeddings"][2:3], [parent])[0][0], want, atol=1e-5)


def test_joined_cell_runs_in_a_keras_rnn_and_skips_masked_steps():
    cell = layers.TPGNCell(D, layers.GloveDeembedding(WORDS))
    rnn = keras.layers.RNN(cell, return_sequences=True)
    rnn.build((None, None, WIDTH))
    tiny.randomize(rnn)
    [s], embeddings = draw(D * D), np.random.default_rng(3).normal(size=(1, 5, WIDTH))
    mask = np.array([True, False, True, True, False])
    start = list(cell.initial_state(keras.ops.array(s)))
    logits = rnn(keras.ops.array(embeddings, "float32"), initial_state=start, mask=mask[None])
    want = [
        equations.eq_19(equations.arrays(cell.deembedding), f)
        for _, f in equations.tpgn_cell(cell, s[0], embeddings[0, mask])
    ]
    assert_allclose(log_softmax(np.array(logits)[0, mask], axis=1), want, atol=1e-5)


def test_a_users_own_model_of_every_layer_trains_and_survives_a_keras_file(tmp_path):
    features, words = keras.Input((6,)), keras.Input((None,), dtype="int32")
    embedded = keras.layers.Embedding(WORDS, 12, mask_zero=True)(words)

    def rnn(cell, **options):
        return keras.layers.RNN(cell, return_sequences=True)(embedded, **options)

    joined = layers.TPGNCell(D, layers.GloveDeembedding.from_glove(GLOVE, D * D))
    start = list(joined.initial_state(layers.FeatureProjection(D * D)(features)))
    filler = layers.BlockDiagUnbind()(
        [rnn(layers.MatrixLSTMCell(D)), rnn(layers.UnbindingLSTMCell(D))]
    )
    tree = layers.GrammarMemory(WORDS, 12)([words, rnn(layers.SigmoidRNNCell(12))])
    logits = keras.layers.Add()(
        [
            rnn(joined, initial_state=start),
            layers.GloveDeembedding.from_glove(GLOVE, D * D, form="tied")(filler),
            keras.layers.Dense(WORDS)(tree),
        ]
    )
    model = keras.Model([features, words], logits)
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    inputs = [np.ones((2, 6), np.float32), np.array([[4, 5, 6], [7, 0, 0]])]
    before = np.array(model(inputs))
    model.fit(inputs, inputs[1], verbose=0)
    model.save(tmp_path / "own.keras")
    assert np.abs(model(inputs) - before).max() > 1e-4
    assert_allclose(
        keras.models.load_model(tmp_path / "own.keras")(inputs), model(inputs), atol=1e-6
    )
