"""Keeps an R-RNN's derivation to a sequence of tags, or to one tree."""

import functools
import re
from typing import Any

import numpy as np
import tensorflow as tf

from tpgn_tf.decoding.base import LogitsProcessor
from tpgn_tf.decoding.processors import Draft, entry_at, lengths
from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.grammar import rules
from tpgn_tf.grammar.rules import Grammar
from tpgn_tf.grammar.tree import Tree, parse_tree
from tpgn_tf.grammar.tree_file import normalise
from tpgn_tf.models.base import FORBIDDEN
from tpgn_tf.models.rrnn.tree_stack import MAX_DEPTH, tables
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.text import tagger

_BLANK = "_"
_EMPTY_LEAF = re.compile(r"\(\s*+([^\s()]++)\s*+\)")


def tags_of(grammar: Grammar) -> tuple[str, ...]:
    """The tagger's tags, and then the grammar's own parts of speech."""
    return tuple(dict.fromkeys([*tagger.TAGS, *_parts_of_speech(grammar)]))


def _parts_of_speech(grammar: Grammar) -> list[str]:
    return [tag for tag, expansion in grammar.rules if not expansion]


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
            with_node = tf.reduce_any(own & rest[:, None], 2)
            return slot - 1, tf.where((slot < stack.size)[:, None], with_node, rest)

        # The places from which the nodes after the next one can cover the rest of the pattern.
        at_the_end = tf.range(tf.shape(self.by_tag)[3]) == size[:, None]
        start = tf.reduce_max(stack.size) - 1, at_the_end
        _, rest = tf.while_loop(lambda slot, _: slot > 0, add_node, start)

        place = tf.minimum(draft.length, size)
        leaf = tf.gather(spans(tf.ones_like(photo), stack.tags[:, 0]), place, batch_dims=1)
        children = tf.gather_nd(self.by_expansion, tf.stack([photo, stack.levels[:, 0], place], 1))
        word_fits = tf.reduce_any(leaf & rest, 1, keepdims=True)
        rule_fits = tf.reduce_any(children & rest[:, None], 2)
        fits = tf.concat([tf.tile(word_fits, [1, len(draft.vocabulary)]), rule_fits], 1)
        return tf.where(fits | (size == 0)[:, None], scores, FORBIDDEN)


@functools.lru_cache(maxsize=4)
def one_pattern(grammar: Grammar, ids: tuple[int, ...]) -> TagPattern | None:
    """The processor for one pattern, or None if the grammar has no tree for it."""
    pattern = TagPattern(grammar, tf.constant([ids]))
    return pattern if pattern.by_tag[0, MAX_DEPTH, tables(grammar).root, 0, len(ids)] else None


@functools.lru_cache(maxsize=4)
def _parser(grammar: Grammar) -> Any:
    """A compiled function from patterns to the two charts of `TagPattern`."""
    table, parts = tables(grammar), _parts_of_speech(grammar)
    matches = [
        [tag in parts and name in (tag, tagger.from_penn(tag)) for tag in grammar.tags]
        for name in ["", *tags_of(grammar)]
    ]
    has_rule = (table.extra[MAX_DEPTH] < rules.IMPOSSIBLE).astype(np.float32)
    longest_first = np.argsort(-table.arity, kind="stable")
    children = table.children[longest_first]
    # How many right-hand sides have a first child, a second, and so on.
    counts = [int((table.arity > child).sum()) for child in range(table.arity.max() + 1)]

    def parse(ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        places = tf.range(tf.shape(ids)[1] + 1)
        matched = tf.gather(matches, tf.pad(ids, [[0, 0], [0, 1]]))
        leaves = tf.transpose(matched, [2, 0, 1])[..., None] & (places[:, None] + 1 == places)

        def rise(below: tuple[tf.Tensor, Any], _: Any) -> tuple[tf.Tensor, tf.Tensor]:
            by_tag = tf.cast(below[0], tf.float32)
            product = tf.gather(by_tag, children[:, 0])
            whole = [tf.zeros_like(product[counts[0] :])]
            for child, count in enumerate(counts[1:], start=1):
                whole.append(product[count : counts[child - 1]])
                product = product[:count] @ tf.gather(by_tag, children[:count, child])
            by_expansion = tf.gather(tf.concat(whole[::-1], 0), np.argsort(longest_first))
            return leaves | (tf.tensordot(has_rule, by_expansion, 1) > 0), by_expansion > 0

        nothing = tf.zeros_like(leaves)
        level_0 = nothing, tf.gather(nothing, children[:, 0])
        levels = tf.scan(rise, tf.range(MAX_DEPTH), level_0)
        by_tag, by_expansion = (
            tf.concat([first[None], rest], 0) for first, rest in zip(level_0, levels, strict=True)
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

    @classmethod
    def of(cls, spec: ModelSpec, tree: Tree, option: str, keep_words: bool) -> "Derivation":
        """The derivation of a tree from `read_tree`, or an error about `option`."""
        grammar, vocabulary, actions = spec.grammar, spec.vocabulary, []
        assert grammar is not None
        for node in tree.preorder():
            expansion = grammar.expansion_id(rule := rules.rule_at(node))
            if expansion == rules.UNKNOWN and node.word:
                raise UsageError(
                    f"`{option}` has a leaf under {node.label}. Give that node its children, or "
                    f"one of the model's parts of speech: {' '.join(_parts_of_speech(grammar))}."
                )
            if expansion == rules.UNKNOWN:
                raise UsageError(
                    f"`{option}` needs {rules.rule_text(rule)}, a rule that the model lacks."
                )
            if node.word is None:
                actions.append(len(vocabulary) + expansion)
            elif node.word == _BLANK or not keep_words:
                actions.append(0)
            elif node.word in vocabulary:
                actions += vocabulary.encode([node.word])
            else:
                raise UsageError(
                    f"`{option}` has a word that the model does not know: {node.word}."
                )
        return cls(np.array(actions))


def read_tree(option: str, text: str) -> Tree:
    """Reads Penn brackets in which a leaf may be empty, as in (NP (DT) (NN dog))."""
    try:
        tree = normalise(parse_tree(_EMPTY_LEAF.sub(rf"(\1 {_BLANK})", text)))
    except TpgnError as error:
        raise UsageError(f"`{option}`: {error}") from None
    level: tuple[Tree, ...] = (tree,)
    for _ in range(MAX_DEPTH):
        level = tuple(child for node in level for child in node.children)
    if level:
        raise UsageError(f"`{option}` is a tree of more than {MAX_DEPTH} levels. Flatten it.")
    return tree
