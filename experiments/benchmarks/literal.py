"""Eq. 17 exactly as printed, against which the tuned path is timed and tested."""

import math
from typing import Any

import keras
import tensorflow as tf

from tpgn_tf.layers import BlockDiagUnbind


@keras.saving.register_keras_serializable("tpgn_tf")
class LiteralUnbind(BlockDiagUnbind):
    """Builds the d²×d² matrix S for every row. As a TPGN's `cell`, it runs step by step."""

    def call(self, inputs: Any) -> Any:
        sentence, unbinding = inputs
        d = math.isqrt(sentence.shape[-1])
        blocks = tf.eye(d)[:, None, :, None] * tf.reshape(sentence, [-1, 1, d, 1, d])
        return tf.linalg.matvec(tf.reshape(blocks, [-1, d * d, d * d]), unbinding)
