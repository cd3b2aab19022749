"""R-RNN's baseline: Eq. 2-3 of "The Syntactic Mechanism Behind Image Captioning"."""

from typing import Any

import keras
import tensorflow as tf

from tpgn_tf.models.base import built
from tpgn_tf.models.recurrence import drop_padding, shift_right
from tpgn_tf.models.rrnn.word_memory import WordMemory
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.models.word_captioner import WordCaptioner


@keras.saving.register_keras_serializable("tpgn_tf")
class VanillaRNN(WordCaptioner):
    """A sigmoid RNN that sees the photo at every step, with y_t = softmax(W^yh h_t), Eq. 3."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        units, words = spec.config.units, len(spec.vocabulary)
        self.image = self.image_projection(units)
        self.word_memory = WordMemory(words, units)
        self.word_logits = built(keras.layers.Dense(words, name="word_logits"), units)

    @property
    def readout(self) -> Any:
        return self.word_logits

    def outputs(self, features: Any, words: Any, seed: Any = None) -> tf.Tensor:
        photo = self.project(self.image, features, self.spec.config.units, seed)
        return drop_padding(self.word_memory(shift_right(words), photo), words)

    def first_memory(self, features: Any, seed: Any = None) -> Any:
        photo = self.project(self.image, features, self.spec.config.units, seed)
        return photo, tf.zeros_like(photo)

    def read_word(self, word: Any, memory: Any) -> tuple[tf.Tensor, Any]:
        photo, state = memory
        state = self.word_memory.read(word, photo, state)
        return state, (photo, state)

    def named_values(self, output: Any, memory: Any) -> dict[str, tf.Tensor]:
        return {"h": output}
