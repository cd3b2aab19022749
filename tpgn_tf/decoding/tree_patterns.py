"""Keeps an R-RNN's derivation to a sequence of tags, or to one tree."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from tpgn_tf.decoding.base import LogitsProcessor
from tpgn_tf.decoding.pattern_text import allowed_tags, parts_of_speech
from tpgn_tf.decoding.processors import Draft, entry_at, lengths
from tpgn_tf.errors import UsageError
from tpgn_tf.grammar import rules
from tpgn_tf.grammar.rules import Grammar
from tpgn_tf.models.base import FORBIDDEN
from tpgn_tf.models.rrnn.tree_stack import MAX_DEPTH, tables
from tpgn_tf.text import tagger


class TagPattern(LogitsProcessor):
    """Allows just the actions after which the tree can still have the pattern as its leaves.

    It parses each pattern of `ids`, [photos, words], once, as CKY does.

    Attributes:
      by_tag: [photos, levels, tags, i, j]. Whether a subtree of at most so many levels can cover
        the pattern's words from i up to j.
      by_expansion: [photos, levels, i, expansions, j]. The same for a right-hand side.
    """

    order, sees_rules = 0, True

    def __init__(self, grammar: Grammar, ids: Any) -> None:
        self.size = lengths(ids)
        self.by_tag, self.by_expansion = _parser(grammar)(ids)

    def __call__(self, scores: tf.Tensor, draft: Draft) -> tf.Tensor:
        stack, photo, size = draft.state.stack, draft.index_in(self.size), draft.per_row(self.size)

        def spans(level: Any, tag: Any) -> tf.Tensor:
            return tf.gather_nd(self.by_tag, tf.stack([photo, level, tag], 1))

        def add_node(slot: tf.Tensor, rest: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            own = spans(stack.levels[:, slot], stack.tags[:, slot])
            with_node = tf.reduce_any(own & tf.expand_dims(rest, 1), 2)
            return slot - 1, tf.where((slot < stack.size)[:, None], with_node, rest)

        # The places from which the nodes after the next one can cover the rest of the pattern.
        at_the_end = tf.range(tf.shape(self.by_tag)[3]) == size[:, None]
        start = tf.reduce_max(stack.size) - 1, at_the_end
        _, rest = tf.while_loop(lambda slot, _: slot > 0, add_node, start)

        place = tf.minimum(draft.length, size)
        leaf = tf.gather(spans(tf.ones_like(photo), stack.tags[:, 0]), place, batch_dims=1)
        children = tf.gather_nd(self.by_expansion, tf.stack([photo, stack.levels[:, 0], place], 1))
        word_fits = tf.reduce_any(leaf & rest, 1, keepdims=True)
        rule_fits = tf.reduce_any(children & tf.expand_dims(rest, 1), 2)
        fits = tf.concat([tf.tile(word_fits, [1, len(draft.vocabulary)]), rule_fits], 1)
        return tf.where(fits | (size == 0)[:, None], scores, FORBIDDEN)


@functools.lru_cache(maxsize=4)
def one_pattern(grammar: Grammar, ids: tuple[int, ...], option: str) -> TagPattern:
    """The processor for one pattern, or an error about `option` if no tree has it."""
    pattern = TagPattern(grammar, tf.constant([ids]))
    if not pattern.by_tag[0, MAX_DEPTH, tables(grammar).root, 0, len(ids)]:
        tags = " ".join(allowed_tags(grammar)[tag - 1] for tag in ids)
        raise UsageError(f"`{option}`: the model's grammar has no tree for {tags}.")
    return pattern


@functools.lru_cache(maxsize=4)
def _parser(grammar: Grammar) -> Any:
    """A compiled function from patterns to the two charts of `TagPattern`."""
    table, parts = tables(grammar), parts_of_speech(grammar)
    matches = [
        [tag in parts and name in (tag, tagger.from_penn(tag)) for tag in grammar.tags]
        for name in ["", *allowed_tags(grammar)]
    ]
    has_rule = (table.extra[MAX_DEPTH] < rules.IMPOSSIBLE).astype(np.float32)
    longest_first = np.argsort(-table.arity, kind="stable")
    children = table.children[longest_first]
    # How many right-hand sides have a first child, a second, and so on.
    counts = [int((table.arity > child).sum()) for child in range(table.arity.max() + 1)]

    def parse(ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        places = tf.range(tf.shape(ids)[1] + 1)
        matched = tf.gather(matches, tf.pad(ids, [[0, 0], [0, 1]]))
        one_word = places[:, None] + 1 == places
        leaves = tf.expand_dims(tf.transpose(matched, [2, 0, 1]), 3) & one_word

        def rise(tags: tf.Tensor, expansions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            """Adds a level to each chart, [levels, …]."""
            by_tag = tf.cast(tags[-1], tf.float32)
            product = tf.gather(by_tag, children[:, 0])
            whole = [tf.zeros_like(product[counts[0] :])]
            for child, count in enumerate(counts[1:], start=1):
                whole.append(product[count : counts[child - 1]])
                product = product[:count] @ tf.gather(by_tag, children[:count, child])
            by_expansion = tf.gather(tf.concat(whole[::-1], 0), np.argsort(longest_first))
            level = leaves | (tf.tensordot(has_rule, by_expansion, 1) > 0), by_expansion > 0
            pairs = zip((tags, expansions), level, strict=True)
            return tuple(tf.concat([chart, tf.expand_dims(new, 0)], 0) for chart, new in pairs)

        nothing = tf.expand_dims(tf.zeros_like(leaves), 0)
        by_tag, by_expansion = tf.while_loop(
            lambda tags, _: tf.shape(tags)[0] <= MAX_DEPTH,
            rise,
            (nothing, tf.gather(nothing, children[:, 0], axis=1)),
            shape_invariants=(tf.TensorShape([None] * 5),) * 2,
        )
        return tf.transpose(by_tag, [2, 0, 1, 3, 4]), tf.transpose(by_expansion, [2, 0, 3, 1, 4])

    return tf.function(parse, [tf.TensorSpec([None, None], tf.int32)], autograph=False)


class Derivation(LogitsProcessor):
    """Takes the given `actions`, [steps]. A 0 among them stands for any word."""

    order, sees_rules = 2, True

    def __init__(self, actions: Any) -> None:
        self.actions = actions

    def __call__(self, scores: tf.Tensor, draft: Draft) -> tf.Tensor:
        action, ids = entry_at(self.actions, draft.step), tf.range(scores.shape[1])
        any_word = tf.where(ids < len(draft.vocabulary), scores, FORBIDDEN)
        return tf.where(action == 0, any_word, tf.where(ids == action, draft.log_probs, FORBIDDEN))
