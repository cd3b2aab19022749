"""TPGN on photos: Fig. 1 of "A Neural-Symbolic Approach to Design of CAPTCHA"."""

import dataclasses
import inspect
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tpgn_tf import runtime
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.errors import UsageError
from tpgn_tf.layers import (
    TPGNRNN,
    BlockDiagUnbind,
    GloveDeembedding,
    MatrixLSTMCell,
    TPGNCell,
    UnbindingLSTMCell,
)
from tpgn_tf.layers.tpgn_cell import TPGNState
from tpgn_tf.models.base import FOR_LITERT, built
from tpgn_tf.models.recurrence import drop_padding, scan, shift_right
from tpgn_tf.models.role_captioner import RoleCaptioner
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.models.tpgn.config import TPGNConfig
from tpgn_tf.word_vectors import tables

_BASES = (TPGNCell, MatrixLSTMCell, UnbindingLSTMCell, BlockDiagUnbind)
_CODE_BESIDE_CONTEXTS = 0.4  # Contexts tell most words apart, so a long code only adds noise.
_FEW_ROWS = 24


@keras.saving.register_keras_serializable("tpgn_tf")
class TPGN(RoleCaptioner):
    """Starts the decoder from Ŝ_0 = Cs (v - v̄), Eq. 10, with z = 0."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.decoder = TPGNDecoder(spec)
        self.build_encoder()

    def build_encoder(self) -> None:
        """Makes the layer that gives Ŝ_0."""
        self.image = self.image_projection(self.spec.config.d**2)

    @classmethod
    def for_data(
        cls, spec: ModelSpec, dataset: Dataset, parent: Any, glove: Path | None, seed: int
    ) -> "TPGN":
        """Fills the word tables: with new vectors, or with the parent's and those of new words."""
        config, vocabulary = spec.config, spec.vocabulary
        if parent is None:
            contexts = None if config.deembedding == "tied" else config.context_width
            sentences = dataset.training_sentences(vocabulary)
            vectors, record = tables.create(
                vocabulary, sentences, glove, config.d**2, contexts, seed
            )
        else:
            old, table = parent.spec, parent.decoder.embeddings.numpy()
            vectors, record = tables.extend(
                table, old.word_vectors, old.vocabulary, vocabulary, glove, config.d**2, seed
            )
        keras.utils.set_random_seed(seed)
        model = cls.create(dataclasses.replace(spec, word_vectors=record))
        model.decoder.set_glove(vectors, record.seed)
        return model

    @property
    def readout(self) -> Any:
        return self.decoder.deembedding

    def first_sentence(self, features: Any, seed: Any = None) -> tf.Tensor:
        """Ŝ_0."""
        return self.project(self.image, features, self.spec.config.d**2, seed)

    def first_memory(self, features: Any, seed: Any = None) -> Any:
        return list(self.decoder.rnn.cell.initial_state(self.first_sentence(features, seed)))

    def read_word(self, word: Any, memory: Any) -> tuple[tf.Tensor, Any]:
        return self.decoder.step(word, memory)

    def read_words(self, features: Any, words: Any, seed: Any = None) -> dict[str, tf.Tensor]:
        return self.decoder(self.first_sentence(features, seed), words)

    def outputs(self, features: Any, words: Any, seed: Any = None) -> tf.Tensor:
        return self.read_words(features, words, seed)["output"]

    def step_logits(self, output: Any) -> tf.Tensor:
        """Without oneDNN, a few rows times a transposed table are far quicker one by one."""
        layer = self.readout
        if runtime.uses_onednn() or FOR_LITERT.get():
            return layer.call(output)
        return tf.cond(
            tf.shape(output)[0] <= _FEW_ROWS,
            lambda: tf.linalg.matvec(layer.table.value, layer.scaled(output)) + layer.bias,
            lambda: layer.call(output),
        )

    def named_values(self, output: Any, memory: Any) -> dict[str, tf.Tensor]:
        state, square = TPGNState(*memory), [-1, self.spec.config.d, self.spec.config.d]
        return {
            "S": tf.reshape(state.sentence, square),
            "c1": tf.reshape(state.sentence_memory, square),
            "p": state.role,
            "c2": state.role_memory,
            "u": self.split(memory)[1],
            "f": output,
        }

    def split(self, memory: Any) -> tuple[tf.Tensor, tf.Tensor]:
        state = TPGNState(*memory)
        return state.sentence, self.decoder.rnn.cell.unbinding_cell.unbinding_vector(state.role)

    def emit(self, content: Any, role: Any) -> tf.Tensor:
        return self.decoder.rnn.cell.emit(content, role)

    def with_content(self, memory: Any, content: Any) -> Any:
        return [content, *memory[1:]]

    def content_shape(self, content: Any) -> tuple[int, ...]:
        return (self.spec.config.d,) * 2

    def require_emit(self, setting: str) -> None:
        cell = self.decoder.rnn.cell
        for layer, stock_call, method in [
            (cell, TPGNCell.call, "emit"),
            (cell.unbinding_cell, UnbindingLSTMCell.call, "unbinding_vector"),
        ]:
            if type(layer).call is not stock_call:
                raise UsageError(
                    f"`{setting}` cannot reach inside {type(layer).__name__}.call. Have that cell "
                    f"override its method {method} instead, or do without."
                )


