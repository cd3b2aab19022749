"""TPGN's pretraining: Fig. 3 of "A Neural-Symbolic Approach to Design of CAPTCHA"."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tpgn_tf.data import order
from tpgn_tf.layers import FeatureProjection
from tpgn_tf.models.base import built
from tpgn_tf.models.examples import Examples
from tpgn_tf.models.recurrence import drop_padding
from tpgn_tf.models.tpgn.model import TPGN
from tpgn_tf.models.word_captioner import WordCaptioner
from tpgn_tf.text.vocabulary import END, PAD, UNKNOWN

WORDS = tf.TensorSpec([None, None], tf.int32)

_REGRESSION_CAPTIONS = 50_000
_RIDGE = 2.0  # Beside the mean variance of a standardised feature, which is 1.
_STRETCH = 2.0  # The predictions vary about half as much as z does.


@keras.saving.register_keras_serializable("tpgn_tf")
class SentenceAutoencoder(TPGN):
    """A TPGN whose Ŝ_0 is z, an LSTM's reading of the very sentence that it is to write."""

    def build_encoder(self) -> None:
        encoder = keras.layers.LSTM(self.spec.config.d**2, return_sequences=True, name="encoder")
        self.encoder = built(encoder, None, self.decoder.embeddings.shape[1])

    def build_layers(self) -> None:
        self.readout(self.read_word(tf.constant([END]), self.first_memory(self.encode([[END]])))[0])

    def encode(self, words: Any) -> tf.Tensor:
        """z [batch, d²]: the encoder's output at each sentence's last word."""
        last = tf.maximum(tf.math.count_nonzero(tf.not_equal(words, PAD), axis=1) - 1, 0)
        return tf.gather(self.encoder(self.decoder.embed(words)), last, batch_dims=1)

    def first_sentence(self, features: Any, seed: Any = None) -> tf.Tensor:
        """Its features are z."""
        return tf.convert_to_tensor(features)

    def read_words(self, features: Any, words: Any, seed: Any = None) -> dict[str, tf.Tensor]:
        return self.decoder(self.encode(words), words)

    def call(self, words: Any, training: bool = False) -> tf.Tensor:
        """Maps words [batch, time] to their logits."""
        return super().call([None, words], training)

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
            logits = self.readout(self.decoder(z, words)["output"])
            guess, truth = tf.argmax(logits, 1, tf.int32), drop_padding(words, words)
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

    def fit_projection(self, image: FeatureProjection, examples: Examples) -> None:
        """Starts a TPGN's Eq. 10 as a ridge regression from each photo's features to its mean z."""
        chosen = np.flatnonzero(examples.has_photo)[:_REGRESSION_CAPTIONS]
        rows, photo = np.unique(examples.rows[chosen], return_inverse=True)
        encode = tf.function(self.encode, input_signature=[WORDS], autograph=False)
        z = np.zeros((len(rows), image.units), np.float32)
        for batch in order.by_length(examples.words.lengths, 256, chosen):
            sentences = examples.words.padded(batch)
            sentences[sentences >= len(self.spec.vocabulary)] = UNKNOWN
            np.add.at(z, photo[np.searchsorted(chosen, batch)], encode(sentences).numpy())
        z /= np.bincount(photo)[:, None]

        v, mean = np.asarray(image.standardize(np.asarray(examples.features[rows]))), z.mean(axis=0)
        penalty = _RIDGE * len(v) * np.eye(v.shape[1], dtype=np.float32)
        image.kernel.assign(_STRETCH * np.linalg.solve(v.T @ v + penalty, v.T @ (z - mean)))
        image.bias.assign(mean)


class CodeReader(WordCaptioner):
    """An autoencoder's decoder as a captioner whose features are z, so that any search runs it."""

    def __init__(self, model: SentenceAutoencoder) -> None:
        super().__init__(dataclasses.replace(model.spec, feature_width=model.spec.config.d**2))
        self.autoencoder, self.readout = model, model.readout

    def first_memory(self, features: Any, seed: Any = None) -> Any:
        return self.autoencoder.first_memory(features)

    def read_word(self, word: Any, memory: Any) -> tuple[tf.Tensor, Any]:
        return self.autoencoder.read_word(word, memory)
