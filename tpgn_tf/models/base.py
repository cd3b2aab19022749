"""The interface through which training, decoding, scoring and export see every model."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import keras
import numpy as np
import tensorflow as tf

from tpgn_tf.data.dataset import Dataset, Photo
from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.grammar.tree import Tree
from tpgn_tf.io import progress
from tpgn_tf.layers import FeatureProjection
from tpgn_tf.models.confidence import Confidence
from tpgn_tf.models.examples import Examples
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.vision.backbone_spec import BackboneSpec

FORBIDDEN = -1e30  # The log-probability of an action that is not allowed.

# Maps the step, each candidate's row of features and its values, to the values to use instead.
Edit = Callable[[int, np.ndarray, dict[str, np.ndarray]], dict[str, np.ndarray]]


class Surprisal(NamedTuple):
    """-log P of each word, or of each rule, in a batch, and the batch row that it is from."""

    values: tf.Tensor
    rows: tf.Tensor


class Origin(NamedTuple):
    """What a model's first weights are made from. `parent` is the model that it continues."""

    dataset: Dataset
    seed: int = 0
    glove: Path | None = None
    parent: Any = None
    image_start: str = "random"
    new_word_count: int = 0


class SentenceModel(keras.Model):
    """A model that gives sentences a probability, which is all that the trainer needs.

    Attributes:
      confidence: Fitted when a captioner is validated, and stored with it.
    """

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(name=spec.config.architecture)
        self.spec = spec
        self.confidence: Confidence | None = None
        self.built = True

    def completed(self) -> Self:
        """Gives the model with all its weights, which Keras makes at a layer's first call."""
        if not all(layer.built for layer in self._flatten_layers()):
            self.run_once()
        return self

    def run_once(self) -> None:
        """Calls every layer."""

    def examples(self, features: np.ndarray, photos: Sequence[Photo]) -> Examples:
        """Encodes the photos' captions for this model."""
        return Examples.of_captions(features, photos, self.spec.vocabulary)

    def training_examples(self, dataset: Dataset) -> Examples:
        return self.examples(dataset.features, dataset.training_photos())

    def surprisal(self, batch: dict[str, Any], seed: Any = None) -> dict[str, Surprisal]:
        """Scores a batch under "words", "rules" or both. A `seed` [2] turns dropout on."""
        raise NotImplementedError

    def scorer(self, batches: Sequence[np.ndarray]) -> Callable[[], dict[str, float]]:
        """A function that gives any scores of the model's own, on batches of padded words."""
        return dict

    # `first_model` calls these four in order, and copies the parent's weights before the last.

    @classmethod
    def for_training(cls, spec: ModelSpec, origin: Origin) -> "SentenceModel":
        """A new model, with whatever else its spec needs from the data."""
        if origin.glove:
            name = spec.config.architecture
            progress.warn(f"`glove` is ignored: a {name} learns its own embeddings.")
        return cls(spec).completed()

    def start_from_counts(self, examples: Examples) -> None:
        """Sets the output biases to the logarithm of each target's share of the training data."""

    def adapt(self, features: np.ndarray) -> None:
        """Takes the mean and the scale of the training photos' features."""
        for layer in self._flatten_layers():
            if isinstance(layer, FeatureProjection):
                layer.adapt(features)

    def start_image(self, origin: Origin, examples: Examples) -> None:
        """Sets the photo's projection as `origin.image_start` asks."""
        if origin.image_start != "random":
            raise TpgnError(
                "`image_start=regression` starts a tpgn that sees photos from an autoencoder. "
                "Give the run folder of `tpgn pretrain` as `init_from`, or `image_start=random`."
            )

    def image_projection(self, units: int, name: str = "image") -> FeatureProjection | None:
        """A built layer that takes the photo in, or None for a model that sees no photo."""
        if not self.spec.config.use_image:
            return None
        return built(FeatureProjection(units, name=name), self.spec.feature_width)

    def project(self, layer: FeatureProjection | None, features: Any, units: int, seed: Any) -> Any:
        """Applies such a layer, with dropout on the features. Without one, the term is zero."""
        if layer is None:
            return tf.zeros([tf.shape(features)[0], units])
        rate = self.spec.config.image_dropout
        return layer.project(dropout(layer.standardize(features), rate, seed, stream=0))

    def get_config(self) -> dict[str, Any]:
        return {"spec": self.spec.to_json()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "SentenceModel":
        return cls(ModelSpec.from_json(config["spec"])).completed()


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

    @property
    def backbones(self) -> list[BackboneSpec]:
        """Those whose features it reads, side by side."""
        return [self.spec.backbone]

    def confidence_in(self, features: Any, fluency: Any) -> tf.Tensor:
        """See `Confidence`. Without a fit, it is the geometric mean of the probabilities."""
        return self.confidence(features, fluency) if self.confidence else tf.exp(fluency)

    def trace(self, batch: dict[str, Any]) -> dict[str, tf.Tensor]:
        """The intermediate values behind a batch of one caption, by their names in the paper."""
        raise NotImplementedError

    def edited(self, edit: Edit) -> Any:
        """An object with the three methods that generate, in which `edit` acts at each step."""
        raise UsageError("`intervene` edits Ŝ and u, which only a single TPGN has.")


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
