"""Keeps an R-RNN's tree to one that `SafeWords` can fill.

An R-RNN chooses its rules before its words, and would open more phrases than there are things to
say. The tags are those of the Penn Treebank.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from tpgn_tf.decoding.base import LogitsProcessor
from tpgn_tf.decoding.processors import Draft
from tpgn_tf.grammar.rules import Grammar
from tpgn_tf.naming import kinds
from tpgn_tf.naming.lexicon import Lexicon
from tpgn_tf.naming.safe_words import SafeWords

_RULES = ("NP", "DT NN", "NN", "NNS", "CD NNS", "IN NP", "VBG PP", "VBG NP")
_WITH_ADJECTIVE = "DT JJ NN"
_WITH_ANOTHER_NOUN = ("NP PP", "NP VP")
_NEED_A_NOUN = ("ROOT", "NP", "PP", "VP", "NN", "NNS")
_WORDS = {
    "DT": "a an the",
    "CD": "two three",
    "JJ": f"{kinds.COLOURS} {kinds.AGES}",
    "IN": "of on in near with",
    "VBG": f"{kinds.ACTIONS} playing wearing swimming floating",
}


class TreeTables:
    """Those lists as arrays over one model's actions and tags."""

    def __init__(self, lexicon: Lexicon, grammar: Grammar) -> None:
        size, rules = len(lexicon.vocabulary), [" ".join(each) for each in grammar.expansions]
        nouns = (lexicon.noun_of[:size] >= 0) | lexicon.mask(f"{kinds.PEOPLE} group bunch view")
        self.is_noun = nouns & ~lexicon.mask(kinds.COLOURS)
        words = [lexicon.mask(_WORDS.get(tag, "")) for tag in grammar.tags]
        for tag, row in zip(grammar.tags, words, strict=True):
            row |= nouns & (tag in ("NN", "NNS"))
        self.words_of_tag, self.adjectives = np.array(words), lexicon.mask(_WORDS["JJ"])
        self.needs_noun = np.isin(grammar.tags, _NEED_A_NOUN)
        self.plain, self.with_adjective, self.with_noun = (
            np.isin(rules, names) for names in (_RULES, _WITH_ADJECTIVE, _WITH_ANOTHER_NOUN)
        )


class SimpleTrees(LogitsProcessor):
    """Allows a few rules, no more nouns than `words` has, and only words that suit their tag."""

    sees_rules = True

    def __init__(self, tables: TreeTables, words: SafeWords) -> None:
        self.tables, self.nouns, self.penalty = tables, words.most_nouns(), words.penalty
        self.has_adjective = tf.reduce_any(words.safe & tables.adjectives, 1)

    def __call__(self, scores: tf.Tensor, draft: Draft) -> tf.Tensor:
        tables, stack = self.tables, draft.state.stack
        nouns, has_adjective, penalty = (
            tf.gather(values, draft.photo)[:, None]
            for values in (self.nouns, self.has_adjective, self.penalty)
        )
        is_open = tf.sequence_mask(stack.size, stack.tags.shape[1])
        promised = _count(tf.gather(tables.needs_noun, stack.tags) & is_open)
        written = _count(tf.gather(tables.is_noun, draft.words))
        rules = tables.plain | tables.with_adjective & has_adjective
        rules |= tables.with_noun & (promised + written < nouns)
        allowed = tf.concat([tf.gather(tables.words_of_tag, stack.tags[:, 0]), rules], 1)
        return tf.where(allowed, scores, scores + penalty)


def _count(chosen: Any) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(chosen, tf.int32), 1, keepdims=True)
