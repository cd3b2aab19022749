"""Text in graph operations: word ids to captions and Penn brackets, and text back to ids."""

import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.grammar.rules import EOP
from tpgn_tf.grammar.tree import escape
from tpgn_tf.models.rrnn import tree_stack
from tpgn_tf.serving.contract import MAX_TEXT_BYTES
from tpgn_tf.text import tokenizer
from tpgn_tf.text.tokenizer import DETOKENIZING_RULES, FULL_STOPS, UNSPACED
from tpgn_tf.text.vocabulary import PAD, UNKNOWN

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


class Words:
    """Maps between text and the places in a decoder's `tokens`, which has any open nouns too."""

    def __init__(self, decoder: Decoder) -> None:
        self._spec, self._tokens = decoder.model.spec, ["", *decoder.tokens[1:]]
        open_nouns = decoder.tokens[len(self._spec.vocabulary) :]
        split = {noun: tokenizer.tokenize(noun) for noun in open_nouns}
        self._phrases = {
            " ".join(words): noun
            for noun, words in split.items()
            if len(words) > 1 and decoder.joined(words) == (noun,)
        }

    def ids(self, tokens: Any) -> tf.Tensor:
        """Each token's id, or UNKNOWN. An empty string is padding."""
        return indices(self._tokens, tokens, UNKNOWN)

    def tokens(self, ids: Any) -> tf.Tensor:
        """Each id's token, or an empty string for padding and the end token."""
        return tf.gather(self._tokens, tf.where(ids > UNKNOWN, ids, PAD))

    def captions(self, ids: Any) -> tf.Tensor:
        """Maps ids […, steps] to text […], exactly as `detokenize` does."""
        text = tf.strings.reduce_join(self.tokens(ids), -1, separator=" ")
        text = tf.strings.regex_replace(" " + text + " ", " +", " ")
        for pattern, replacement in DETOKENIZING_RULES:
            text = tf.strings.regex_replace(text, pattern, replacement)
        return text

    def joined(self, words: tf.RaggedTensor) -> tf.RaggedTensor:
        """Makes one token of each open noun of several words, as `Decoder.joined` does."""
        if not self._phrases:
            return words
        longest = max(phrase.count(" ") + 1 for phrase in self._phrases)
        padded = tf.pad(words.to_tensor(""), [[0, 0], [0, longest]], constant_values="")
        tokens = window = padded[:, :-longest]
        width, sizes = tf.shape(tokens)[1], tf.ones_like(tokens, tf.int32)
        for size in range(2, longest + 1):
            window += " " + padded[:, size - 1 : size - 1 + width]
            place = indices(list(self._phrases), window, -1)
            noun = tf.gather(["", *self._phrases.values()], place + 1)
            tokens, sizes = tf.where(place < 0, tokens, noun), tf.where(place < 0, sizes, size)

        def advance(place: tf.Tensor, start: tf.Tensor, starts: tf.Tensor) -> tuple[Any, ...]:
            starts |= tf.range(width) == start[:, None]
            return place + 1, tf.where(start == place, start + sizes[:, place], start), starts

        first = 0, tf.zeros(tf.shape(tokens)[:1], tf.int32), tf.zeros_like(tokens, tf.bool)
        starts = tf.while_loop(lambda place, *_: place < width, advance, first)[2]
        return tf.ragged.boolean_mask(tokens, starts & (tokens != ""))

    def trees(self, actions: Any, ids: Any, max_length: int) -> tf.Tensor:
        """Maps an R-RNN's actions, and their words' ids, to brackets by replaying its stack."""
        grammar, size = self._spec.grammar, len(self._spec.vocabulary)
        assert grammar is not None
        tables = tree_stack.tables(grammar)
        # The first words of an open noun are leaves of their own, as in `Tree.with_words`.
        split = [list(map(escape, token.split(" "))) for token in self._tokens]
        before = ["".join(f" (NN {word})" for word in words[:-1]) for words in split]
        leaves = [f" {words[-1]}" for words in split]
        closing = [")" * count for count in range(tree_stack.MAX_DEPTH + 1)]
        no_memory = tf.zeros([tf.shape(actions)[0], 1])

        def write(step: tf.Tensor, stack: Any, text: tf.Tensor) -> tuple[Any, ...]:
            action = actions[:, step]
            after = tables.expand(stack, tf.where(action < size, EOP, action - size), no_memory)
            # A word closes its own node, and every level up to that of the next node.
            next_level = tf.where(after.size > 0, after.levels[:, 0], tree_stack.MAX_DEPTH)
            closes = tf.clip_by_value(next_level - stack.levels[:, 0] + 1, 0, tree_stack.MAX_DEPTH)
            leaf = tf.gather(leaves, ids[:, step]) + tf.gather(closing, closes)
            tag = tf.gather(grammar.tags, stack.tags[:, 0])
            piece = tf.gather(before, ids[:, step]) + " (" + tag + tf.where(action < size, leaf, "")
            return step + 1, after, tf.where(action > 0, text + piece, text)

        steps = tf.reduce_max(tf.math.count_nonzero(actions, axis=1, dtype=tf.int32))
        start = (0, tables.start(no_memory, max_length), tf.fill(tf.shape(actions)[:1], ""))
        return tf.strings.strip(tf.while_loop(lambda step, *_: step < steps, write, start)[2])


def is_short(texts: Any) -> tf.Tensor:
    return tf.strings.length(texts) <= MAX_TEXT_BYTES


def shortened(texts: Any) -> tf.Tensor:
    """The start of each, as valid UTF-8. It is all of a text that `is_short`."""
    start = tf.strings.substr(texts, 0, MAX_TEXT_BYTES)
    return tf.strings.unicode_transcode(start, "UTF-8", "UTF-8")


def tokenize(texts: Any) -> tf.RaggedTensor:
    """Splits strings [batch] as `tokenizer.tokenize` does, but that it composes no accents."""
    texts = tf.strings.lower(shortened(texts), "utf-8")
    for pattern, replacement in _TOKENIZING_RULES:
        texts = tf.strings.regex_replace(texts, pattern, replacement)
    return tf.strings.split(texts)


def indices(table: Sequence[str], texts: Any, missing: int) -> tf.Tensor:
    """Each text's place in a table with no repeats. A hash table would need setting up at load."""
    places = tf.unique(tf.concat([table, tf.reshape(texts, [-1])], 0)).idx[len(table) :]
    return tf.reshape(tf.where(places < len(table), places, missing), tf.shape(texts))


def first_error(*errors: Any) -> tf.Tensor:
    """Each row's first message that is not empty."""
    return functools.reduce(lambda first, second: tf.where(first == "", second, first), errors)


def where(kept: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """Zeros or empty strings wherever `kept`, which has the first axes of `values`, is false."""
    for _ in range(values.shape.rank - kept.shape.rank):
        kept = kept[..., None]
    return tf.where(kept, values, tf.zeros([], values.dtype))
