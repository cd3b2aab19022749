"""The signatures of an export. Every input and output has the batch as its first dimension."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.decoding.search import NEVER
from tpgn_tf.models.tpgn.model import TPGN
from tpgn_tf.serving import text
from tpgn_tf.serving.photo_decoding import decode_batch
from tpgn_tf.text.vocabulary import END, PAD, UNKNOWN
from tpgn_tf.vision.backbone import Backbone

NOT_FINITE = "the features are not all finite numbers"
_RIVALS = 4

Outputs = dict[str, tf.Tensor]


class Signatures:
    """Builds the graphs. With no backbone, those that would take photos take features.

    Args:
      bfloat16: A variable that says, as the graph runs, in which precision the backbone does.
    """

    def __init__(
        self, decoder: Decoder, options: DecodingOptions, backbone: Backbone | None, bfloat16: Any
    ) -> None:
        self._decoder, self._backbone, self._spec = decoder, backbone, decoder.model.spec
        self._options, self._bfloat16 = options, bfloat16
        photos = [tf.TensorSpec([None], tf.string)]
        self._read = tf.function(self._features_of, photos, autograph=False)  # Traced only once.

    def all(self) -> dict[str, tuple[Callable[[Any], Outputs], tf.TensorSpec]]:
        """Each signature's function and input, by name."""
        features = tf.TensorSpec([None, self._spec.feature_width], name="features")
        given = tf.TensorSpec([None], tf.string, name="image_bytes") if self._backbone else features
        read = self._read if self._backbone else _checked
        signatures = {
            "serving_default": (lambda inputs: self._answer(*read(inputs)), given),
            "from_features": (lambda inputs: self._answer(*_checked(inputs)), features),
        }
        if isinstance(self._decoder.model, TPGN):
            signatures["explain"] = (lambda x: self._answer(*read(x), explain=True), given)
        signatures["describe"] = (lambda x: self._answer(*read(x), describe=True), given)
        return signatures

    def _features_of(self, image_bytes: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """And each row's error."""
        backbone = self._backbone
        assert backbone is not None
        errors, pixels, rows = decode_batch(image_bytes, backbone.resize, backbone.spec.size)
        if backbone.can_lower:
            lowered, exact = (
                functools.partial(backbone.features, pixels, b) for b in (True, False)
            )
            features = tf.cond(self._bfloat16, lowered, exact)
        else:
            features = backbone.features(pixels)
        shape = [tf.size(errors) + 1, self._spec.feature_width]
        return tf.scatter_nd(rows[:, None], features, shape)[:-1], errors

    def _answer(
        self, features: Any, errors: Any, *, explain: bool = False, describe: bool = False
    ) -> Outputs:
        """A row with an error has empty strings and zeros everywhere else."""
        found, good = self._decoder.search(features, self._options), errors == ""
        actions = tf.where(good[:, None], found.actions[:, 0], PAD)
        outputs = {
            "caption": text.captions(self._spec, actions),
            "log_prob": tf.where(good, found.log_probs[:, 0], 0.0),
            "confidence": tf.where(good, self._decoder.confidence(features, found)[:, 0], 0.0),
            "error": errors,
        }
        if describe or self._options.decoder == "diverse_beam":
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
        if describe and not self._spec.grammar:
            outputs |= self._steps(features, tf.where(actions > UNKNOWN, actions, PAD))
        return outputs

    def _steps(self, features: Any, words: Any) -> Outputs:
        """How likely each word was, and the likeliest words in its place. "" is the end token."""
        model, real = self._decoder.model, (words != PAD)[:, :, None]
        logits = model.call([features, words])
        chances = tf.nn.softmax(logits) * tf.cast(real, tf.float32)
        ids = tf.range(len(self._spec.vocabulary))
        best, likeliest = tf.math.top_k(
            tf.where((ids > UNKNOWN) | (ids == END), chances, -1.0), _RIVALS
        )
        return {
            "words": text.words(self._spec, words),
            "word_probabilities": tf.gather(chances, words, batch_dims=2),
            "likeliest": text.words(self._spec, tf.where(real, likeliest, PAD)),
            "likeliest_probabilities": tf.maximum(best, 0.0),
        }


def _checked(features: Any) -> tuple[tf.Tensor, tf.Tensor]:
    finite = tf.reduce_all(tf.math.is_finite(features), axis=1)
    return tf.where(finite[:, None], features, 0.0), tf.where(finite, "", NOT_FINITE)
