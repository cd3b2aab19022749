"""What the left-to-right captioners share: TPGN, the CNN-LSTM and the vanilla RNN."""

from typing import Any, NamedTuple

import tensorflow as tf

from tpgn_tf.data.vocabulary import END, PAD, START, UNKNOWN
from tpgn_tf.models.captioner import FORBIDDEN, Captioner, Surprisal, dropout, log_shares
from tpgn_tf.models.examples import Examples


class WordState(NamedTuple):
    """The model's own memory, and the last word."""

    memory: Any
    word: tf.Tensor


def previous_words(words: Any) -> tf.Tensor:
    """The input from which each of `words` [batch, time] is predicted. Padding stays padding."""
    shifted = tf.pad(words, [[0, 0], [1, 0]], constant_values=START)[:, :-1]
    return tf.where(words == PAD, PAD, shifted)


def word_surprisal(logits: Any, words: Any) -> Surprisal:
    """Scores the real words of `words`, given their logits in reading order, [real words, V]."""
    real = tf.where(words != PAD)
    values = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.gather_nd(words, real), logits)
    return Surprisal(values, real[:, 0])


def real_words(values: Any, words: Any) -> tf.Tensor:
    """Drops the padding from values [batch, time, width], leaving [real words, width]."""
    return tf.gather_nd(values, tf.where(words != PAD))


class WordCaptioner(Captioner):
    """A captioner whose actions are words, the last of them the end token."""

    @property
    def readout(self) -> Any:
        """The layer that maps an output to logits."""
        raise NotImplementedError

    def outputs(self, features: Any, words: Any, seed: Any = None) -> tf.Tensor:
        """What `readout` predicts each real word from, [real words, width], in reading order."""
        raise NotImplementedError

    def first_memory(self, features: Any) -> Any:
        """The memory before the start token."""
        raise NotImplementedError

    def read_word(self, word: Any, memory: Any) -> tuple[tf.Tensor, Any]:
        """One step of the recurrence: the output and the new memory."""
        raise NotImplementedError

    def call(self, inputs: Any) -> tf.Tensor:
        """Maps features [batch, width] and words [batch, time] to the logits of those words."""
        features, words = inputs
        logits = self.readout.call(self.outputs(features, words))
        shape = tf.concat([tf.shape(words, tf.int64), [logits.shape[-1]]], 0)
        return tf.scatter_nd(tf.where(words != PAD), logits, shape)

    def surprisal(self, batch: dict[str, Any], seed: Any = None) -> dict[str, Surprisal]:
        outputs = self.outputs(batch["features"], batch["words"], seed)
        logits = self.readout.call(dropout(outputs, self.spec.config.dropout, seed, stream=1))
        if "sampled" in batch:  # Score the distribution that they were drawn from.
            previous = real_words(previous_words(batch["words"]), batch["words"])
            logits = tf.where(self._allowed_after(previous), logits, FORBIDDEN)
        return {"words": word_surprisal(logits, batch["words"])}

    def start_from_counts(self, examples: Examples) -> None:
        self.readout.bias.assign(log_shares(examples.words.values, len(self.spec.vocabulary)))

    def max_actions(self, max_length: int) -> int:
        return max_length

    def start(self, features: Any, max_length: int) -> WordState:
        return WordState(self.first_memory(features), tf.fill(tf.shape(features)[:1], START))

    def predict_action(self, state: WordState) -> tuple[tf.Tensor, WordState]:
        output, memory = self.read_word(state.word, state.memory)
        log_probs = tf.nn.log_softmax(self.readout.call(output))
        log_probs = tf.where(self._allowed_after(state.word), log_probs, FORBIDDEN)
        return log_probs, state._replace(memory=memory)

    def _allowed_after(self, word: Any) -> tf.Tensor:
        """[rows, V]: any real word, and the end token unless the caption would be empty."""
        ids = tf.range(len(self.spec.vocabulary))
        return (ids > UNKNOWN) | ((ids == END) & (word != START)[:, None])

    def take_action(self, state: WordState, action: Any) -> tuple[WordState, tf.Tensor]:
        return WordState(state.memory, action), action == END
