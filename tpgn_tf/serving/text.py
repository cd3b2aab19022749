"""Text in graph operations: actions to captions and Penn brackets, and text back to word ids."""

import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tpgn_tf.grammar.rules import EOP
from tpgn_tf.grammar.tree import escape
from tpgn_tf.models.rrnn import tree_stack
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.text.tokenizer import DETOKENIZING_RULES, FULL_STOPS, UNSPACED
from tpgn_tf.text.vocabulary import SPECIAL_TOKENS, UNKNOWN

MAX_TEXT_BYTES = 2000

# The rules of `tokenizer.tokenize`, in RE2's syntax, which cannot look ahead or behind.
_CLITIC = "(?:s|re|ve|ll|d|m)"
_FIRST = r"(?:\p{Nd}(?:[.,:]\p{Nd})*|[\pL\pN])"
_TOKEN = (
    rf"'{_CLITIC}\b|(?:\pL\.){{2,}}|(?:mrs?|ms|dr|jr|mt|st)\.|'n'"
    rf"|{_FIRST}(?:[-'/&]?{_FIRST}|[\pM\x{{200c}}\x{{200d}}])*|\.\.\.|--|\S\pM*"
)
_TOKENIZING_RULES = (
    ("[’‘]", "'"),
    ("[“”„]", '"'),
    (r"[\pZ\x{200b}\x{feff}]", " "),
    (r"\x{ad}", ""),
    (UNSPACED.pattern, r" \0 "),
    (_TOKEN, r"\0 "),
    *[(rf"([\pL\pM\pN])(n't|'{_CLITIC}) ", r"\1 \2 ")] * 2,  # should n't 've
    (rf"(?:(?:^| +)[{''.join(sorted(FULL_STOPS))}])+ *$", ""),
)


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


def is_short(texts: Any) -> tf.Tensor:
    """Whether `tokenize` reads all of each text."""
    return tf.strings.length(texts) <= MAX_TEXT_BYTES


def tokenize(texts: Any) -> tf.RaggedTensor:
    """Splits strings [batch] as `tokenizer.tokenize` does, but that it composes no accents."""
    texts = tf.strings.substr(texts, 0, MAX_TEXT_BYTES)
    texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")  # Replaces what is not text.
    texts = tf.strings.lower(texts, "utf-8")
    for pattern, replacement in _TOKENIZING_RULES:
        texts = tf.strings.regex_replace(texts, pattern, replacement)
    return tf.strings.split(texts)


def word_ids(spec: ModelSpec, tokens: Any) -> tf.Tensor:
    """Each token's id, or UNKNOWN. An empty string is padding."""
    return indices(["", *spec.vocabulary.tokens[1:]], tokens, UNKNOWN)


def indices(table: Sequence[str], texts: Any, missing: int) -> tf.Tensor:
    """Each text's place in a table with no repeats. A hash table would need setting up at load."""
    places = tf.unique(tf.concat([table, tf.reshape(texts, [-1])], 0)).idx[len(table) :]
    return tf.reshape(tf.where(places < len(table), places, missing), tf.shape(texts))


def first_error(*errors: Any) -> tf.Tensor:
    """Each row's first message that is not empty."""
    return functools.reduce(lambda first, second: tf.where(first == "", second, first), errors)


def _joined(tokens: tf.Tensor) -> tf.Tensor:
    text = tf.strings.reduce_join(tokens, axis=1, separator=" ")
    return tf.strings.strip(tf.strings.regex_replace(text, " +", " "))
