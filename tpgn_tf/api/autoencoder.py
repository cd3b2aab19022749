"""From sentences to vectors and back: what `tpgn_tf.load` returns for an autoencoder."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tpgn_tf.data.dataset import MAX_WORDS
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.errors import TpgnError
from tpgn_tf.evaluation.reconstruction import Reconstruction
from tpgn_tf.io import progress
from tpgn_tf.models.tpgn.autoencoder import SentenceAutoencoder
from tpgn_tf.text.tokenizer import detokenize, tokenize


class Autoencoder:
    """The two halves of a run of `tpgn pretrain`.

    Attributes:
      name: The model's name, which is that of its folder.
      keras_model: The `keras.Model`.
    """

    def __init__(self, name: str, model: SentenceAutoencoder) -> None:
        self.name, self.keras_model = name, model
        self._halves = Reconstruction(model)

    def encode(self, texts: Iterable[str]) -> np.ndarray:
        """Each sentence's z, [sentences, d²]. Words outside the vocabulary are named on stderr."""
        if isinstance(texts, str):
            raise TypeError("Expected several sentences. Put a single one in a list.")
        sentences = list(map(tokenize, texts))
        for index, words in enumerate(sentences):
            if not 0 < len(words) <= MAX_WORDS:
                raise TpgnError(f"`texts[{index}]` has {len(words)} words. Give 1 to {MAX_WORDS}.")
        known = set(self.keras_model.spec.vocabulary.words)
        if unknown := sorted({word for words in sentences for word in words} - known):
            more = f" and {len(unknown) - 10:,} more" * (len(unknown) > 10)
            progress.warn(f"{self.name} does not know {', '.join(unknown[:10])}{more}.")
        return self._halves.encode(sentences)

    def decode(self, z: Any, **options: Any) -> list[str]:
        """The sentence of each row of z. The options are those of a captioner's `caption`."""
        z, spec = np.asarray(z, np.float32), self.keras_model.spec
        if z.shape[1:] != (spec.config.d**2,) or not np.isfinite(z).all():
            raise TpgnError(
                f"`z` must be finite, of shape (sentences, {spec.config.d**2}). It has {z.shape}."
            )
        chosen = DecodingOptions.for_model(spec, **options)
        return list(map(detokenize, self._halves.decode(z, chosen)))
