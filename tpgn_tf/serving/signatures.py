"""The signatures of an export. Every input and output has the batch as its first dimension."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.decoding.search import NEVER
from tpgn_tf.models.tpgn.model import TPGN
from tpgn_tf.models.word_captioner import WordCaptioner
from tpgn_tf.serving import teacher_forcing, text
from tpgn_tf.serving.photo_decoding import decode_batch
from tpgn_tf.text.vocabulary import END, PAD, UNKNOWN
from tpgn_tf.vision.backbone import Backbone

NOT_FINITE = "the features are not all finite numbers"
NO_CAPTION = "no caption meets all that was asked; ask for less"
_LIKELIEST_WORDS = 4

Outputs = dict[str, tf.Tensor]


class Signature(NamedTuple):
    function: Callable[..., Outputs]
    inputs: list[tf.TensorSpec]


class Signatures:
    """Builds the graphs. With no backbone, those that would take photos take features.

    Args:
      bfloat16: A variable that says, as the graph runs, in which precision the backbone does.
    """

    def __init__(
        self, decoder: Decoder, options: DecodingOptions, backbone: Backbone | None, bfloat16: Any
    ) -> None:
        self._decoder, self._backbone, self._options = decoder, backbone, options
        self._model: Any = decoder.model
        self._spec, self._bfloat16 = decoder.model.spec, bfloat16
        self._widths = teacher_forcing.editable_widths(decoder.model)

    def all(self) -> dict[str, Signature]:
        features = tf.TensorSpec([None, self._spec.feature_width], name="features")
        photo, to_features = features, _checked
        if self._backbone:
            photo = _strings("image_bytes")
            to_features = tf.function(self._features_of, [photo], autograph=False)

        def signature(answer: Callable[..., Outputs], *names: str) -> Signature:
            def function(*inputs: Any) -> Outputs:
                return _blank_where_failed(answer(*to_features(inputs[0]), *inputs[1:]))

            return Signature(function, [photo, *map(_strings, names)])

        signatures = {
            "serving_default": signature(self._caption),
            "from_features": Signature(
                lambda inputs: _blank_where_failed(self._caption(*_checked(inputs))), [features]
            ),
        }
        if isinstance(self._model, TPGN):
            signatures["explain"] = signature(self._explain)
        signatures["describe"] = signature(self._describe)
        if isinstance(self._model, WordCaptioner):
            signatures["score"] = signature(self._score, "caption", *self._widths)
            signatures["trace"] = signature(self._trace, "caption", *self._widths)
        return signatures

    def _features_of(self, image_bytes: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """And each row's error."""
        backbone = self._backbone
        assert backbone is not None
        errors, pixels, rows = decode_batch(image_bytes, backbone.resize, backbone.spec.size)
        if backbone.can_lower:
            features = tf.cond(
                self._bfloat16,
                lambda: backbone.features(pixels, bfloat16=True),
                lambda: backbone.features(pixels, bfloat16=False),
            )
        else:
            features = backbone.features(pixels)
        shape = [tf.size(errors) + 1, self._spec.feature_width]
        return tf.scatter_nd(rows[:, None], features, shape)[:-1], errors

    def _caption(self, features: Any, errors: Any) -> Outputs:
        return self._search(features, errors, self._options.decoder == "diverse_beam")[0]

    def _explain(self, features: Any, errors: Any) -> Outputs:
        """The finished caption is read again, so no reordering of beams can misplace a vector."""
        outputs, words = self._search(features, errors, self._options.decoder == "diverse_beam")
        unbinding = self._steps(features, words).values["u"]
        return outputs | {
            "words": text.words(self._spec, words),
            "unbinding_vectors": _where(words != PAD, unbinding),
        }

    def _describe(self, features: Any, errors: Any, processors: Sequence[Any] = ()) -> Outputs:
        """Among the likeliest words in a word's place, "" is the end token."""
        outputs, words = self._search(features, errors, True, processors)
        if not isinstance(self._model, WordCaptioner):
            return outputs
        probabilities = _where(words != PAD, tf.exp(self._steps(features, words).log_probs))
        ids = tf.range(probabilities.shape[-1])
        allowed = tf.where((ids > UNKNOWN) | (ids == END), probabilities, -1.0)
        best, likeliest = tf.math.top_k(allowed, _LIKELIEST_WORDS)
        return outputs | {
            "words": text.words(self._spec, words),
            "word_probabilities": tf.gather(probabilities, words, batch_dims=2),
            "likeliest": text.words(self._spec, _where(words != PAD, likeliest)),
            "likeliest_probabilities": tf.maximum(best, 0.0),
        }

    def _score(self, features: Any, errors: Any, caption: Any, *edits: Any) -> Outputs:
        return self._read_caption(features, errors, caption, edits)[0]

    def _trace(self, features: Any, errors: Any, caption: Any, *edits: Any) -> Outputs:
        outputs, values = self._read_caption(features, errors, caption, edits)
        return values | outputs

    def _search(
        self, features: Any, errors: Any, whole_beam: bool, processors: Sequence[Any] = ()
    ) -> tuple[Outputs, tf.Tensor]:
        """Also gives the best caption's words, without the end token."""
        found = self._decoder.search(features, self._options, processors=processors)
        kept = found.log_probs > NEVER
        every = _where(kept, found.actions)
        actions = every[:, 0]
        outputs = {
            "caption": text.captions(self._spec, actions),
            "log_prob": found.log_probs[:, 0],
            "confidence": self._decoder.confidence(features, found)[:, 0],
            "error": text.first_error(errors, tf.where(kept[:, 0], "", NO_CAPTION)),
        }
        if whole_beam:
            captions = text.captions(self._spec, tf.reshape(every, [-1, tf.shape(actions)[1]]))
            outputs["captions"] = tf.reshape(captions, tf.shape(kept))
            outputs["log_probs"] = _where(kept, found.log_probs)
        if self._spec.grammar:
            outputs["tree"] = text.trees(self._spec, actions, self._options.max_length)
        return outputs, _where(actions > UNKNOWN, actions)

    def _read_caption(
        self, features: Any, errors: Any, caption: Any, edits: Sequence[Any]
    ) -> tuple[Outputs, Outputs]:
        """A given caption's scores, and the values behind each of its words."""
        limit, tokens = self._options.max_length, text.tokenize(caption)
        length = tf.cast(tokens.row_lengths(), tf.int32)
        fits = (length > 0) & (length <= limit) & text.is_short(caption)
        wrong_length = f"`caption` must have 1 to {limit} words"
        errors = text.first_error(errors, tf.where(fits, "", wrong_length))
        arrays = []
        for (name, width), content in zip(self._widths.items(), edits, strict=True):
            array, error = _floats(name, content, limit + 1, width)
            arrays.append(array)
            errors = text.first_error(errors, error)

        words = tokens.to_tensor("", shape=[None, limit + 1])
        places = tf.range(limit + 1)
        ids = tf.where(places == length[:, None], END, text.word_ids(self._spec, words))
        steps = self._read_words(features, ids, *arrays)
        log_probs = _where(ids != PAD, tf.gather(steps.log_probs, ids, batch_dims=2))
        real = (places < length[:, None])[:, :limit]
        outputs = {
            "log_prob": tf.reduce_sum(log_probs, 1),
            "words": words[:, :limit],
            "word_log_probs": _where(real, log_probs[:, :limit]),
            "unknown": _where(ids == UNKNOWN, words)[:, :limit],
            "error": errors,
        }
        return outputs, {name: _where(real, x[:, :limit]) for name, x in steps.values.items()}

    def _steps(self, features: Any, words: Any) -> teacher_forcing.Steps:
        """Of words [batch, max_length], with no edit."""
        steps = self._read_words(features, tf.pad(words, [[0, 0], [0, 1]]))
        return tf.nest.map_structure(lambda x: x[:, :-1], steps)

    @functools.cached_property
    def _read_words(self) -> Callable[..., teacher_forcing.Steps]:
        """Traced once with edits and once without. Words have room for the end token."""

        def read(features: Any, words: Any, *edits: Any) -> teacher_forcing.Steps:
            words = tf.ensure_shape(words, [None, self._options.max_length + 1])
            named = dict(zip(self._widths, edits, strict=False))
            return teacher_forcing.read_words(self._model, features, words, named)

        return tf.function(read, autograph=False)


