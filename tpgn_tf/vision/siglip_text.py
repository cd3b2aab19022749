"""SigLIP's text tower, which puts a sentence in the space of the photos' features."""

import dataclasses
import string
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import sentencepiece
import tensorflow as tf

from tpgn_tf.errors import TpgnError
from tpgn_tf.vision import catalogue
from tpgn_tf.vision.siglip import Columns, Tower

WEIGHTS = dataclasses.replace(
    catalogue.SIGLIP_WEIGHTS,
    sha256="9b4c6dbb7c7c8ab334bcfef5512c41fa61e9a02b088a650d848d15a432094244",
    prefix="text_model.",
)
_TOKENIZER_FILE = "spiece.model"
_LENGTH = 64  # It was trained on padded text with no mask, so the padding counts.
_END = 1  # The end token, which is also the padding.
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class TextTower(Tower):
    """Maps token ids [batch, 64] to the projection of the last position, [batch, 768].

    Args:
      local_copy: The weights on disk, with `spiece.model` beside them.
    """

    def __init__(self, local_copy: Path | None = None) -> None:
        with WEIGHTS.open(local_copy) as tensors:
            super().__init__(tensors, WEIGHTS.prefix)
        self._tokenizer = open_tokenizer(local_copy)
        ids = tf.TensorSpec([None, _LENGTH], tf.int32)
        self._compiled = tf.function(self.call, [ids], autograph=False)

    def call(self, ids: Any) -> Any:
        layout = Columns()
        x = self.encode(tf.gather(self.read("embeddings.token_embedding.weight"), ids), layout)
        last = self.norm(x[:, _LENGTH - 1 :: _LENGTH], "final_layer_norm", layout)
        return layout.lay(self.dense(last, "head", layout))

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        """Each text's vector, at unit length: [texts, 768]."""
        ids = np.full((len(texts), _LENGTH), _END, np.int32)
        for row, text in zip(ids, texts, strict=True):
            tokens = self._tokenizer.encode(text.lower().translate(_NO_PUNCTUATION))[: _LENGTH - 1]
            row[: len(tokens)] = tokens
        return tf.math.l2_normalize(self._compiled(ids), 1).numpy()


def open_tokenizer(local_copy: Path | None = None) -> sentencepiece.SentencePieceProcessor:
    if local_copy:
        path = (local_copy if local_copy.is_dir() else local_copy.parent) / _TOKENIZER_FILE
    else:
        path = WEIGHTS.download(_TOKENIZER_FILE)
    try:
        return sentencepiece.SentencePieceProcessor(str(path))
    except (OSError, RuntimeError):
        raise TpgnError(
            f"{path}: missing or damaged. Put a copy of {WEIGHTS.url(_TOKENIZER_FILE)} there."
        ) from None
