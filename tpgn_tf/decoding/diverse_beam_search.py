"""The search of Vijayakumar et al., "Diverse Beam Search", with its Hamming diversity."""

import dataclasses
from typing import Any

import tensorflow as tf

from tpgn_tf.decoding.beam_search import BeamSearch, Ended, Extensions, Live
from tpgn_tf.decoding.search import NEVER, Generator, Hypotheses, select_rows


@dataclasses.dataclass(frozen=True)
class DiverseBeamSearch(BeamSearch):
    """Runs `groups` beams of `beam_size` for each photo, which choose in turn at every step.

    A group pays `diversity` for each time that an earlier one took the same action at this step.
    That steers its choice, and is no part of a log-probability. The candidates are ranked together,
    and one that two groups found is given once.
    """

    groups: int = 1
    diversity: float = 0.5

    def __call__(self, model: Generator, state: Any, steps: int, draws: Any = None) -> Hypotheses:
        photos, size = tf.shape(tf.nest.flatten(state)[0])[0], self.groups * self.beam_size
        beams = select_rows(state, tf.repeat(tf.range(photos), self.groups))
        ended = self._search(model, beams, steps)
        actions = tf.reshape(ended.actions, [photos, size, steps])
        same = tf.reduce_all(actions[:, :, None] == actions[:, None], axis=-1)
        repeated = tf.reduce_any(same & (tf.range(size)[:, None] > tf.range(size)), axis=-1)
        score, log_prob = (
            tf.where(repeated, 10 * NEVER, tf.reshape(values, [photos, size]))
            for values in (ended.score, ended.log_prob)
        )
        return Hypotheses(actions, log_prob).ranked_by(score)

    def _choose(self, log_probs: tf.Tensor, live: Live, ended: Ended) -> Extensions:
        beam, chosen = live.slot[:, 0], []
        counts = tf.zeros([tf.size(ended.taken) // self.groups, log_probs.shape[1]])
        for group in range(self.groups):
            rows = tf.cast(tf.where(beam % self.groups == group)[:, 0], tf.int32)
            own, members = select_rows((log_probs, live._replace(state=())), rows)
            penalty = self.diversity * tf.gather(counts, members.slot[:, 0] // self.groups)
            slot, parent, action = super()._choose(own - penalty, members, ended)
            place = tf.stack([slot[:, 0] // self.groups, action], 1)
            counts = tf.tensor_scatter_nd_add(counts, place, tf.ones_like(action, tf.float32))
            chosen.append((slot, tf.gather(rows, parent), action))
        return Extensions(*(tf.concat(parts, 0) for parts in zip(*chosen, strict=True)))
