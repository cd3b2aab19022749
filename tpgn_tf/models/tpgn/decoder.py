"""The part of TPGN that turns Ŝ_0 into words, which the image model and the autoencoder share."""

from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tpgn_tf.layers import TPGNRNN, GloveDeembedding
from tpgn_tf.models.base import built
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.models.tpgn.cells import create_cell
from tpgn_tf.models.word_captioner import drop_padding, shift_right

_CODE_BESIDE_CONTEXTS = 0.4  # Contexts tell most words apart, so a long code only adds noise.


class Unbound(NamedTuple):
    """For each real word in reading order: p [words, d], then u and f, each [words, d²]."""

    role: tf.Tensor
    unbinding: tf.Tensor
    filler: tf.Tensor


class TPGNDecoder(keras.layers.Layer):
    """The frozen word tables, and the cell in its `keras.layers.RNN`."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(name="decoder")
        assert spec.word_vectors is not None
        config, words = spec.config, len(spec.vocabulary)
        self.deembedding = built(
            GloveDeembedding(words, config.deembedding, config.gain, name="deembedding"),
            config.d**2,
        )
        self._code = _CODE_BESIDE_CONTEXTS if spec.word_vectors.context_width else 1.0
        self.glove = None  # When tied, the gates read the de-embedding's own table.
        if config.deembedding != "tied":
            glove = keras.layers.Embedding(words, spec.word_vectors.width, "zeros", name="glove")
            self.glove = built(glove)
            self.glove.trainable = False
        rnn = TPGNRNN(create_cell(config), return_sequences=True, name="rnn")
        self.rnn = built(rnn, None, self.embeddings.shape[1])
        self.built = True

    @property
    def embeddings(self) -> keras.Variable:
        """Weᵀ, the table that the gates read."""
        return self.deembedding.table if self.glove is None else self.glove.embeddings

    def set_glove(self, vectors: np.ndarray, seed: int) -> None:
        """Fills both tables from GloVe vectors, [vocabulary, width]."""
        self.deembedding.set_glove(vectors, seed, self._code)
        if self.glove is not None:
            self.embeddings.assign(vectors - vectors.mean(axis=0))

    def embed(self, words: Any) -> tf.Tensor:
        """We x."""
        return tf.gather(self.embeddings.value, words)

    def call(self, sentence: Any, words: Any, training: bool = False) -> tf.Tensor:
        """Maps Ŝ_0 [batch, d²] and words [batch, time] to the f of each, [batch, time, d²].

        Nothing is masked: padding comes last, so it cannot reach a real word.
        """
        state = list(self.rnn.cell.initial_state(sentence))
        return self.rnn(self.embed(shift_right(words)), initial_state=state, training=training)

    def step(self, word: Any, state: Any) -> tuple[tf.Tensor, list[Any]]:
        """Reads one word, and gives f and the new state."""
        filler, state = self.rnn.cell.call(self.embed(word), state)
        return filler, list(state)

    def unbind(self, sentence: Any, words: Any) -> Unbound:
        """The same, cell by cell, with what the cell held on the way."""
        cell, inputs = self.rnn.cell, self.embed(tf.transpose(shift_right(words)))

        def step(last: Any, embedding: Any) -> tuple[Any, list[Any]]:
            filler, state = cell.call(embedding, last[1])
            return filler, list(state)

        fillers, states = tf.scan(step, inputs, (sentence, list(cell.initial_state(sentence))))
        role, filler = (
            drop_padding(tf.transpose(x, [1, 0, 2]), words) for x in (states[2], fillers)
        )
        return Unbound(role, cell.unbinding_cell.unbinding_vector(role), filler)
