"""TPGN's pretraining: Fig. 3 of "A Neural-Symbolic Approach to Design of CAPTCHA"."""

from typing import Any

import keras
import tensorflow as tf

from tpgn_tf.data.vocabulary import PAD
from tpgn_tf.models.captioner import SentenceModel, Surprisal, built, dropout, log_shares
from tpgn_tf.models.examples import Examples
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.models.tpgn_decoder import TPGNDecoder
from tpgn_tf.models.word_captioner import word_surprisal


@keras.saving.register_keras_serializable("tpgn_tf")
class SentenceAutoencoder(SentenceModel):
    """An LSTM reads a sentence into z, and TPGN's decoder writes it again from Ŝ_0 = z.

    Args:
      spec: The model's description.
      decoder: An image model's decoder, to train that very object. By default, a new one.
    """

    def __init__(self, spec: ModelSpec, decoder: TPGNDecoder | None = None) -> None:
        super().__init__(spec)
        self.decoder = decoder or TPGNDecoder(spec)
        encoder = keras.layers.LSTM(spec.config.d**2, return_sequences=True, name="encoder")
        self.encoder = built(encoder, None, self.decoder.embeddings.shape[1])

    def encode(self, words: Any) -> tf.Tensor:
        """z [batch, d²]: the encoder's output at each sentence's last word."""
        last = tf.maximum(tf.math.count_nonzero(words != PAD, axis=1) - 1, 0)
        return tf.gather(self.encoder(self.decoder.embed(words)), last, batch_dims=1)

    def call(self, words: Any) -> tf.Tensor:
        return self.decoder(self.encode(words), words)

    def logits(self, z: Any, words: Any, seed: Any = None) -> tf.Tensor:
        """The logits of each real word given z and the words before it, [real words, V]."""
        filler = self.decoder.unbind(z, words).filler
        return self.decoder.deembedding.call(dropout(filler, self.spec.config.dropout, seed, 1))

    def surprisal(self, batch: dict[str, Any], seed: Any = None) -> dict[str, Surprisal]:
        words = batch["words"]
        return {"words": word_surprisal(self.logits(self.encode(words), words, seed), words)}

    def start_from_counts(self, examples: Examples) -> None:
        shares = log_shares(examples.words.values, len(self.spec.vocabulary))
        self.decoder.deembedding.bias.assign(shares)
