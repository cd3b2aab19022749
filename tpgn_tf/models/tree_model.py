"""What R-RNN and the LR baseline share: they read trees, and score each node's rule."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tpgn_tf.data.dataset import Photo
from tpgn_tf.grammar.rules import Grammar
from tpgn_tf.models.captioner import SentenceModel, Surprisal
from tpgn_tf.models.tree_examples import TreeExamples, trees_of


class TreeModel(SentenceModel):
    """A model of parsed captions. Captions without a tree are passed over."""

    @property
    def grammar(self) -> Grammar:
        assert self.spec.grammar is not None
        return self.spec.grammar

    def examples(self, features: np.ndarray, photos: Sequence[Photo]) -> TreeExamples:
        rows = [photo.row for photo in photos for tree in photo.trees if tree]
        return TreeExamples(features, rows, trees_of(photos), self.spec.vocabulary, self.grammar)


def rule_surprisal(logits: Any, batch: dict[str, Any]) -> Surprisal:
    """Scores each node's right-hand side, in pre-order, given logits [nodes, sides]."""
    values = tf.nn.sparse_softmax_cross_entropy_with_logits(batch["sides"], logits)
    return Surprisal(*(tf.gather(x, batch["preorder"]) for x in (values, batch["trees"])))
