"""The signatures of an export. Every input and output has the batch as its first dimension."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tpgn_tf.decoding.captions import NEVER, Written
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.models.tpgn.model import TPGN
from tpgn_tf.models.word_captioner import WordCaptioner
from tpgn_tf.serving import teacher_forcing, text
from tpgn_tf.serving.contract import LIKELIEST_WORDS, NO_CAPTION, NOT_FINITE, STEERING, TAGS
from tpgn_tf.serving.photo_decoding import decode_batch
from tpgn_tf.serving.steering import Steering
from tpgn_tf.text.vocabulary import END, PAD, UNKNOWN
from tpgn_tf.vision.backbone import Backbone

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
        self._words = text.Words(decoder)
        self._features = tf.TensorSpec([None, self._spec.feature_width], name="features")
        self._write = _traced_once(
            lambda features: decoder.write(features, options), self._features
        )

    def all(self) -> dict[str, Signature]:
        photo, to_features = self._features, _checked
        if self._backbone:
            photo = _strings("image_bytes")
            to_features = _traced_once(self._features_of, photo)

        def signature(answer: Callable[..., Outputs], *names: str) -> Signature:
            def function(*inputs: Any) -> Outputs:
                return _blank_where_failed(answer(*to_features(inputs[0]), *inputs[1:]))

            return Signature(function, [photo, *map(_strings, names)])

        signatures = {
            "serving_default": signature(self._caption),
            "from_features": Signature(
                lambda inputs: _blank_where_failed(self._caption(*_checked(inputs))),
                [self._features],
            ),
        }
        if isinstance(self._model, TPGN):
            signatures["explain"] = signature(self._explain)
        signatures["describe"] = signature(self._describe)
        signatures["steer"] = signature(self._steer, *STEERING)
        if isinstance(self._model, WordCaptioner):
            signatures["score"] = signature(self._score, "caption", *self._widths)
            signatures["trace"] = signature(self._trace, "caption", *self._widths)
        return signatures

    def _features_of(self, image_bytes: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """And each row's error."""
        backbone = self._backbone
        assert backbone is not None
        errors, pixels, rows = decode_batch(image_bytes, backbone.resize, backbone.spec.size)
        if backbone.supports_bfloat16:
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
        return self._outputs(self._write(features), errors)

    def _explain(self, features: Any, errors: Any) -> Outputs:
        """The finished caption is read again, so no reordering of beams can misplace a vector."""
        written = self._write(features)
        words, unbinding = written.words[:, 0], self._steps(written).values["u"]
        return self._outputs(written, errors) | {
            "words": self._words.tokens(words),
            "unbinding_vectors": text.where(words != PAD, unbinding),
        }

    def _describe(self, features: Any, errors: Any) -> Outputs:
        return self._description(features, self._write(features), errors)

    def _steer(self, features: Any, errors: Any, *texts: Any) -> Outputs:
        written, own = Steering(self._decoder, self._options, self._words).write(features, *texts)
        return self._description(features, written, text.first_error(errors, own))

    def _score(self, features: Any, errors: Any, caption: Any, *edits: Any) -> Outputs:
        return self._read_caption(features, errors, caption, edits)[0]

    def _trace(self, features: Any, errors: Any, caption: Any, *edits: Any) -> Outputs:
        outputs, values = self._read_caption(features, errors, caption, edits)
        return values | outputs

    def _outputs(self, written: Written, errors: Any, whole_beam: bool = False) -> Outputs:
        """Those that every search gives."""
        found = written.log_probs > NEVER
        actions, words = (text.where(found, ids) for ids in (written.actions, written.words))
        outputs = {
            "caption": self._words.captions(words[:, 0]),
            "log_prob": written.log_probs[:, 0],
            "confidence": written.confidence[:, 0],
            "error": text.first_error(errors, tf.where(found[:, 0], "", NO_CAPTION)),
        }
        if whole_beam or self._options.decoder == "diverse_beam":
            outputs["captions"] = self._words.captions(words)
            outputs["log_probs"] = text.where(found, written.log_probs)
        if self._spec.grammar:
            outputs["tree"] = self._words.trees(
                actions[:, 0], words[:, 0], self._options.max_length
            )
        return outputs

    def _description(self, features: Any, written: Written, errors: Any) -> Outputs:
        """Among the likeliest words in a word's place, "" is the end token."""
        outputs = self._outputs(written, errors, whole_beam=True)
        if nouns := self._decoder.nouns:
            places, scores = nouns.tags(features, TAGS)
            outputs |= {"tags": tf.gather(nouns.names, places), "tag_scores": scores}
        if not isinstance(self._model, WordCaptioner):
            return outputs
        words, own = written.words[:, 0], written.actions[:, 0]
        probabilities = text.where(words != PAD, tf.exp(self._steps(written).log_probs))
        ids = tf.range(probabilities.shape[-1])
        allowed = tf.where((ids > UNKNOWN) | (ids == END), probabilities, -1.0)
        best, likeliest = tf.math.top_k(allowed, LIKELIEST_WORDS)
        # An open noun has its stand-in's probability, and takes its place.
        likeliest = tf.where(likeliest == own[:, :, None], words[:, :, None], likeliest)
        return outputs | {
            "words": self._words.tokens(words),
            "word_probabilities": tf.gather(probabilities, own, batch_dims=2),
            "likeliest": self._words.tokens(text.where(words != PAD, likeliest)),
            "likeliest_probabilities": tf.maximum(best, 0.0),
        }

    def _read_caption(
        self, features: Any, errors: Any, caption: Any, edits: Sequence[Any]
    ) -> tuple[Outputs, Outputs]:
        """A given caption's scores, and the values behind each of its words."""
        limit, tokens = self._options.max_length, self._words.joined(text.tokenize(caption))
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
        ids, features = self._decoder.read(self._words.ids(words), features)
        ids = tf.where(places == length[:, None], END, ids)
        steps = self._read_words(features, ids, *arrays)
        log_probs = text.where(ids != PAD, tf.gather(steps.log_probs, ids, batch_dims=2))
        real = (places < length[:, None])[:, :limit]
        outputs = {
            "log_prob": tf.reduce_sum(log_probs, 1),
            "words": words[:, :limit],
            "word_log_probs": text.where(real, log_probs[:, :limit]),
            "unknown": text.where(ids == UNKNOWN, words)[:, :limit],
            "error": errors,
        }
        return outputs, {name: text.where(real, x[:, :limit]) for name, x in steps.values.items()}

    def _steps(self, written: Written) -> teacher_forcing.Steps:
        """Those of each photo's best caption, as the model wrote it."""
        steps = self._read_words(written.features, tf.pad(written.actions[:, 0], [[0, 0], [0, 1]]))
        return tf.nest.map_structure(lambda x: x[:, :-1], steps)

    @functools.cached_property
    def _read_words(self) -> Callable[..., teacher_forcing.Steps]:
        """Traced once with edits and once without. Words have room for the end token."""

        def read(features: Any, words: Any, *edits: Any) -> teacher_forcing.Steps:
            words = tf.ensure_shape(words, [None, self._options.max_length + 1])
            named = dict(zip(self._widths, edits, strict=False))
            return teacher_forcing.read_words(self._model, features, words, named)

        return tf.function(read, autograph=False)


def _traced_once(function: Callable[..., Any], spec: tf.TensorSpec) -> Callable[..., Any]:
    """So that the signatures share one copy of its graph."""
    return tf.function(function, [spec], autograph=False)


def _strings(name: str) -> tf.TensorSpec:
    return tf.TensorSpec([None], tf.string, name=name)


def _checked(features: Any) -> tuple[tf.Tensor, tf.Tensor]:
    finite = tf.reduce_all(tf.math.is_finite(features), axis=1)
    return text.where(finite, features), tf.where(finite, "", NOT_FINITE)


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
    return text.where(valid, array), tf.where(valid, "", error)


def _blank_where_failed(outputs: Outputs) -> Outputs:
    """A row with an error has empty strings and zeros everywhere else."""
    good = outputs["error"] == ""
    return {name: x if name == "error" else text.where(good, x) for name, x in outputs.items()}
