"""What the left-to-right captioners share: TPGN, the CNN-LSTM and the vanilla RNN."""

from typing import Any, NamedTuple

import tensorflow as tf

from tpgn_tf.models.base import FORBIDDEN, Captioner, Surprisal, dropout, log_shares
from tpgn_tf.models.examples import Examples
from tpgn_tf.text.vocabulary import END, PAD, START, UNKNOWN


class WordState(NamedTuple):
    """The model's own memory, and the last word."""

    memory: Any
    word: tf.Tensor


def shift_right(words: Any) -> tf.Tensor:
    """The input from which each of `words` [batch, time] is predicted. Padding stays padding."""
    shifted = tf.pad(words, [[0, 0], [1, 0]], constant_values=START)[:, :-1]
    return tf.where(words == PAD, PAD, shifted)


def word_surprisal(logits: Any, words: Any) -> Surprisal:
    """Scores the real words of `words`, given their logits in reading order, [real words, V]."""
    real = tf.where(words != PAD)
    return Surprisal(_cross_entropy(logits, tf.gather_nd(words, real)), real[:, 0])


def _cross_entropy(logits: Any, targets: Any) -> tf.Tensor:
    """As `tf.nn.sparse_softmax_cross_entropy_with_logits`, whose CPU kernel is slower."""
    places = tf.stack([tf.range(tf.size(targets, targets.dtype)), targets], 1)

    @tf.custom_gradient
    def of(logits: Any) -> tuple[tf.Tensor, Any]:
        shifted = logits - tf.reduce_max(logits, 1, keepdims=True)
        odds = tf.exp(shifted)
        total = tf.reduce_sum(odds, 1)

        def gradient(above: Any) -> tf.Tensor:
            return tf.tensor_scatter_nd_sub(odds * (above / total)[:, None], places, above)

        return tf.math.log(total) - tf.gather_nd(shifted, places), gradient

    return of(logits)


def drop_padding(values: Any, words: Any) -> tf.Tensor:
    """Drops the padding from values [batch, time, width], leaving [real words, width]."""
    return tf.gather_nd(values, tf.where(words != PAD))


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
        first = self.read_word(inputs[0], self.first_memory(features, seed))
        last_fed = tf.concat([inputs[1:], inputs[:1]], 0)  # A scan cannot be empty.
        later, _ = tf.scan(lambda last, word: self.read_word(word, last[1]), last_fed, first)
        return drop_padding(tf.transpose(tf.concat([first[0][None], later], 0), [1, 0, 2]), words)

    def named_values(self, output: Any, memory: Any) -> dict[str, tf.Tensor]:
        """What a trace holds of one result of `read_word`."""
        parts = enumerate(tf.nest.flatten(memory))
        return {"output": output, **{f"memory{index}": part for index, part in parts}}

    def trace(self, batch: dict[str, Any]) -> dict[str, tf.Tensor]:
        memory, steps = self.first_memory(batch["features"]), []
        for word in tf.transpose(shift_right(batch["words"])):
            output, memory = self.read_word(word, memory)
            probabilities = tf.nn.softmax(self.readout.call(output))
            steps.append(self.named_values(output, memory) | {"x": probabilities})
        return {name: tf.concat([step[name] for step in steps], 0) for name in steps[0]}

    def run_once(self) -> None:
        memory = self.first_memory(tf.zeros([1, self.spec.feature_width]))
        self.readout(self.read_word(tf.constant([START]), memory)[0])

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
            previous = drop_padding(shift_right(batch["words"]), batch["words"])
            logits = tf.where(self._allowed_after(previous), logits, FORBIDDEN)
        return {"words": word_surprisal(logits, batch["words"])}

    def start_from_counts(self, examples: Examples) -> None:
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
