"""TPGN on photos: Fig. 1 of "A Neural-Symbolic Approach to Design of CAPTCHA"."""

from typing import Any

import keras
import tensorflow as tf

from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.models.tpgn_decoder import TPGNDecoder, Unbound
from tpgn_tf.models.word_captioner import WordCaptioner


@keras.saving.register_keras_serializable("tpgn_tf")
class TPGN(WordCaptioner):
    """Starts the decoder from Ŝ_0 = Cs (v - v̄), Eq. 10, with z = 0."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.image = self.image_projection(spec.config.d**2)
        self.decoder = TPGNDecoder(spec)

    @property
    def readout(self) -> Any:
        return self.decoder.deembedding

    def first_sentence(self, features: Any, seed: Any = None) -> tf.Tensor:
        """Ŝ_0."""
        return self.see(self.image, features, self.spec.config.d**2, seed)

    def call(self, inputs: Any) -> tf.Tensor:
        features, words = inputs
        return self.decoder(self.first_sentence(features), words)

    def unbind(self, features: Any, words: Any, seed: Any = None) -> Unbound:
        """The p, u and f from which each real word of `words` [batch, time] is predicted."""
        return self.decoder.unbind(self.first_sentence(features, seed), words)

    def outputs(self, features: Any, words: Any, seed: Any = None) -> tf.Tensor:
        return self.unbind(features, words, seed).filler

    def first_memory(self, features: Any) -> Any:
        return list(self.decoder.rnn.cell.initial_state(self.first_sentence(features)))

    def read_word(self, word: Any, memory: Any) -> tuple[tf.Tensor, Any]:
        return self.decoder.rnn.cell.call(self.decoder.embed(word), memory)
