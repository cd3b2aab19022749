"""The lexical subnetwork L: Eq. 19-20."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

FORMS = ("glove_code", "tied", "learned")


@keras.saving.register_keras_serializable("tpgn_tf")
class GloveDeembedding(keras.layers.Layer):
    """Turns a filler into the logits of the next word.

        x_t = softmax(Wx f_t + b)                                    (19)
        Wx = Weᵀ                                                     (20)

    GloVe vectors are narrower than f, so Eq. 20 cannot hold as printed. `form` picks a reading:

    - "glove_code": a frozen table whose row is the word's GloVe vector, followed by a random code.
      Rows are equally long, and the whole is rotated at random. A scalar gain is learned.
    - "tied": the frozen GloVe vectors themselves, padded with zeros, and no gain.
    - "learned": an ordinary trained matrix.

    Make one with `from_glove`. The table is a weight, so it is saved with the model.

    Shapes:
      inputs: f, [..., d²].
      output: Logits, [..., vocabulary_size].
    """

    def __init__(
        self, vocabulary_size: int, form: str = "glove_code", gain: float = 0.7, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if form not in FORMS:
            raise ValueError(f"form must be one of {FORMS}; got {form!r}.")
        self.vocabulary_size, self.form, self.gain = vocabulary_size, form, gain
        self.supports_masking = True

    @classmethod
    def from_glove(
        cls, glove: np.ndarray, width: int, seed: int = 0, **kwargs: Any
    ) -> "GloveDeembedding":
        """Builds the layer for fillers of `width` = d², from vectors [words, at most width]."""
        layer = cls(len(glove), **kwargs)
        layer.build((None, width))
        layer.set_glove(glove, seed)
        return layer

    def build(self, input_shape: Any) -> None:
        shape = (self.vocabulary_size, input_shape[-1])
        learned = self.form == "learned"
        self.table = self.add_weight(shape, "glorot_uniform", trainable=learned, name="table")
        self.bias = self.add_weight(shape[:1], "zeros", name="bias")
        if self.form == "glove_code":  # In logarithms, the optimizer's steps are relative ones.
            start = keras.initializers.Constant(math.log(self.gain))
            self.log_gain = self.add_weight((), start, name="log_gain")

    def set_glove(self, glove: np.ndarray, seed: int = 0, code: float = 1.0) -> None:
        """Fills a frozen table, with zero mean, from GloVe vectors. A learned one is left alone.

        `code` is the length of a row's random code, as a multiple of its GloVe part's.
        """
        words, width = self.table.shape
        spare = width - glove.shape[1]
        if spare < 0:
            raise ValueError(f"GloVe is {glove.shape[1]} wide, which is more than d² = {width}.")
        glove = glove - glove.mean(axis=0)
        if self.form == "tied":
            self.table.assign(np.pad(glove, [(0, 0), (0, spare)]))
        elif self.form == "glove_code":
            random = np.random.default_rng(seed)
            rotation, _ = np.linalg.qr(random.standard_normal((width, width)))
            codes = code * _unit_rows(random.standard_normal((words, spare)))
            table = np.hstack([_unit_rows(glove), codes]) @ rotation * math.sqrt(2 / (1 + code**2))
            self.table.assign(table - table.mean(axis=0))

    def scaled(self, filler: Any) -> Any:
        """f, times any gain."""
        return filler * ops.exp(self.log_gain) if self.form == "glove_code" else filler

    def call(self, filler: Any) -> Any:
        return ops.matmul(self.scaled(filler), ops.transpose(self.table)) + self.bias

    def compute_output_shape(self, input_shape: Any) -> tuple[int, ...]:
        return (*input_shape[:-1], self.vocabulary_size)

    def get_config(self) -> dict[str, Any]:
        own = {"vocabulary_size": self.vocabulary_size, "form": self.form, "gain": self.gain}
        return {**super().get_config(), **own}


def _unit_rows(matrix: np.ndarray) -> np.ndarray:
    return matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-12)