def _strings(name: str) -> tf.TensorSpec:
    return tf.TensorSpec([None], tf.string, name=name)


def _checked(features: Any) -> tuple[tf.Tensor, tf.Tensor]:
    finite = tf.reduce_all(tf.math.is_finite(features), axis=1)
    return _where(finite, features), tf.where(finite, "", NOT_FINITE)


def _floats(name: str, content: Any, steps: int, width: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Raw float32 [batch] to [batch, steps, width], padded with NaN; and each row's error.

    As strings, rows of any length can share one of TF Serving's batches.
    """
    size, filler = tf.strings.length(content), np.full(steps * width, np.nan, "<f4").tobytes()
    whole = (size % (4 * width) == 0) & (size < len(filler))
    padded = tf.strings.substr(tf.where(whole, content, "") + filler, 0, len(filler))
    array = tf.reshape(tf.io.decode_raw(padded, tf.float32), [-1, steps, width])
    valid = whole & ~tf.reduce_any(tf.math.is_inf(array), [1, 2])
    error = f"`{name}` must be up to {steps - 1} rows of {width} float32, each finite or NaN"
    return _where(valid, array), tf.where(valid, "", error)


def _blank_where_failed(outputs: Outputs) -> Outputs:
    """A row with an error has empty strings and zeros everywhere else."""
    good = outputs["error"] == ""
    return {name: x if name == "error" else _where(good, x) for name, x in outputs.items()}


def _where(kept: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """Zeros or empty strings wherever `kept`, which has the first axes of `values`, is false."""
    for _ in range(values.shape.rank - kept.shape.rank):
        kept = kept[..., None]
    return tf.where(kept, values, tf.zeros([], values.dtype))
