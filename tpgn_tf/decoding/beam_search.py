"""Beam search, plain and diverse."""

import dataclasses
from typing import Any

import tensorflow as tf

from tpgn_tf.decoding.processors import Draft
from tpgn_tf.decoding.search import (
    Ended,
    Extensions,
    Hypotheses,
    Search,
    best_in_banks,
    select_rows,
    set_apart,
)
from tpgn_tf.models.base import FORBIDDEN


@dataclasses.dataclass(frozen=True)
class BeamSearch(Search):
    """Finds up to `beam_size` likely sequences for each photo."""

    def branches(self) -> int:
        """How many of a row's best actions could be chosen."""
        return self.beam_size

    def propose(
        self, scores: tf.Tensor, wanted: tf.Tensor | None, draft: Draft, beam: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        branches = tf.minimum(self.branches(), scores.shape[1])
        if wanted is None:
            gains, actions = tf.math.top_k(scores, branches)
            return actions, gains
        others, own = set_apart(scores, wanted)
        gains, actions = tf.math.top_k(others, branches)
        return tf.concat([actions, wanted], 1), tf.concat([gains, own], 1)


@dataclasses.dataclass(frozen=True)
class DiverseBeamSearch(BeamSearch):
    """Vijayakumar et al., "Diverse Beam Search", with its Hamming diversity.

    Each photo has `groups` beams of `beam_size`, which choose in turn at every step. A group pays
    `diversity` for each time that an earlier one took the same action at this step. That steers
    its choice, and is no part of its total. The candidates are ranked together, and one that two
    groups found is given once.
    """

    groups: Any = 1
    diversity: Any = 0.5

    def beams(self, photos: tf.Tensor) -> int:
        return self.groups

    def branches(self) -> int:
        return self.groups * self.beam_size  # The earlier groups may have taken all the rest.

    def choose(self, extensions: Extensions, draft: Draft) -> tf.Tensor:
        shape = [tf.shape(draft.photos.features)[0], draft.log_probs.shape[1]]
        choices = tf.stack([extensions.beam // self.groups, extensions.action], 1)

        def take_turn(group: tf.Tensor, costs: tf.Tensor, kept: tf.Tensor) -> tuple[Any, ...]:
            members = tf.cast(tf.where(extensions.beam % self.groups == group)[:, 0], tf.int32)
            own, own_choices = select_rows((extensions, choices), members)
            best = best_in_banks(own._replace(total=own.total - tf.gather_nd(costs, own_choices)))
            cost = tf.fill(tf.shape(best), self.diversity)
            costs += tf.scatter_nd(tf.gather(own_choices, best), cost, shape)
            return group + 1, costs, tf.concat([kept, tf.gather(members, best)], 0)

        return tf.while_loop(
            lambda group, *_: group < self.groups,
            take_turn,
            (tf.constant(0), tf.zeros(shape), tf.zeros([0], tf.int32)),
            shape_invariants=tuple(map(tf.TensorShape, ([], [None, None], [None]))),
        )[2]

    def collect(self, ended: Ended) -> Hypotheses:
        places = tf.range(self.groups * self.beam_size)
        agree = tf.expand_dims(ended.actions, 2) == tf.expand_dims(ended.actions, 1)
        same = tf.reduce_all(agree, axis=-1)
        repeated = tf.reduce_any(same & (places[:, None] > places), axis=-1)
        score, log_prob = (tf.where(repeated, FORBIDDEN, t) for t in (ended.score, ended.log_prob))
        return super().collect(ended._replace(score=score, log_prob=log_prob))
