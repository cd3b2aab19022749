"""TPGN exactly as printed, against which the tuned path is timed and tested."""

import math
from typing import Any

import tensorflow as tf

from tpgn_tf.layers import BlockDiagUnbind
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.models.tpgn import TPGN
from tpgn_tf.models.word_captioner import previous_words, real_words


class LiteralUnbind(BlockDiagUnbind):
    """Eq. 17 with the d²×d² matrix S built for every row."""

    def call(self, inputs: Any) -> Any:
        sentence, unbinding = inputs
        d = math.isqrt(sentence.shape[-1])
        blocks = tf.eye(d)[:, None, :, None] * tf.reshape(sentence, [-1, 1, d, 1, d])
        return tf.linalg.matvec(tf.reshape(blocks, [-1, d * d, d * d]), unbinding)


class LiteralTPGN(TPGN):
    """Runs that unbinding inside the cell, and the cell in `keras.layers.RNN`."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        vars(self.decoder.rnn.cell)["unbind"] = LiteralUnbind()  # A built layer refuses setattr.

    def outputs(self, features: Any, words: Any, seed: Any = None) -> tf.Tensor:
        decoder = self.decoder
        state = decoder.rnn.cell.initial_state(self.first_sentence(features, seed))
        fillers = decoder.rnn(decoder.embed(previous_words(words)), initial_state=list(state))
        return real_words(fillers, words)
