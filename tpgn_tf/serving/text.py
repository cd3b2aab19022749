"""Actions to captions and to Penn brackets, in graph operations."""

from typing import Any

import tensorflow as tf

from tpgn_tf.grammar.rules import EOP
from tpgn_tf.grammar.tree import escape
from tpgn_tf.models.rrnn import tree_stack
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.text.tokenizer import DETOKENIZING_RULES
from tpgn_tf.text.vocabulary import SPECIAL_TOKENS


def words(spec: ModelSpec, actions: Any) -> tf.Tensor:
    """Each action's word, or an empty string for padding, the end token and a rule."""
    table = [""] * len(SPECIAL_TOKENS) + [*spec.vocabulary.words, ""]
    return tf.gather(table, tf.minimum(actions, len(table) - 1))


def captions(spec: ModelSpec, actions: Any) -> tf.Tensor:
    """Maps actions [batch, steps] to text [batch], exactly as `detokenize` does."""
    text = " " + _joined(words(spec, actions)) + " "
    for pattern, replacement in DETOKENIZING_RULES:
        text = tf.strings.regex_replace(text, pattern, replacement)
    return text


def trees(spec: ModelSpec, actions: Any, max_length: int) -> tf.Tensor:
    """Maps an R-RNN's actions [batch, steps] to brackets [batch], by replaying its stack."""
    assert spec.grammar is not None
    tables, tags, size = tree_stack.tables(spec.grammar), spec.grammar.tags, len(spec.vocabulary)
    leaves = [f" {escape(token)}" for token in spec.vocabulary.tokens]
    closing = [")" * count for count in range(tree_stack.MAX_DEPTH + 1)]
    no_memory = tf.zeros([tf.shape(actions)[0], 1])

    def write(step: tf.Tensor, stack: Any, text: tf.Tensor) -> tuple[Any, ...]:
        action = actions[:, step]
        after = tables.expand(stack, tf.where(action < size, EOP, action - size), no_memory)
        # A word closes its own node, and every level up to that of the next node.
        next_level = tf.where(after.size > 0, after.levels[:, 0], tree_stack.MAX_DEPTH)
        closes = tf.clip_by_value(next_level - stack.levels[:, 0] + 1, 0, tree_stack.MAX_DEPTH)
        leaf = tf.gather(leaves, tf.minimum(action, size - 1)) + tf.gather(closing, closes)
        piece = " (" + tf.gather(tags, stack.tags[:, 0]) + tf.where(action < size, leaf, "")
        return step + 1, after, tf.where(action > 0, text + piece, text)

    steps = tf.reduce_max(tf.math.count_nonzero(actions, axis=1, dtype=tf.int32))
    start = (0, tables.start(no_memory, max_length), tf.fill(tf.shape(actions)[:1], ""))
    return tf.strings.strip(tf.while_loop(lambda step, *_: step < steps, write, start)[2])


def _joined(tokens: tf.Tensor) -> tf.Tensor:
    text = tf.strings.reduce_join(tokens, axis=1, separator=" ")
    return tf.strings.strip(tf.strings.regex_replace(text, " +", " "))
