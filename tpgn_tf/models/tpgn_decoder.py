"""The part of TPGN that turns Ŝ_0 into words, which the image model and the autoencoder share."""

from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tpgn_tf.data.vocabulary import PAD
from tpgn_tf.layers import GloveDeembedding, TPGNCell
from tpgn_tf.models import tpgn_unrolling
from tpgn_tf.models.captioner import built
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.models.word_captioner import previous_words

_CODE_BESIDE_CONTEXTS = 0.4  # Contexts tell most words apart, so a long code only adds noise.


class Unbound(NamedTuple):
    """For each real word in reading order: p [words, d], then u and f, each [words, d²]."""

    role: tf.Tensor
    unbinding: tf.Tensor
    filler: tf.Tensor


class TPGNDecoder(keras.layers.Layer):
    """The frozen word tables, and a `TPGNCell` in a `keras.layers.RNN`."""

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
        cell = TPGNCell(config.d, None, config.spread, config.bias_spread, name="cell")
        rnn = keras.layers.RNN(cell, return_sequences=True, name="rnn")
        rnn.supports_masking = True  # Keras 3.16 applies the mask, then warns unless told this.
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

    def call(self, sentence: Any, words: Any) -> tf.Tensor:
        """Maps Ŝ_0 [batch, d²] and words [batch, time] to their logits, cell by cell."""
        fillers = self.rnn(
            self.embed(previous_words(words)),
            initial_state=list(self.rnn.cell.initial_state(sentence)),
            mask=words != PAD,
        )
        return self.deembedding(fillers)

    def unbind(self, sentence: Any, words: Any) -> Unbound:
        """The same maths as `call` up to f, arranged for speed, for the real words alone."""
        cell, read = self.rnn.cell, tf.transpose(previous_words(words))
        sentences, roles = tpgn_unrolling.unroll(cell, sentence, read, self.embeddings.value)
        real = tf.where(words != PAD)[:, ::-1]  # Time comes first there.
        role = tf.gather_nd(roles, real)
        unbinding = cell.unbinding_cell.unbinding_vector(role)
        filler = cell.unbind.call([tf.gather_nd(sentences, real), unbinding])
        return Unbound(role, unbinding, filler)
