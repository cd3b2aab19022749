"""An autoencoder's sentences to z and back, and how much of them returns."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tpgn_tf.data import order
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.models.examples import Ragged
from tpgn_tf.models.tpgn.autoencoder import WORDS, CodeReader, SentenceAutoencoder
from tpgn_tf.text.vocabulary import END

_BATCH_SIZE = 256


class Reconstruction:
    """Both directions of one autoencoder."""

    def __init__(self, model: SentenceAutoencoder) -> None:
        self._spec, self._decoder = model.spec, Decoder(CodeReader(model))
        self._encode = tf.function(model.encode, input_signature=[WORDS], autograph=False)

    def encode(self, sentences: Sequence[Sequence[str]]) -> np.ndarray:
        """z, [sentences, d²]."""
        ids = Ragged.of([*self._spec.vocabulary.encode(words), END] for words in sentences)
        z = np.zeros((len(sentences), self._spec.config.d**2), np.float32)
        for batch in order.by_length(ids.lengths, _BATCH_SIZE, np.arange(len(sentences))):
            z[batch] = self._encode(ids.padded(batch))
        return z

    def decode(self, z: np.ndarray, options: DecodingOptions) -> list[tuple[str, ...]]:
        return [caption.words for caption in self._decoder.best(z, options)]

    def scores(
        self, sentences: Sequence[Sequence[str]], options: DecodingOptions
    ) -> dict[str, float]:
        """The shares of words that come back in their own places, and of whole sentences.

        The decoder reads only z and its own words. A word outside the vocabulary is always lost.
        """
        pairs = list(zip(sentences, self.decode(self.encode(sentences), options), strict=True))
        hits = sum(a == b for given, said in pairs for a, b in zip(given, said, strict=False))
        return {
            "words_recovered": hits / sum(map(len, sentences)),
            "exact_matches": sum(tuple(given) == said for given, said in pairs) / len(pairs),
        }
