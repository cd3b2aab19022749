"""How far to trust a caption: by how sure the model was, how familiar the photo, and its tags."""

import dataclasses
import math
import statistics
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

_MOST_EXEMPLARS = 4096
_COMPONENTS = 256
_NEIGHBOURS = 10
_PREFIX = "confidence/"
# Set on the validation photos of docs/naming.md.
_GAP_MEAN, _GAP_SPREAD, _GAP_LIMIT, _GAP_WEIGHT = 2.1, 1.6, 8.0, 0.4
_SHARE_WEIGHT, _PLAIN_WEIGHT, _REWRITTEN_BIAS = 2.6, 0.35, -1.6
# LiteRT has no error function, so Φ and its inverse are read from a table of its lower half. Φ is
# right to 1e-6. With more than 1,024 entries, LiteRT's converter would round it to int8.
_DEVIATIONS = np.linspace(-5.2, 0, 1000, dtype=np.float32)
_TAIL = np.array([statistics.NormalDist().cdf(x) for x in _DEVIATIONS.tolist()], np.float32)


@dataclasses.dataclass(frozen=True, eq=False)
class Confidence:
    """Φ(weights · [fluency, familiarity] + bias), with Φ the normal distribution function.

    Fluency is the caption's log-probability for each action. Familiarity is the mean cosine of the
    centred features to those of the ten nearest training photos. `fitted` gives the two an equal
    say, and makes their sum standard on the validation photos. So the confidence is about the share
    of those photos of which the model is less sure.

    Attributes:
      mean: Of the training photos' features, [width].
      axes: Their first principal axes, [width, components].
      exemplars: Some of those photos, at unit length and on those axes, [photos, components].
    """

    mean: np.ndarray
    axes: np.ndarray
    exemplars: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def around(cls, features: np.ndarray) -> "Confidence":
        """Remembers the training photos, [photos, width]. It is yet to be `fitted`."""
        from sklearn.utils.extmath import randomized_svd

        mean = features.mean(axis=0)
        chosen = np.random.default_rng(0).permutation(len(features))[:_MOST_EXEMPLARS]
        unit = tf.math.l2_normalize(features[chosen] - mean, 1).numpy()
        axes = randomized_svd(unit, min(_COMPONENTS, *unit.shape), random_state=0)[2].T
        halves = axes.astype(np.float16), (unit @ axes).astype(np.float16)
        return cls(mean, *halves, np.zeros(2, np.float32), np.zeros((), np.float32))

    def fitted(self, features: np.ndarray, fluency: np.ndarray) -> "Confidence":
        """Sets the weights and the bias from the validation photos and their captions."""
        signs = np.column_stack([fluency, self.familiarity(features)])
        weights = 1 / np.maximum(signs.std(axis=0), 0.01)
        weights /= max(np.std(signs @ weights), 1)
        bias = np.array(-np.mean(signs @ weights), np.float32)
        return dataclasses.replace(self, weights=weights.astype(np.float32), bias=bias)

    def recalled(self, like: np.ndarray) -> np.ndarray:
        """The exemplars as features again, as far from the mean as those of `like` are."""
        directions = self.exemplars.astype(np.float32) @ self.axes.T.astype(np.float32)
        distance = np.linalg.norm(like - self.mean, axis=1).mean()
        return self.mean + distance * tf.math.l2_normalize(directions, 1).numpy()

    def familiarity(self, features: Any) -> tf.Tensor:
        axes, exemplars = (tf.cast(a, tf.float32) for a in (self.axes, self.exemplars))
        unit = tf.math.l2_normalize(features - self.mean, 1)
        cosines = tf.matmul(unit @ axes, exemplars, transpose_b=True)
        return tf.reduce_mean(tf.math.top_k(cosines, min(_NEIGHBOURS, len(self.exemplars)))[0], 1)

    def __call__(self, features: Any, fluency: Any) -> tf.Tensor:
        """Maps features [photos, width] and fluency [photos, captions] to values from 0 to 1."""
        total = fluency * self.weights[0] + self.familiarity(features)[:, None] * self.weights[1]
        return _phi(total + self.bias)

    def arrays(self) -> dict[str, np.ndarray]:
        return {_PREFIX + name: value for name, value in vars(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Confidence | None":
        if _PREFIX + "axes" not in arrays:
            return None
        return cls(*(arrays[_PREFIX + field.name] for field in dataclasses.fields(cls)))


def with_gap(confidence: tf.Tensor, gap: tf.Tensor) -> tf.Tensor:
    """Adds a third sign: by how much SigLIP's tags beat the caption's best noun, in nats."""
    excess = (tf.minimum(gap, _GAP_LIMIT) - _GAP_MEAN) / _GAP_SPREAD
    return _phi((_probit(confidence) - _GAP_WEIGHT * excess) / math.hypot(1, _GAP_WEIGHT))


def of_rewritten(plain_confidence: tf.Tensor, gap: tf.Tensor) -> tf.Tensor:
    """A caption that was written around a tag is mostly as sure as that tag, exp(-gap)."""
    familiar = _PLAIN_WEIGHT * _probit(plain_confidence)
    return _phi(_SHARE_WEIGHT * tf.exp(-gap) + familiar + _REWRITTEN_BIAS)


def _probit(confidence: tf.Tensor) -> tf.Tensor:
    below = _interpolated(tf.minimum(confidence, 1 - confidence), _TAIL, _DEVIATIONS)
    return tf.where(confidence < 0.5, below, -below)


def _phi(x: Any) -> tf.Tensor:
    below = _interpolated(-tf.abs(x), _DEVIATIONS, _TAIL)
    return tf.where(x < 0, below, 1 - below)


def _interpolated(x: tf.Tensor, xs: np.ndarray, ys: np.ndarray) -> tf.Tensor:
    """As `numpy.interp`."""
    x = tf.clip_by_value(x, xs[0], xs[-1])
    left = tf.reduce_sum(tf.cast(tf.expand_dims(x, -1) > xs[1:-1], tf.int32), -1)
    slope = tf.gather(np.diff(ys) / np.diff(xs), left)
    return tf.gather(ys, left) + slope * (x - tf.gather(xs, left))
