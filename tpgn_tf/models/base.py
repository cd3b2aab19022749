"""The interface through which training, decoding, scoring and export see every model."""

import contextvars
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import keras
import numpy as np
import tensorflow as tf

from tpgn_tf.data.dataset import Dataset, Photo
from tpgn_tf.errors import UsageError
from tpgn_tf.layers import FeatureProjection
from tpgn_tf.models.confidence import Confidence
from tpgn_tf.models.examples import Examples
from tpgn_tf.models.roles import Roles
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.vision.backbone_spec import BackboneSpec

FORBIDDEN = -1e30  # The log-probability of an action that is not allowed.
# True while a graph is traced for LiteRT, where TensorFlow's shortcuts would be the slow way.
FOR_LITERT = contextvars.ContextVar("for_litert", default=False)
_FITS_FILE = "fits.npz"

# Maps the step, each candidate's row of features and its values, to the values to use instead.
Edit = Callable[[int, np.ndarray, dict[str, np.ndarray]], dict[str, np.ndarray]]


class CrossEntropy(NamedTuple):
    """-log P of each word, or of each rule, in a batch, and the batch row that it is from."""

    values: tf.Tensor
    rows: tf.Tensor


class Prediction(NamedTuple):
    """A model's prediction of each word, or of each rule, in a batch. Padding is left out.

    Attributes:
      logits: [words, vocabulary].
      targets, rows: [words]. The true word's id, and the batch row that it is from.
      values: What the logits were computed from, each [words, width]: "output", which the last
        layer reads, and from a TPGN also "S" and "u".
    """

    logits: tf.Tensor
    targets: tf.Tensor
    rows: tf.Tensor
    values: Mapping[str, tf.Tensor] = {}

    def cross_entropy(self) -> CrossEntropy:
        """As `tf.nn.sparse_softmax_cross_entropy_with_logits`, whose CPU kernel is slower."""
        targets = tf.convert_to_tensor(self.targets)
        places = tf.stack([tf.range(tf.size(targets, targets.dtype)), targets], 1)

        @tf.custom_gradient
        def of(logits: Any) -> tuple[tf.Tensor, Any]:
            shifted = logits - tf.reduce_max(logits, 1, keepdims=True)
            odds = tf.exp(shifted)
            total = tf.reduce_sum(odds, 1)

            def gradient(above: Any) -> tf.Tensor:
                return tf.tensor_scatter_nd_sub(odds * (above / total)[:, None], places, above)

            return tf.math.log(total) - tf.gather_nd(shifted, places), gradient

        return CrossEntropy(of(self.logits), self.rows)


class SentenceModel(keras.Model):
    """A model that gives sentences a probability, which is all that training needs.

    Attributes:
      confidence, roles: Fitted to the trained weights, and stored with them. Only a captioner has
        a confidence, and only one that was trained with the interchange loss has roles.
    """

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(name=spec.config.architecture)
        self.spec = spec
        self.confidence: Confidence | None = None
        self.roles: Roles | None = None
        self.built = True

    @classmethod
    def create(cls, spec: ModelSpec) -> Self:
        """A model with random weights and empty word tables."""
        model = cls(spec)
        if not all(layer.built for layer in model._flatten_layers()):
            model.build_layers()
        return model

    def build_layers(self) -> None:
        """Calls every layer once, which is when Keras makes its weights."""

    def teacher_force(self, batch: dict[str, Any], seed: Any = None) -> dict[str, Prediction]:
        """Predicts a batch's "words", "rules" or both. A `seed` [2] turns dropout on."""
        raise NotImplementedError

    def cross_entropy(self, batch: dict[str, Any]) -> dict[str, CrossEntropy]:
        return {kind: part.cross_entropy() for kind, part in self.teacher_force(batch).items()}

    def examples(
        self, features: np.ndarray, photos: Sequence[Photo], text: Sequence[list[str]] = ()
    ) -> Examples:
        """Encodes the photos' captions for this model, and then those that have no photo."""
        return Examples.of_captions(features, photos, self.spec.vocabulary, text)

    def training_examples(self, dataset: Dataset) -> Examples:
        return self.examples(dataset.features, dataset.split("train"), dataset.text)

    def scorer(self, batches: Sequence[np.ndarray]) -> Callable[[], dict[str, float]]:
        """A function that gives any scores of the model's own, on batches of padded words."""
        return dict

    @classmethod
    def for_data(
        cls, spec: ModelSpec, dataset: Dataset, parent: Any, glove: Path | None, seed: int
    ) -> "SentenceModel":
        """A model to train, with whatever else its spec needs from the data or from `parent`."""
        return cls.create(spec)

    def initialize_biases(self, examples: Examples) -> None:
        """Sets the output biases to the logarithm of each target's share of the training data."""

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
        if seed is not None and rate:  # A dropped feature takes its mean.
            features = layer.mean + dropout(features - layer.mean, rate, seed, stream=0)
        return layer(features)

    def fits(self) -> dict[str, np.ndarray]:
        """The confidence and the roles, as named arrays."""
        fits = filter(None, [self.confidence, self.roles])
        return {name: array for fit in fits for name, array in fit.arrays().items()}

    def set_fits(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.confidence = Confidence.from_arrays(arrays)
        self.roles = Roles.from_arrays(self.spec.word_classes, arrays)

    def get_config(self) -> dict[str, Any]:
        return {"spec": self.spec.to_json()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "SentenceModel":
        return cls.create(ModelSpec.from_json(config["spec"]))

    def save_assets(self, dir_path: str) -> None:
        """Keras calls this and `load_assets`, so a `.keras` file holds the fits too."""
        arrays: dict[str, Any] = self.fits()
        np.savez(Path(dir_path, _FITS_FILE), **arrays)

    def load_assets(self, dir_path: str | None) -> None:
        if dir_path and (path := Path(dir_path, _FITS_FILE)).exists():
            with np.load(path) as arrays:
                self.set_fits(arrays)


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
        raise UsageError("`intervene` edits S and u, which only a single TPGN or CNN-LSTM has.")


def built(layer: Any, *shape: int | None) -> Any:
    """Builds a layer for inputs [batch, *shape], and returns it."""
    layer.build((None, *shape))
    return layer


def clipped(places: Any, size: int) -> tf.Tensor:
    """Moves integers into [0, size). LiteRT takes `tf.clip_by_value(x, 0, 6)` for a float ReLU6."""
    return tf.where(places < 0, 0, tf.minimum(places, size - 1))


def dropout(x: Any, rate: float, seed: Any, stream: int) -> Any:
    """Dropout that depends on the seed alone, so that a resumed run repeats an unbroken one."""
    if seed is None or not rate:
        return x
    return tf.nn.experimental.stateless_dropout(x, rate, seed + tf.constant([stream, 0], tf.int64))


def log_shares(ids: np.ndarray, size: int) -> np.ndarray:
    """The logarithm of each id's share of `ids`, with one added to every count."""
    counts = np.bincount(ids, minlength=size) + 1
    return np.log(counts / counts.sum())
