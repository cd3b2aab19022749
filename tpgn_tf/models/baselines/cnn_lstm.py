"""TPGN's baseline: Vinyals et al., "Show and Tell: A Neural Image Caption Generator"."""

from typing import Any

import keras
import tensorflow as tf

from tpgn_tf.models.base import built, dropout
from tpgn_tf.models.recurrence import drop_padding, shift_right
from tpgn_tf.models.role_captioner import RoleCaptioner
from tpgn_tf.models.spec import ModelSpec


@keras.saving.register_keras_serializable("tpgn_tf")
class CNNLSTM(RoleCaptioner):
    """A stock LSTM that reads the photo once, as if it were the word before the start token.

    It has no tensor product, so one half of its state h stands for S, and the other for u.
    """

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        units, words = spec.config.units, len(spec.vocabulary)
        start = keras.initializers.RandomNormal(stddev=0.5)
        self.image = self.image_projection(units)
        self.embedding = built(keras.layers.Embedding(words, units, start, name="embedding"))
        self.lstm = built(keras.layers.LSTM(units, return_sequences=True, name="lstm"), None, units)
        self.word_logits = built(keras.layers.Dense(words, name="word_logits"), units)

    @property
    def readout(self) -> Any:
        return self.word_logits

    def outputs(self, features: Any, words: Any, seed: Any = None) -> tf.Tensor:
        config = self.spec.config
        photo = self.project(self.image, features, config.units, seed)
        embeddings = dropout(self.embedding(shift_right(words)), config.dropout, seed, stream=2)
        # cuDNN is for training alone: an export that held it would run on no CPU.
        self.lstm.use_cudnn = False if seed is None else "auto"
        return drop_padding(self.lstm(tf.concat([photo[:, None], embeddings], 1))[:, 1:], words)

    def read_words(self, features: Any, words: Any, seed: Any = None) -> dict[str, tf.Tensor]:
        output = self.outputs(features, words, seed)
        content, role = self.split([output])
        return {"output": output, "S": content, "u": role}

    def first_memory(self, features: Any, seed: Any = None) -> Any:
        photo = self.project(self.image, features, self.spec.config.units, seed)
        return self.lstm.cell.call(photo, [tf.zeros_like(photo)] * 2)[1]

    def read_word(self, word: Any, memory: Any) -> tuple[tf.Tensor, Any]:
        return self.lstm.cell.call(self.embedding.call(word), memory)

    def named_values(self, output: Any, memory: Any) -> dict[str, tf.Tensor]:
        return {"h": memory[0], "c": memory[1], "u": self.split(memory)[1]}

    def split(self, memory: Any) -> tuple[tf.Tensor, tf.Tensor]:
        half = self.spec.config.units // 2
        return memory[0][:, :half], memory[0][:, half:]

    def emit(self, content: Any, role: Any) -> tf.Tensor:
        return tf.concat([content, role], 1)

    def with_content(self, memory: Any, content: Any) -> Any:
        return [self.emit(content, self.split(memory)[1]), memory[1]]