class TPGNDecoder(keras.layers.Layer):
    """Turns Ŝ_0 into words: the frozen word tables, and the cell in its `keras.layers.RNN`."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(name="decoder")
        assert spec.word_vectors is not None
        config, words = spec.config, len(spec.vocabulary)
        self.deembedding = built(
            GloveDeembedding(words, config.deembedding, config.gain, name="deembedding"),
            config.d**2,
        )
        self._code = _CODE_BESIDE_CONTEXTS if spec.word_vectors.context_width else 1.0
        self.glove = None  # When tied, the gates read the de-embedding's own table.
        if config.deembedding != "tied":
            glove = keras.layers.Embedding(words, spec.word_vectors.width, "zeros", name="glove")
            self.glove = built(glove)
            self.glove.trainable = False
        rnn = TPGNRNN(create_cell(config), return_sequences=True, name="rnn")
        self.rnn = built(rnn, None, self.embeddings.shape[1])
        self.built = True

    @property
    def embeddings(self) -> keras.Variable:
        """Weᵀ, the table that the gates read."""
        return self.deembedding.table if self.glove is None else self.glove.embeddings

    def set_glove(self, vectors: np.ndarray, seed: int) -> None:
        """Fills both tables from GloVe vectors, [vocabulary, width]."""
        self.deembedding.set_glove(vectors, seed, self._code)
        if self.glove is not None:
            self.embeddings.assign(vectors - vectors.mean(axis=0))

    def embed(self, words: Any) -> tf.Tensor:
        """We x."""
        return tf.gather(self.embeddings.value, words)

    def step(self, word: Any, state: Any) -> tuple[tf.Tensor, list[Any]]:
        """Reads one word, and gives f and the new state."""
        filler, state = self.rnn.cell(self.embed(word), state)
        return filler, list(state)

    def call(self, sentence: Any, words: Any) -> dict[str, tf.Tensor]:
        """Maps Ŝ_0 [batch, d²] and words [batch, time] to the Ŝ, p, u and f of each real word.

        f is under "output". Nothing is masked: padding comes last, so it cannot reach a real word.
        """
        cell, inputs = self.rnn.cell, tf.transpose(shift_right(words))
        first = cell.initial_state(sentence)
        if self.rnn.is_fused:
            sentences, roles, _ = self.rnn.fused_states(self.embed(inputs), first)
        else:
            fillers, (sentences, _, roles, _) = scan(self, self.step, inputs, list(first))
        sentence, role = (drop_padding(x, words, time_major=True) for x in (sentences, roles))
        unbinding = cell.unbinding_cell.unbinding_vector(role)
        if self.rnn.is_fused:
            filler = cell.emit(sentence, unbinding)
        else:
            filler = drop_padding(fillers, words, time_major=True)
        return {"S": sentence, "p": role, "u": unbinding, "output": filler}


def create_cell(config: TPGNConfig) -> TPGNCell:
    """A subclass of one of the cell's three parts takes its place in the stock cell."""
    chosen = _registered(config.cell)
    start: dict[str, Any] = {"spread": config.spread, "bias_spread": config.bias_spread}
    if issubclass(chosen, TPGNCell):
        return chosen(d=config.d, **start, name="cell")
    if issubclass(chosen, MatrixLSTMCell):
        part = {"sentence_cell": chosen(d=config.d)}
    elif issubclass(chosen, UnbindingLSTMCell):
        part = {"unbinding_cell": chosen(d=config.d, **start)}
    else:
        part = {"unbind": chosen()}
    return TPGNCell(config.d, **start, **part, name="cell")


def _registered(name: str) -> Any:
    cells = {
        key: value
        for key, value in keras.saving.get_custom_objects().items()
        if inspect.isclass(value) and issubclass(value, _BASES)
    }
    if found := cells.get(name) or cells.get(f"tpgn_tf>{name}"):
        return found
    keys = [key for key in cells if key.endswith(f">{name}")]
    if len(keys) > 1:
        raise UsageError(f"`cell={name}` fits {' and '.join(keys)}. Give one of those in full.")
    if not keys:
        raise UsageError(
            f"`cell={name}` is no registered subclass of TPGNCell or of its parts. Decorate the "
            "class with keras.saving.register_keras_serializable, and load its module "
            "with `import`."
        )
    return cells[keys[0]]
