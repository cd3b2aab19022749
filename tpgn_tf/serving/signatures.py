"""The signatures of an export. Every input and output has the batch as its first dimension."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.decoding.search import NEVER
from tpgn_tf.models.tpgn.model import TPGN
from tpgn_tf.serving import text
from tpgn_tf.serving.photo_decoding import decode_batch
from tpgn_tf.text.vocabulary import PAD, UNKNOWN
from tpgn_tf.vision.backbone import Backbone

NOT_FINITE = "the features are not all finite numbers"

Outputs = dict[str, tf.Tensor]


class Signatures:
    """Builds the graphs. With no backbone, `serving_default` and `explain` take features."""

    def __init__(
        self, decoder: Decoder, options: DecodingOptions, backbone: Backbone | None
    ) -> None:
        self._decoder, self._backbone, self._spec = decoder, backbone, decoder.model.spec
        self._options = options

    def all(self) -> dict[str, tuple[Callable[[Any], Outputs], tf.TensorSpec]]:
        """Each signature's function and input, by name."""
        features = tf.TensorSpec([None, self._spec.feature_width], name="features")
        given = tf.TensorSpec([None], tf.string, name="image_bytes") if self._backbone else features
        answer = self._from_photos if self._backbone else self._from_features
        signatures = {
            "serving_default": (lambda inputs: answer(inputs, explain=False), given),
            "from_features": (lambda inputs: self._from_features(inputs, explain=False), features),
        }
        if isinstance(self._decoder.model, TPGN):
            signatures["explain"] = (lambda inputs: answer(inputs, explain=True), given)
        return signatures

    def _from_photos(self, image_bytes: Any, explain: bool) -> Outputs:
        assert self._backbone is not None
        errors, pixels, rows = decode_batch(
            image_bytes, self._backbone.resize, self._backbone.spec.size
        )
        shape = [tf.size(errors) + 1, self._spec.feature_width]
        features = tf.scatter_nd(rows[:, None], self._backbone.features(pixels), shape)
        return self._answer(features[:-1], errors, explain)

    def _from_features(self, features: Any, explain: bool) -> Outputs:
        finite = tf.reduce_all(tf.math.is_finite(features), axis=1)
        features = tf.where(finite[:, None], features, 0.0)
        return self._answer(features, tf.where(finite, "", NOT_FINITE), explain)

    def _answer(self, features: Any, errors: Any, explain: bool) -> Outputs:
        """A row with an error has empty strings and zeros everywhere else."""
        found, good = self._decoder.search(features, self._options), errors == ""
        actions = tf.where(good[:, None], found.actions[:, 0], PAD)
        outputs = {
            "caption": text.captions(self._spec, actions),
            "log_prob": tf.where(good, found.log_probs[:, 0], 0.0),
            "confidence": tf.where(good, self._decoder.confidence(features, found)[:, 0], 0.0),
            "error": errors,
        }
        if self._options.decoder == "diverse_beam":
            kept = good[:, None] & (found.log_probs > NEVER)
            every = tf.reshape(
                tf.where(kept[:, :, None], found.actions, PAD), [-1, tf.shape(actions)[1]]
            )
            outputs["captions"] = tf.reshape(text.captions(self._spec, every), tf.shape(kept))
            outputs["log_probs"] = tf.where(kept, found.log_probs, 0.0)
        if self._spec.grammar:
            outputs["tree"] = text.trees(self._spec, actions, self._options.max_length)
        if explain:
            # The finished caption is read again, so no reordering of beams can misplace a vector.
            words = tf.where(actions > UNKNOWN, actions, PAD)
            unbinding = self._decoder.model.unbind(features, words).unbinding
            shape = tf.concat([tf.shape(words, tf.int64), [unbinding.shape[1]]], 0)
            outputs["words"] = text.words(self._spec, words)
            outputs["unbinding_vectors"] = tf.scatter_nd(tf.where(words != PAD), unbinding, shape)
        return outputs
