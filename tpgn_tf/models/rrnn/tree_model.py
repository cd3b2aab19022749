"""What R-RNN and the LR baseline share: they read trees, and score each node's rule."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tpgn_tf.data.dataset import Dataset, Photo
from tpgn_tf.errors import TpgnError
from tpgn_tf.grammar.rules import IMPOSSIBLE, Grammar
from tpgn_tf.io import progress
from tpgn_tf.models.base import CrossEntropy, Prediction, SentenceModel
from tpgn_tf.models.rrnn import tree_stack
from tpgn_tf.models.rrnn.tree_examples import TreeExamples, trees_of
from tpgn_tf.models.spec import ModelSpec


class TreeModel(SentenceModel):
    """A model of parsed captions. Captions without a tree are passed over."""

    @classmethod
    def for_data(
        cls, spec: ModelSpec, dataset: Dataset, parent: Any, glove: Path | None, seed: int
    ) -> SentenceModel:
        grammar = _grammar(dataset) if parent is None else parent.spec.grammar
        if dataset.text:
            progress.say("The captions without a photo have no trees, so they are passed over.")
        return cls.create(dataclasses.replace(spec, grammar=grammar))

    def training_examples(self, dataset: Dataset) -> TreeExamples:
        if not len(examples := self.examples(dataset.features, dataset.split("train"))):
            raise _no_trees(dataset)
        return examples

    def cross_entropy(self, batch: dict[str, Any]) -> dict[str, CrossEntropy]:
        """The rules are in pre-order."""
        parts = super().cross_entropy(batch)
        rules = (tf.gather(values, batch["preorder"]) for values in parts["rules"])
        return parts | {"rules": CrossEntropy(*rules)}

    @property
    def grammar(self) -> Grammar:
        assert self.spec.grammar is not None
        return self.spec.grammar

    def examples(
        self, features: np.ndarray, photos: Sequence[Photo], text: Sequence[list[str]] = ()
    ) -> TreeExamples:
        rows = [photo.row for photo in photos for tree in photo.trees if tree]
        return TreeExamples(features, rows, trees_of(photos), self.spec.vocabulary, self.grammar)


def _grammar(dataset: Dataset) -> Grammar:
    grammar = Grammar.from_trees(trees_of(dataset.split("train")))
    if not grammar.rules:
        raise _no_trees(dataset)
    if tree_stack.tables(grammar).shortest >= IMPOSSIBLE:
        raise TpgnError(
            f"{dataset.folder}: the rules that occur 5 times or more make no whole tree. "
            "Prepare it with more captions and `trees`."
        )
    return grammar


def _no_trees(dataset: Dataset) -> TpgnError:
    return TpgnError(
        f"{dataset.folder}: too few training captions have a tree. Prepare it with `trees`; "
        "`tpgn parse` makes them."
    )


def rule_prediction(logits: Any, batch: dict[str, Any]) -> Prediction:
    """Pairs each node's right-hand side with its logits. `batch["preorder"]` sorts the nodes."""
    return Prediction(logits, batch["expansions"], batch["trees"])
