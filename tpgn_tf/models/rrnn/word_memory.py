"""The word memory of "The Syntactic Mechanism Behind Image Captioning": Eq. 2 and Eq. 6."""

from typing import Any

import keras
import tensorflow as tf

from tpgn_tf.layers import SigmoidRNNCell
from tpgn_tf.models.base import built


class WordMemory(keras.layers.Layer):
    """s_t = σ(W_W w_t + W_S s_{t-1} + photo), from s = 0. The photo's term is [batch, units]."""

    def __init__(self, words: int, units: int) -> None:
        super().__init__(name="word_memory")
        start = keras.initializers.RandomNormal(stddev=1.0)
        self.embedding = built(keras.layers.Embedding(words, units, start, name="embedding"))
        cell = SigmoidRNNCell(units, name="word_cell")
        self.rnn = built(keras.layers.RNN(cell, return_sequences=True, name="rnn"), None, units)
        self.built = True

    def call(self, words: Any, photo: Any) -> tf.Tensor:
        """The state after each of `words` [batch, time]: [batch, time, units]."""
        return self.rnn(self.embedding(words) + photo[:, None])

    def read(self, word: Any, photo: Any, state: Any) -> tf.Tensor:
        """The state after one more word, [batch]."""
        return self.rnn.cell.call(self.embedding.call(word) + photo, [state])[0]
