import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy.special import log_softmax

from tests import equations, tiny
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.experiments.benchmarks.tensorflow_jobs import LiteralUnbind
from tpgn_tf.models import storage, weights
from tpgn_tf.models.examples import Examples, batch_signature
from tpgn_tf.text.vocabulary import END, UNKNOWN, Vocabulary
from tpgn_tf.training.config import TrainConfig
from tpgn_tf.training.step import Loss, TrainStep
from tpgn_tf.word_vectors.record import WordVectors

SENTENCES = [[4, 9, 3, 7, END], [5, END], [8, 8, 6, END]]
EXAMPLES = Examples(tiny.features(3), range(3), SENTENCES)
BATCH = EXAMPLES.batch(np.arange(3))


@pytest.mark.parametrize("form", ["glove_code", "tied", "learned"])
def test_tpgn_gives_the_equations_probabilities_from_v(form):
    model = tiny.model(deembedding=form)
    in_keras_rnn = log_softmax(model([BATCH["features"], BATCH["words"]]), axis=-1)
    costs = []
    for row, words in enumerate(SENTENCES):
        _, want = equations.tpgn(model, BATCH["features"][row], words)
        assert_allclose(in_keras_rnn[row, : len(words)], want, atol=1e-5)
        costs += list(-want[range(len(words)), words])
    assert_allclose(model.cross_entropy(BATCH)["words"].values, costs, atol=1e-5)


@pytest.mark.parametrize("use_image", [True, False])
def test_vanilla_rnn_is_eq_2_and_3(use_image):
    model = tiny.model("rnn", use_image=use_image)
    want = np.concatenate(
        [
            equations.vanilla_rnn(model, v, s)
            for v, s in zip(BATCH["features"], SENTENCES, strict=True)
        ]
    )
    assert_allclose(model.cross_entropy(BATCH)["words"].values, want, atol=1e-5)


@pytest.mark.parametrize("form", ["glove_code", "learned"])
def test_the_tuned_loss_and_gradients_are_those_of_the_literal_form(form):
    def loss_and_gradients(model):
        @tf.function(input_signature=[batch_signature(BATCH)], autograph=False)
        def compute(batch):
            with tf.GradientTape() as tape:
                loss = Loss(model, TrainConfig())(batch, tf.constant([1, 2], tf.int64))[
                    "cross_entropy"
                ]
            return [loss, *tape.gradient(loss, [w.value for w in model.trainable_weights])]

        return compute(BATCH)

    tuned = loss_and_gradients(tiny.model(deembedding=form))
    literal = loss_and_gradients(tiny.model(deembedding=form, cell=LiteralUnbind.__name__))
    for got, want in zip(tuned, literal, strict=True):
        assert np.abs(want).max() > 1e-3
        assert_allclose(got, want, atol=1e-4)


@pytest.mark.parametrize("architecture", ["tpgn", "cnn_lstm", "rnn"])
def test_decoding_step_by_step_scores_as_training_does(architecture):
    model = tiny.model(architecture)
    model.readout.bias.assign(
        model.readout.bias + 2.0 * (np.arange(len(model.spec.vocabulary)) == END)
    )
    features = tiny.features(4)
    captions = Decoder(model).best(features, DecodingOptions(beam_size=4))
    sentences = [[*model.spec.vocabulary.encode(c.words), END][:30] for c in captions]
    values, rows = model.cross_entropy(Examples(features, range(4), sentences).batch(np.arange(4)))[
        "words"
    ]
    assert_allclose([c.log_prob for c in captions], -np.bincount(rows, values), atol=1e-4)


@pytest.mark.parametrize("decoder", ["beam", "sample"])
def test_special_tokens_are_never_emitted_even_when_they_score_highest(decoder):
    model = tiny.model()
    model.readout.bias.assign(50.0 * (np.arange(len(model.spec.vocabulary)) <= UNKNOWN))
    options = DecodingOptions(decoder, max_length=5)
    found = Decoder(model).search(tiny.features(6), options, np.zeros((6, 5), "f4"))
    actions = found.actions.numpy()[:, 0]
    assert (actions[:, 0] > UNKNOWN).all() and (actions[:, 1] == END).all()


@pytest.mark.parametrize("architecture", ["tpgn", "autoencoder"])
@pytest.mark.parametrize("form", ["glove_code", "tied"])
def test_a_step_moves_every_weight_but_glove_and_the_features_mean(architecture, form):
    model = tiny.model(architecture, deembedding=form)
    frozen = {"decoder/deembedding/table", "decoder/glove/embeddings", "image/mean", "image/scale"}
    before = weights.values(model)
    TrainStep(model, TrainConfig(), tf.distribute.get_strategy(), 10)(EXAMPLES.batch, np.arange(3))
    moved = {name for name, now in weights.values(model).items() if (now != before[name]).any()}
    assert moved == set(before) - frozen


def test_autoencoder_decodes_from_z_and_ignores_padding():
    model = tiny.model("autoencoder")
    z = model.encode(BATCH["words"])
    assert_allclose(z[1], model.encode(np.array(SENTENCES[1:2]))[0], atol=1e-6)
    embeddings = model.decoder.embeddings.numpy()[[1, 5]]
    fillers = [f for _, f in equations.tpgn_cell(model.decoder.rnn.cell, z[1].numpy(), embeddings)]
    want = [equations.eq_19(equations.arrays(model.decoder.deembedding), f) for f in fillers]
    assert_allclose(log_softmax(model(BATCH["words"])[1, :2], axis=1), want, atol=1e-5)
    assert_allclose(
        model.cross_entropy(BATCH)["words"].values[5:7], [-want[0][5], -want[1][END]], atol=1e-5
    )


def test_parameter_count_at_the_papers_size():
    words = Vocabulary(map(str, range(8787)))
    spec = tiny.spec(d=25, vocabulary=words, feature_width=2048, word_vectors=WordVectors(50))
    count = sum(np.prod(w.shape, dtype=int) for w in storage.create(spec).trainable_weights)
    image, sentence = 2049 * 625, (25 + 50 + 625 + 1) * 4 * 625
    roles = 4 * 25 + (50 + 25 + 1) * 4 * 25 + 26 * 625
    assert count == image + sentence + roles + 8791 + 1 == 3_065_867


@pytest.mark.parametrize("rows", [3, 40])
def test_a_search_gets_the_same_logits_without_onednn(rows, monkeypatch):
    monkeypatch.setattr("tpgn_tf.runtime.uses_onednn", lambda: False)
    model, fillers = tiny.model(), np.random.default_rng(0).standard_normal((rows, 9), np.float32)
    assert_allclose(model.step_logits(fillers), model.readout(fillers), atol=1e-5)
