"""Batched beam search in graph operations, for words and for whole derivations alike."""

import dataclasses
from typing import Any, NamedTuple

import tensorflow as tf

from tpgn_tf.decoding.search import NEVER, Generator, Hypotheses, select_rows, while_rows_remain

_UNFINISHED = -1e4  # Ranks a candidate that was cut off after every one that finished.


class Live(NamedTuple):
    """One row for each candidate that is still growing. `slot` is its photo and its rank there."""

    slot: tf.Tensor
    log_prob: tf.Tensor
    actions: tf.Tensor
    state: Any


class Ended(NamedTuple):
    """Each photo's ended candidates, [photos, beam, …], and how many there are, [photos]."""

    score: tf.Tensor
    log_prob: tf.Tensor
    actions: tf.Tensor
    taken: tf.Tensor


class Extensions(NamedTuple):
    """The candidates of the next step: each one's slot, the row that it extends, and its action."""

    slot: tf.Tensor
    parent: tf.Tensor
    action: tf.Tensor


@dataclasses.dataclass(frozen=True)
class BeamSearch:
    """Finds up to `beam_size` likely sequences for each photo.

    A candidate that finishes leaves the beam, which narrows by one, and is never scored again. A
    photo's result does not depend on the other photos in the batch.

    Attributes:
      length_penalty: Finished candidates are ranked by log P / actions ** length_penalty.
    """

    beam_size: int
    length_penalty: float = 0.0

    def __call__(self, model: Generator, state: Any, steps: int, draws: Any = None) -> Hypotheses:
        """Takes at most `steps` actions from each row of `state`. It draws nothing."""
        ended = self._search(model, state, steps)
        return Hypotheses(ended.actions, ended.log_prob).ranked_by(ended.score)

    def _choose(self, log_probs: tf.Tensor, live: Live, ended: Ended) -> Extensions:
        """Lays each photo's extensions side by side, and keeps as many as its beam has room for."""
        photos, beam_size = tf.size(ended.taken), self.beam_size
        branches = min(beam_size, log_probs.shape[1])
        best, actions = tf.math.top_k(log_probs, branches)
        grid = tf.fill([photos, beam_size, branches], 10 * NEVER)
        grid = tf.tensor_scatter_nd_update(grid, live.slot, best + live.log_prob[:, None])
        totals, picks = tf.math.top_k(tf.reshape(grid, [-1, beam_size * branches]), beam_size)
        has_room = tf.range(beam_size) < beam_size - ended.taken[:, None]
        slot = tf.cast(tf.where(has_room & (totals > NEVER)), tf.int32)
        pick = tf.gather_nd(picks, slot)
        row_in_slot = tf.scatter_nd(live.slot, tf.range(tf.shape(best)[0]), [photos, beam_size])
        parent = tf.gather_nd(row_in_slot, tf.stack([slot[:, 0], pick // branches], 1))
        action = tf.gather_nd(actions, tf.stack([parent, pick % branches], 1))
        return Extensions(slot, parent, action)

    def _search(self, model: Generator, state: Any, steps: int) -> Ended:
        photos, beam_size = tf.shape(tf.nest.flatten(state)[0])[0], self.beam_size
        nothing = tf.fill([photos, beam_size], 10 * NEVER)

        def extend(step: tf.Tensor, live: Live, ended: Ended) -> tuple[Live, Ended]:
            log_probs, state = model.predict_action(live.state)
            slot, parent, action = self._choose(log_probs, live, ended)
            log_prob = tf.gather_nd(log_probs, tf.stack([parent, action], 1))
            log_prob += tf.gather(live.log_prob, parent)
            state, finished = model.take_action(select_rows(state, parent), action)
            history = tf.gather(live.actions, parent)
            history = tf.where(tf.range(steps) == step, action[:, None], history)
            live = Live(slot, log_prob, history, state)

            score = log_prob / tf.cast(step + 1, tf.float32) ** self.length_penalty
            score += tf.where(finished, 0.0, _UNFINISHED)
            ends = finished | (step == steps - 1)
            return select_rows(live, tf.where(~ends)[:, 0]), _retire(ended, live, score, ends)

        first_slots = tf.stack([tf.range(photos), tf.zeros([photos], tf.int32)], 1)
        no_actions = tf.zeros([photos, beam_size, steps], tf.int32)
        return while_rows_remain(
            extend,
            steps,
            Live(first_slots, tf.zeros([photos]), no_actions[:, 0], state),
            Ended(nothing, nothing, no_actions, tf.zeros([photos], tf.int32)),
        )


def _retire(ended: Ended, live: Live, score: tf.Tensor, ends: tf.Tensor) -> Ended:
    """Moves the rows that end into their photos' next free places."""
    ending = tf.scatter_nd(live.slot, tf.cast(ends, tf.int32), tf.shape(ended.score))
    free = ended.taken[:, None] + tf.cumsum(ending, axis=1, exclusive=True)
    slot, *values = select_rows(
        (live.slot, score, live.log_prob, live.actions), tf.where(ends)[:, 0]
    )
    place = tf.stack([slot[:, 0], tf.gather_nd(free, slot)], 1)
    score, log_prob, actions = (
        tf.tensor_scatter_nd_update(old, place, new)
        for old, new in zip(ended[:3], values, strict=True)
    )
    return Ended(score, log_prob, actions, ended.taken + tf.reduce_sum(ending, axis=1))
