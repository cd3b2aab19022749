"""The LR baseline: Eq. 12 of "The Syntactic Mechanism Behind Image Captioning"."""

from typing import Any

import keras
import numpy as np

from tpgn_tf.models.base import Prediction, built
from tpgn_tf.models.examples import Examples
from tpgn_tf.models.rrnn.tree_examples import TreeExamples
from tpgn_tf.models.rrnn.tree_model import TreeModel, rule_prediction
from tpgn_tf.models.spec import ModelSpec

_PRIOR_COUNT = 0.01


@keras.saving.register_keras_serializable("tpgn_tf")
class LR(TreeModel):
    """Predicts a node's right-hand side from its tag alone. It has no model of words."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        shape = len(self.grammar.tags), len(self.grammar.expansions)
        self.table = built(keras.layers.Embedding(*shape, "zeros", name="rule_table"))

    def call(self, tags: Any) -> Any:
        return self.table(tags)

    def teacher_force(self, batch: dict[str, Any], seed: Any = None) -> dict[str, Prediction]:
        return {"rules": rule_prediction(self.table(batch["tags"]), batch)}

    def initialize_biases(self, examples: Examples) -> None:
        assert isinstance(examples, TreeExamples)
        counts = np.full(self.table.embeddings.shape, _PRIOR_COUNT)
        np.add.at(counts, tuple(examples.nodes.values[:, :2].T), 1)
        self.table.embeddings.assign(np.log(counts / counts.sum(axis=1, keepdims=True)))
