"""Drawing sequences at random."""

import dataclasses
from typing import Any

import tensorflow as tf

from tpgn_tf.decoding.processors import Draft
from tpgn_tf.decoding.search import NEVER, Ended, Hypotheses, Search, set_apart
from tpgn_tf.models.base import FORBIDDEN


@dataclasses.dataclass(frozen=True)
class Sampling(Search):
    """Draws sequences, each in a beam of one.

    Where a word is required, the sample goes on without it, and at every step a copy takes it. A
    copy's total is the log-probability of taking the word first at that step, plus Gumbel noise.
    So the best total draws the word's place in proportion to that probability.

    Attributes:
      draws: [photos × samples, steps], in [0, 1). They are all the randomness.
      temperature: Divides the scores.
      top_k: If not 0, only this many of the best actions can be drawn.
      greedy_below: When the best action has a lower id than this, it is simply taken. With the
        vocabulary's size and `top_k` = 5, this is R-RNN's decoder in section 5.4 of its paper.
    """

    draws: Any = None
    temperature: Any = 1.0
    top_k: Any = 0
    greedy_below: Any = 0

    def beams(self, photos: tf.Tensor) -> tf.Tensor:
        return tf.shape(self.draws)[0] // tf.maximum(photos, 1)

    def propose(
        self, scores: tf.Tensor, wanted: tf.Tensor | None, draft: Draft, beam: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        draw = tf.gather(self.draws[:, draft.step], beam)[:, None]
        if wanted is None:
            return self._drawn(scores, draw)
        others, own = set_apart(scores, wanted)
        action, gain = self._drawn(others, draw)
        # The draw's low bits give noise that does not depend on the action that it chose.
        uniform = (draw * 4096.0 * tf.range(1.0, 2.0 * tf.cast(tf.shape(own)[1], "float32"), 2)) % 1
        noise = -tf.math.log(-tf.math.log(tf.clip_by_value(uniform, 1e-4, 1 - 1e-4)))
        noise = tf.where(self.top_k == 1, 0.0, noise)
        gains = [gain + self._log_mass(others), self._cooled(own) + noise]
        return tf.concat([action, wanted], 1), tf.concat(gains, 1) - self._log_mass(draft.log_probs)

    def collect(self, ended: Ended) -> Hypotheses:
        return Hypotheses(ended.actions, ended.log_prob)

    def _cooled(self, scores: tf.Tensor) -> tf.Tensor:
        return tf.where(scores > NEVER, scores / self.temperature, FORBIDDEN)

    def _log_mass(self, scores: tf.Tensor) -> tf.Tensor:
        return tf.reduce_logsumexp(self._cooled(scores), 1, keepdims=True)

    def _drawn(self, scores: tf.Tensor, draw: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """One action for each row, [rows, 1], which adds 0 unless the row has none allowed."""

        def from_the_best() -> tf.Tensor:
            best, actions = tf.math.top_k(scores, tf.minimum(self.top_k, scores.shape[1]))
            return tf.gather(actions, self._invert(best, draw), batch_dims=1)

        drawn = tf.cond(self.top_k > 0, from_the_best, lambda: self._invert(scores, draw))

        def greedy_where_low() -> tf.Tensor:
            best = tf.argmax(scores, 1, tf.int32)
            return tf.where(best < self.greedy_below, best, drawn)

        action = tf.cond(self.greedy_below > 0, greedy_where_low, lambda: drawn)
        allowed = tf.gather(scores, action[:, None], batch_dims=1) > NEVER
        return action[:, None], tf.where(allowed, 0.0, FORBIDDEN)

    def _invert(self, scores: tf.Tensor, draw: tf.Tensor) -> tf.Tensor:
        """Inverts each row's cumulative distribution. Rounding never picks a forbidden action."""
        shifted = scores - tf.reduce_max(scores, axis=1, keepdims=True)
        cumulative = tf.cumsum(tf.exp(shifted / self.temperature), axis=1)
        reached = cumulative >= draw * cumulative[:, -1:]
        return tf.argmax(tf.cast(reached & (scores > NEVER), tf.int32), 1, tf.int32)
