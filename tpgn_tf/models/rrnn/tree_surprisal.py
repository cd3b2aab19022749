"""Eq. 9 of R-RNN's paper, term by term: is a caption odd in its grammar or in its words?"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tpgn_tf.grammar import rules
from tpgn_tf.grammar.tree import Tree
from tpgn_tf.models.rrnn.model import RRNN
from tpgn_tf.models.rrnn.tree_examples import TreeExamples
from tpgn_tf.text.vocabulary import UNKNOWN

_TREES_PER_BATCH = 256


class Choice(NamedTuple):
    """A "rule" or a "word" of a tree. One that is not `known` was scored as the unknown one."""

    kind: str
    text: str
    bits: float
    known: bool


def choices(
    model: RRNN, trees: Sequence[Tree], features: np.ndarray, rows: Sequence[int]
) -> Iterator[list[Choice]]:
    """Yields each tree's rules and words in pre-order. `rows` picks each one's features."""
    grammar, vocabulary = model.grammar, model.spec.vocabulary
    examples = TreeExamples(features, rows, trees, vocabulary, grammar)
    for start in range(0, len(trees), _TREES_PER_BATCH):
        indices = np.arange(start, min(start + _TREES_PER_BATCH, len(trees)))
        parts = model.cross_entropy(examples.batch(indices))
        bits = {kind: iter((p.values.numpy() / math.log(2)).tolist()) for kind, p in parts.items()}
        for index in indices.tolist():
            made = []
            for node in trees[index].preorder():
                rule = rules.rule_at(node)
                known = grammar.expansion_id(rule) != rules.UNKNOWN
                made.append(Choice("rule", rules.rule_text(rule), next(bits["rules"]), known))
                if node.word is not None:
                    known = vocabulary.encode([node.word]) != [UNKNOWN]
                    made.append(Choice("word", node.word, next(bits["words"]), known))
            yield made
