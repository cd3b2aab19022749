"""TPGN's pretraining: Fig. 3 of "A Neural-Symbolic Approach to Design of CAPTCHA"."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tpgn_tf.models.base import Origin, SentenceModel, Surprisal, built, dropout, log_shares
from tpgn_tf.models.examples import Examples
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.models.tpgn.decoder import TPGNDecoder
from tpgn_tf.models.tpgn.first_tables import first_decoder
from tpgn_tf.models.word_captioner import WordCaptioner, drop_padding, word_surprisal
from tpgn_tf.text.vocabulary import END, PAD, UNKNOWN

WORDS = tf.TensorSpec([None, None], tf.int32)


@keras.saving.register_keras_serializable("tpgn_tf")
class SentenceAutoencoder(SentenceModel):
    """An LSTM reads a sentence into z, and TPGN's decoder writes it again from Ŝ_0 = z.

    Args:
      decoder: An image model's decoder, to train that very object. By default, a new one.
    """

    def __init__(self, spec: ModelSpec, decoder: TPGNDecoder | None = None) -> None:
        super().__init__(spec)
        self.decoder = decoder or TPGNDecoder(spec)
        encoder = keras.layers.LSTM(spec.config.d**2, return_sequences=True, name="encoder")
        self.encoder = built(encoder, None, self.decoder.embeddings.shape[1])

    @classmethod
    def for_training(cls, spec: ModelSpec, origin: Origin) -> "SentenceAutoencoder":
        return cls(*first_decoder(spec, origin)).completed()

    def run_once(self) -> None:
        self.call(tf.constant([[END]]))

    def encode(self, words: Any) -> tf.Tensor:
        """z [batch, d²]: the encoder's output at each sentence's last word."""
        last = tf.maximum(tf.math.count_nonzero(words != PAD, axis=1) - 1, 0)
        return tf.gather(self.encoder(self.decoder.embed(words)), last, batch_dims=1)

    def call(self, words: Any) -> tf.Tensor:
        return self.decoder.deembedding(self.decoder(self.encode(words), words))

    def logits(self, z: Any, words: Any, seed: Any = None) -> tf.Tensor:
        """The logits of each real word given z and the words before it, [real words, V]."""
        filler = drop_padding(self.decoder.call(z, words, seed is not None), words)
        return self.decoder.deembedding.call(dropout(filler, self.spec.config.dropout, seed, 1))

    def surprisal(self, batch: dict[str, Any], seed: Any = None) -> dict[str, Surprisal]:
        words = batch["words"]
        return {"words": word_surprisal(self.logits(self.encode(words), words, seed), words)}

    def start_from_counts(self, examples: Examples) -> None:
        shares = log_shares(examples.words.values, len(self.spec.vocabulary))
        self.decoder.deembedding.bias.assign(shares)

    def scorer(self, batches: Sequence[np.ndarray]) -> Any:
        """How often the likeliest word is the true one, given z and the true words before it.

        With each z handed to another sentence, what remains is the language model's share. End and
        unknown tokens are not counted.
        """
        encode = tf.function(self.encode, input_signature=[WORDS], autograph=False)

        @tf.function(
            input_signature=[tf.TensorSpec([None, self.encoder.units]), WORDS], autograph=False
        )
        def hits(z: Any, words: Any) -> tf.Tensor:
            guess, truth = tf.argmax(self.logits(z, words), 1, tf.int32), drop_padding(words, words)
            return tf.math.count_nonzero((guess == truth) & (truth > UNKNOWN))

        def scores() -> dict[str, float]:
            z = np.concatenate([encode(words) for words in batches])
            cycle = np.random.default_rng(0).permutation(len(z))
            shuffled = np.empty_like(z)
            shuffled[cycle] = z[np.roll(cycle, 1)]
            ends = np.cumsum([len(words) for words in batches])[:-1]
            total = max(1, sum(int((words > UNKNOWN).sum()) for words in batches))
            return {
                name: sum(map(int, map(hits, np.split(codes, ends), batches))) / total
                for name, codes in [("word_accuracy", z), ("word_accuracy_z_shuffled", shuffled)]
            }

        return scores


class CodeReader(WordCaptioner):
    """An autoencoder's decoder as a captioner whose features are z, so that any search runs it."""

    def __init__(self, model: SentenceAutoencoder) -> None:
        super().__init__(dataclasses.replace(model.spec, feature_width=model.spec.config.d**2))
        self.decoder, self.readout = model.decoder, model.decoder.deembedding

    def first_memory(self, features: Any, seed: Any = None) -> Any:
        return list(self.decoder.rnn.cell.initial_state(features))

    def read_word(self, word: Any, memory: Any) -> tuple[tf.Tensor, Any]:
        return self.decoder.step(word, memory)
