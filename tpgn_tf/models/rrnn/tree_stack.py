"""The stack of nodes that a derivation has still to expand, in tensors of fixed shape.

A rule is allowed only if the tree can still be completed within the limits on depth and length.
So every allowed sequence of actions ends in a whole tree, made of dictionary rules.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tpgn_tf.errors import TpgnError
from tpgn_tf.grammar.rules import IMPOSSIBLE, Grammar
from tpgn_tf.grammar.tree import ROOT
from tpgn_tf.models.base import clipped
from tpgn_tf.models.config import MAX_DEPTH, MAX_LENGTH


class Stack(NamedTuple):
    """The next node comes first. Each node needs a word, so `max_length` slots are enough.

    Attributes:
      tags: [rows, slots].
      levels: [rows, slots]. How many levels the node's subtree may have.
      parents: [rows, slots, units]. The grammar memory of the node's parent.
      size: [rows]. How many slots are in use.
      slack: [rows]. How many words may be added to the fewest that would complete the tree.
    """

    tags: tf.Tensor
    levels: tf.Tensor
    parents: tf.Tensor
    size: tf.Tensor
    slack: tf.Tensor


class Tables:
    """A grammar as arrays, with the operations on a stack."""

    def __init__(self, grammar: Grammar) -> None:
        by_tag, by_rule = grammar.fewest_words(MAX_DEPTH)
        self.root = grammar.tag_id(ROOT)
        self.shortest = int(by_tag[MAX_DEPTH, self.root])
        # How many more words a rule needs than the tag's smallest subtree does.
        self.extra = np.where(by_rule < IMPOSSIBLE, by_rule - by_tag[:, :, None], IMPOSSIBLE)
        self.arity = np.array([len(expansion) for expansion in grammar.expansions], np.int32)
        self.children = np.zeros((len(grammar.expansions), self.arity.max() + 1), np.int32)
        for index, expansion in enumerate(grammar.expansions):
            self.children[index, : len(expansion)] = [grammar.tag_id(tag) for tag in expansion]
        # The size of the largest subtrees, by levels, as far as any caption could need.
        self.most_by_tag = np.zeros(by_tag.shape, np.int32)
        self.most_by_expansion = np.ones((MAX_DEPTH + 1, len(self.arity)), np.int32)
        for levels in range(1, MAX_DEPTH + 1):
            words = self.most_by_tag[levels - 1][self.children].sum(axis=1).clip(1, MAX_LENGTH)
            self.most_by_expansion[levels] = words
            self.most_by_tag[levels] = np.where(by_rule[levels] < IMPOSSIBLE, words, 0).max(axis=1)

    def start(self, zeros: Any, max_length: int) -> Stack:
        """A stack that holds ROOT, given the zero memory [rows, units]."""
        if max_length < self.shortest:
            raise TpgnError(
                f"This grammar has no tree of {max_length} words or fewer. Raise `max_length`."
            )
        rows = tf.shape(zeros)[0]
        return Stack(
            tags=tf.fill([rows, max_length], self.root),
            levels=tf.fill([rows, max_length], MAX_DEPTH),
            parents=tf.tile(zeros[:, None], [1, max_length, 1]),
            size=tf.ones([rows], tf.int32),
            slack=tf.fill([rows], max_length - self.shortest),
        )

    def allowed(self, stack: Stack) -> tf.Tensor:
        """Which right-hand sides the next node may take, [rows, expansions]."""
        return self._extra_words(stack) <= stack.slack[:, None]

    def most_words(self, stack: Stack) -> tf.Tensor:
        """The most words that can yet come, after each right-hand side: [rows, expansions]."""
        slots = tf.range(stack.tags.shape[1])
        each = tf.gather_nd(self.most_by_tag, tf.stack([stack.levels, stack.tags], 2))
        later = tf.where((slots > 0) & (slots < stack.size[:, None]), each, 0)
        own = tf.gather(self.most_by_expansion, stack.levels[:, 0])
        return own + tf.reduce_sum(later, 1, keepdims=True)

    def expand(self, stack: Stack, expansion: Any, memory: Any) -> Stack:
        """Replaces the next node, whose grammar memory is `memory`, by the children `expansion`."""
        arity = tf.gather(self.arity, expansion)
        slots = tf.range(stack.tags.shape[1])
        is_child = slots < arity[:, None]
        older = clipped(slots - arity[:, None] + 1, stack.tags.shape[1])
        children = tf.gather(self.children, expansion)
        children = tf.gather(children, tf.minimum(slots, children.shape[1] - 1), axis=1)

        def moved(values: tf.Tensor) -> tf.Tensor:
            return tf.gather(values, older, batch_dims=1)

        return Stack(
            tags=tf.where(is_child, children, moved(stack.tags)),
            levels=tf.where(is_child, stack.levels[:, :1] - 1, moved(stack.levels)),
            parents=tf.where(is_child[:, :, None], memory[:, None], moved(stack.parents)),
            size=stack.size + arity - 1,
            slack=stack.slack - tf.gather(self._extra_words(stack), expansion, batch_dims=1),
        )

    def _extra_words(self, stack: Stack) -> tf.Tensor:
        return tf.gather_nd(self.extra, tf.stack([stack.levels[:, 0], stack.tags[:, 0]], 1))


tables = functools.lru_cache(maxsize=4)(Tables)
