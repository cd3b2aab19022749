"""What the left-to-right captioners share: TPGN, the CNN-LSTM and the vanilla RNN."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tpgn_tf.models.base import FORBIDDEN, Captioner, Prediction, dropout, log_shares
from tpgn_tf.models.examples import Examples, Ragged
from tpgn_tf.models.recurrence import drop_padding, scan, shift_right
from tpgn_tf.text.tokenizer import tokenize
from tpgn_tf.text.vocabulary import END, PAD, START, UNKNOWN


class WordState(NamedTuple):
    """The model's own memory, and the last word."""

    memory: Any
    word: tf.Tensor


def word_prediction(logits: Any, words: Any, values: dict[str, tf.Tensor]) -> Prediction:
    """Pairs the real words of `words` [batch, time] with their logits, in reading order."""
    real = tf.where(words != PAD)
    return Prediction(logits, tf.gather_nd(words, real), real[:, 0], values)


class WordCaptioner(Captioner):
    """A captioner that writes from left to right, and ends with the end token.

    A subclass makes its layers in `__init__(self, spec)`, and defines `first_memory` and
    `read_word`. A memory is any nest of tensors whose first axis is the row.

    Attributes:
      spec: Has `config`, `vocabulary` and `feature_width`.
      readout: The subclass's layer that maps an output to the logits of the vocabulary.
    """

    def first_memory(self, features: Any, seed: Any = None) -> Any:
        """The memory before the start token. In training there is a `seed`, for dropout."""
        raise NotImplementedError

    def read_word(self, word: Any, memory: Any) -> tuple[tf.Tensor, Any]:
        """One step of the recurrence: the output and the new memory."""
        raise NotImplementedError

    def outputs(self, features: Any, words: Any, seed: Any = None) -> tf.Tensor:
        """What `readout` predicts each real word from, [real words, width], in reading order.

        It repeats `read_word`. A subclass may do the same with an RNN layer.
        """
        inputs = tf.transpose(shift_right(words))
        outputs, _ = scan(self, self.read_word, inputs, self.first_memory(features, seed))
        return drop_padding(outputs, words, time_major=True)

    def read_words(self, features: Any, words: Any, seed: Any = None) -> dict[str, tf.Tensor]:
        """The same as "output", beside any other values that a loss term may want."""
        return {"output": self.outputs(features, words, seed)}

    def teacher_force(self, batch: dict[str, Any], seed: Any = None) -> dict[str, Prediction]:
        words = batch["words"]
        values = self.read_words(batch["features"], words, seed)
        logits = self.readout(dropout(values["output"], self.spec.config.dropout, seed, stream=1))
        if "sampled" in batch:  # Score the distribution that they were drawn from.
            previous = drop_padding(shift_right(words), words)
            logits = tf.where(self._allowed_after(previous), logits, FORBIDDEN)
        return {"words": word_prediction(logits, words, values)}

    def call(self, inputs: Any, training: bool = False) -> tf.Tensor:
        """Maps features [batch, width] and words [batch, time] to the logits of those words."""
        features, words = inputs
        seed = tf.random.uniform([2], maxval=2**31, dtype=tf.int64) if training else None
        logits = self.teacher_force({"features": features, "words": words}, seed)["words"].logits
        shape = tf.concat([tf.shape(words, tf.int64), [logits.shape[-1]]], 0)
        return tf.scatter_nd(tf.where(words != PAD), logits, shape)

    def word_ids(self, captions: Iterable[str]) -> np.ndarray:
        """Captions as the `words` of `call`: ids [captions, time], with end tokens and padding."""
        vocabulary = self.spec.vocabulary
        ids = Ragged.of([*vocabulary.encode(tokenize(text, vocabulary)), END] for text in captions)
        return ids.padded(np.arange(len(ids.lengths)))

    def named_values(self, output: Any, memory: Any) -> dict[str, tf.Tensor]:
        """What a trace holds of one result of `read_word`."""
        parts = enumerate(tf.nest.flatten(memory))
        return {"output": output, **{f"memory{index}": part for index, part in parts}}

    def trace(self, batch: dict[str, Any]) -> dict[str, tf.Tensor]:
        memory, steps = self.first_memory(batch["features"]), []
        for word in tf.transpose(shift_right(batch["words"])):
            output, memory = self.read_word(word, memory)
            probabilities = tf.nn.softmax(self.readout(output))
            steps.append(self.named_values(output, memory) | {"x": probabilities})
        return {name: tf.concat([step[name] for step in steps], 0) for name in steps[0]}

    def build_layers(self) -> None:
        memory = self.first_memory(tf.zeros([1, self.spec.feature_width]))
        self.readout(self.read_word(tf.constant([START]), memory)[0])

    def initialize_biases(self, examples: Examples) -> None:
        if getattr(self.readout, "bias", None) is not None:
            self.readout.bias.assign(log_shares(examples.words.values, len(self.spec.vocabulary)))

    def max_actions(self, max_length: int) -> int:
        return max_length

    def start(self, features: Any, max_length: int) -> WordState:
        return WordState(self.first_memory(features), tf.fill(tf.shape(features)[:1], START))

    def predict_action(self, state: WordState) -> tuple[tf.Tensor, WordState]:
        output, memory = self.read_word(state.word, state.memory)
        return self.next_word(output, state.word), state._replace(memory=memory)

    def next_word(self, output: Any, last_word: Any) -> tf.Tensor:
        """log P of each word that may follow, [rows, V]."""
        log_probs = tf.nn.log_softmax(self.step_logits(output))
        return tf.where(self._allowed_after(last_word), log_probs, FORBIDDEN)

    def step_logits(self, output: Any) -> tf.Tensor:
        """`readout`, for one step of a search, which may have very few rows."""
        return self.readout.call(output)

    def _allowed_after(self, word: Any) -> tf.Tensor:
        """[rows, V]: any real word, and the end token unless the caption would be empty."""
        ids = tf.range(len(self.spec.vocabulary))
        return (ids > UNKNOWN) | ((ids == END) & (word != START)[:, None])

    def take_action(self, state: WordState, action: Any) -> tuple[WordState, tf.Tensor]:
        return WordState(state.memory, action), action == END
