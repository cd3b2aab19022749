"""A cell and an architecture with everything that Keras lets a layer ask of training.

Each request has a weight of its own that nothing else moves, so that weight shows if it was met.
"""

import keras
import numpy as np
from keras import ops

import tpgn_tf
from tpgn_tf.layers import BlockDiagUnbind, FeatureProjection


class Probe(keras.layers.Layer):
    def build(self, input_shape):
        self.added = self.add_weight((), "ones", name="added")
        self.in_training = self.add_weight((), "ones", name="in_training")
        self.regularized = self.add_weight((), "ones", regularizer="l2", name="regularized")
        self.constrained = self.add_weight(
            (), "ones", constraint=lambda w: ops.minimum(w, 0.5), name="constrained"
        )
        self.by_term = self.add_weight((), "ones", name="by_term")

    def call(self, inputs, training=False):
        self.add_loss(0.1 * self.added**2 + 1e-6 * ops.mean(inputs))
        if training:
            self.add_loss(0.1 * self.in_training**2)
        return inputs


@keras.saving.register_keras_serializable("tests")
class ProbedUnbind(BlockDiagUnbind):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.probe = Probe()

    def call(self, inputs):
        return self.probe(super().call(inputs))


@tpgn_tf.register_architecture("probed_gru")
class ProbedGRU(tpgn_tf.WordCaptioner):
    def __init__(self, spec):
        super().__init__(spec)
        self.image, self.probe = FeatureProjection(8), Probe()
        self.embedding = keras.layers.Embedding(len(spec.vocabulary), 8)
        self.cell, self.noise = keras.layers.GRUCell(8, dropout=0.2), keras.layers.Dropout(0.2)
        self.readout = keras.layers.Dense(len(spec.vocabulary))

    def first_memory(self, features, seed=None):
        return [self.image(features)]

    def read_word(self, word, memory):
        return self.cell(self.noise(self.probe(self.embedding(word))), memory)


def probe_of(model):
    [probe] = [layer for layer in model._flatten_layers() if isinstance(layer, Probe)]
    return probe


@tpgn_tf.register_loss("probe")
def term(model, prediction, seed):
    return probe_of(model).by_term ** 2 * ops.ones_like(prediction.targets, "float32")


def unmet(model, before=None):
    """The requests whose weights have not fallen from where they were."""
    now = {weight.name: float(weight) for weight in probe_of(model).weights}
    old = {weight.name: float(weight) for weight in probe_of(before).weights} if before else {}
    limits = {name: old.get(name, 1) - 0.005 for name in now} | {"constrained": 0.5}
    return [name for name, value in now.items() if not np.less_equal(value, limits[name])]
