"""TPGN on photos: Fig. 1 of "A Neural-Symbolic Approach to Design of CAPTCHA"."""

from typing import Any

import keras
import tensorflow as tf

from tpgn_tf import runtime
from tpgn_tf.layers.tpgn_cell import TPGNState
from tpgn_tf.models.base import Edit, Origin
from tpgn_tf.models.examples import Examples
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.models.tpgn import image_start
from tpgn_tf.models.tpgn.autoencoder import SentenceAutoencoder
from tpgn_tf.models.tpgn.decoder import TPGNDecoder, Unbound
from tpgn_tf.models.tpgn.first_tables import first_decoder
from tpgn_tf.models.tpgn.intervention import EditedTPGN
from tpgn_tf.models.word_captioner import WordCaptioner, drop_padding

_FEW_ROWS = 24


@keras.saving.register_keras_serializable("tpgn_tf")
class TPGN(WordCaptioner):
    """Starts the decoder from Ŝ_0 = Cs (v - v̄), Eq. 10, with z = 0.

    Args:
      decoder: The autoencoder's decoder, to train that very object. By default, a new one.
    """

    def __init__(self, spec: ModelSpec, decoder: TPGNDecoder | None = None) -> None:
        super().__init__(spec)
        self.image = self.image_projection(spec.config.d**2)
        self.decoder = decoder or TPGNDecoder(spec)

    @classmethod
    def for_training(cls, spec: ModelSpec, origin: Origin) -> "TPGN":
        return cls(*first_decoder(spec, origin)).completed()

    def start_image(self, origin: Origin, examples: Examples) -> None:
        wanted = origin.image_start == "regression"
        if wanted and self.image is not None and isinstance(origin.parent, SentenceAutoencoder):
            image_start.regress(self.image, origin.parent, examples)
        else:
            super().start_image(origin, examples)

    @property
    def readout(self) -> Any:
        return self.decoder.deembedding

    def step_logits(self, output: Any) -> tf.Tensor:
        """Without oneDNN, a few rows times a transposed table are far quicker one by one."""
        layer = self.readout
        if runtime.uses_onednn():
            return layer.call(output)
        return tf.cond(
            tf.shape(output)[0] <= _FEW_ROWS,
            lambda: tf.linalg.matvec(layer.table.value, layer.scaled(output)) + layer.bias,
            lambda: layer.call(output),
        )

    def first_sentence(self, features: Any, seed: Any = None) -> tf.Tensor:
        """Ŝ_0."""
        return self.project(self.image, features, self.spec.config.d**2, seed)

    def unbind(self, features: Any, words: Any) -> Unbound:
        """The p, u and f from which each real word of `words` [batch, time] is predicted."""
        return self.decoder.unbind(self.first_sentence(features), words)

    def outputs(self, features: Any, words: Any, seed: Any = None) -> tf.Tensor:
        fillers = self.decoder.call(self.first_sentence(features, seed), words, seed is not None)
        return drop_padding(fillers, words)

    def first_memory(self, features: Any, seed: Any = None) -> Any:
        return list(self.decoder.rnn.cell.initial_state(self.first_sentence(features, seed)))

    def read_word(self, word: Any, memory: Any) -> tuple[tf.Tensor, Any]:
        return self.decoder.step(word, memory)

    def named_values(self, output: Any, memory: Any) -> dict[str, tf.Tensor]:
        state, square = TPGNState(*memory), [-1, self.spec.config.d, self.spec.config.d]
        return {
            "S": tf.reshape(state.sentence, square),
            "c1": tf.reshape(state.sentence_memory, square),
            "p": state.role,
            "c2": state.role_memory,
            "u": self.decoder.rnn.cell.unbinding_cell.unbinding_vector(state.role),
            "f": output,
        }

    def edited(self, edit: Edit) -> EditedTPGN:
        return EditedTPGN(self, edit)
