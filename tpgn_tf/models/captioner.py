"""The interface through which training, decoding, scoring and export see every model."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tpgn_tf.data.dataset import Photo
from tpgn_tf.grammar.tree import Tree
from tpgn_tf.layers import FeatureProjection
from tpgn_tf.models.examples import Examples
from tpgn_tf.models.spec import ModelSpec

FORBIDDEN = -1e30  # The log-probability of an action that is not allowed.


class Surprisal(NamedTuple):
    """-log P of each word, or of each rule, in a batch, and the batch row that it is from."""

    values: tf.Tensor
    rows: tf.Tensor


class SentenceModel(keras.Model):
    """A model that gives sentences a probability, which is all that the trainer needs.

    Subclasses build all their weights in `__init__`, in layers with names of their own.
    """

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(name=spec.config.architecture)
        self.spec = spec
        self.built = True

    def examples(self, features: np.ndarray, photos: Sequence[Photo]) -> Examples:
        """Encodes the photos' captions for this model."""
        return Examples.of_captions(features, photos, self.spec.vocabulary)

    def surprisal(self, batch: dict[str, Any], seed: Any = None) -> dict[str, Surprisal]:
        """Scores a batch under "words", "rules" or both. A `seed` [2] turns dropout on."""
        raise NotImplementedError

    def start_from_counts(self, examples: Examples) -> None:
        """Sets the output biases to the logarithm of each target's share of the training data."""
        raise NotImplementedError

    def named_weights(self) -> dict[str, keras.Variable]:
        """The weights under "layer/weight", their names in a model file."""
        return {"/".join(weight.path.split("/")[-2:]): weight for weight in self.weights}

    def image_projection(self, units: int, name: str = "image") -> FeatureProjection | None:
        """A built layer that takes the photo in, or None for a model that sees no photo."""
        if not self.spec.config.use_image:
            return None
        return built(FeatureProjection(units, name=name), self.spec.feature_width)

    def see(self, layer: FeatureProjection | None, features: Any, units: int, seed: Any) -> Any:
        """Applies such a layer, with dropout on the features. Without one, the term is zero."""
        if layer is None:
            return tf.zeros([tf.shape(features)[0], units])
        rate = self.spec.config.image_dropout
        return layer.project(dropout(layer.standardize(features), rate, seed, stream=0))

    def get_config(self) -> dict[str, Any]:
        return {"spec": self.spec.to_json()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "SentenceModel":
        return cls(ModelSpec.from_json(config["spec"]))


class Captioner(SentenceModel):
    """A model that can also generate, one action at a time.

    An action below `len(spec.vocabulary)` is that word; a tree generator numbers its rules after
    the words. A state is any nest of tensors whose first axis is the row, and whose other axes
    keep their size, so that a search can reorder and drop rows without knowing the model.
    """

    def max_actions(self, max_length: int) -> int:
        """How many actions a caption of `max_length` words can take."""
        raise NotImplementedError

    def start(self, features: Any, max_length: int) -> Any:
        """The state before the first action, for features [rows, width]."""
        raise NotImplementedError

    def predict_action(self, state: Any) -> tuple[tf.Tensor, Any]:
        """log P of each action [rows, actions], FORBIDDEN where not allowed, and a state."""
        raise NotImplementedError

    def take_action(self, state: Any, action: Any) -> tuple[Any, tf.Tensor]:
        """Advances `predict_action`'s state by actions [rows], and says which rows are finished."""
        raise NotImplementedError

    def tree(self, actions: Sequence[int]) -> Tree | None:
        """The tree that a finished row's actions derive, for a model that makes trees."""
        return None


def built(layer: Any, *shape: int | None) -> Any:
    """Builds a layer for inputs [batch, *shape], and returns it."""
    layer.build((None, *shape))
    return layer


def dropout(x: Any, rate: float, seed: Any, stream: int) -> Any:
    """Dropout that depends on the seed alone, so that a resumed run repeats an unbroken one."""
    if seed is None or not rate:
        return x
    return tf.nn.experimental.stateless_dropout(x, rate, seed + tf.constant([stream, 0], tf.int64))


def log_shares(ids: np.ndarray, size: int) -> np.ndarray:
    """The logarithm of each id's share of `ids`, with one added to every count."""
    counts = np.bincount(ids, minlength=size) + 1
    return np.log(counts / counts.sum())
