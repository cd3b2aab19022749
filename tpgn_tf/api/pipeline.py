"""What `tpgn_tf.load` returns for a trained captioner."""

import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tpgn_tf import runtime
from tpgn_tf.api.autoencoder import Autoencoder
from tpgn_tf.api.base_pipeline import BasePipeline, Features
from tpgn_tf.api.intervention import Intervention, for_each_candidate
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.decoding.reading import Given
from tpgn_tf.errors import UsageError
from tpgn_tf.evaluation import given_captions
from tpgn_tf.models import ensemble, storage
from tpgn_tf.models.base import Captioner
from tpgn_tf.models.tpgn.autoencoder import SentenceAutoencoder
from tpgn_tf.naming.decoder import open_decoder
from tpgn_tf.naming.nouns import Words
from tpgn_tf.results import Caption, Score, Trace
from tpgn_tf.vision.backbone import Backbone, open_backbones
from tpgn_tf.vision.photo_reader import PhotoSource


class Pipeline(BasePipeline):
    """Runs a Keras model.

    For a TPGN, `options` may also have `intervene`. That is called as
    `intervene(step, {"S": Ŝ, "u": u})` for each candidate before each word, from step 0, and
    returns the values to use in their place, or None. `processors` may hold instances of
    `LogitsProcessor`.

    Attributes:
      keras_model: The `keras.Model`. It maps features and words to the logits of those words.
      backbone_path: The local copy of the backbone's weights, if one was given.
    """

    decoder: Decoder

    def __init__(
        self,
        name: str,
        model: Captioner,
        backbone_path: str | os.PathLike[str] | None = None,
        precision: str = "auto",
        words: Words | None = None,
    ) -> None:
        self._bfloat16 = runtime.uses_bfloat16(precision)
        self.name, self.keras_model, self.backbones = name, model, model.backbones
        self.backbone_path = Path(backbone_path) if backbone_path else None
        self.decoder = open_decoder(model, words, self.backbone_path)

    def score(
        self,
        photo: PhotoSource | np.ndarray,
        captions: Iterable[Given],
        *,
        intervene: Intervention | None = None,
    ) -> list[Score]:
        """How likely each caption is. It is text or a `Caption`; for an R-RNN, text is brackets."""
        if isinstance(captions, str | Caption):
            raise TypeError("Expected several captions. Put a single one in a list.")
        edit, features = for_each_candidate(intervene), self._features_of(photo)
        return given_captions.scores(self.keras_model, features, list(captions), edit, self.decoder)

    def trace(
        self,
        photo: PhotoSource | np.ndarray,
        text: Given | None = None,
        *,
        intervene: Intervention | None = None,
    ) -> Trace:
        """The values behind a caption, given as for `score`. By default, it is the model's own."""
        edit, features = for_each_candidate(intervene), self._features_of(photo)
        caption = self.caption(features, intervene=intervene) if text is None else text
        return given_captions.trace(self.keras_model, features, caption, edit, self.decoder)

    def _decoding(self, n: int, options: dict[str, Any]) -> tuple[Decoder, DecodingOptions]:
        options = dict(options)
        edit = for_each_candidate(options.pop("intervene", None))
        decoder = Decoder(self.keras_model, edit) if edit else self.decoder
        return decoder, decoder.options(n, **options)

    def _extract(self, photos: Iterable[PhotoSource]) -> Iterator[Features]:
        return self._backbone.extract(photos)

    @functools.cached_property
    def _backbone(self) -> Backbone:
        return open_backbones(self.backbones, self.backbone_path, self._bfloat16)


def open_captioner(
    names: ensemble.Names,
    backbone_path: str | os.PathLike[str] | None,
    precision: str = "auto",
    words: Words | None = None,
) -> Pipeline:
    model = ensemble.load_captioner(names)
    return Pipeline(ensemble.name_of(names), model, backbone_path, precision, words)


def open_model(
    names: ensemble.Names,
    backbone_path: str | os.PathLike[str] | None,
    precision: str,
    words: Words | None = None,
) -> Pipeline | Autoencoder:
    model, name = ensemble.load(names), ensemble.name_of(names)
    if isinstance(model, SentenceAutoencoder):
        if words:
            raise UsageError(f"`words` is for a captioner, and {name} is an autoencoder.")
        return Autoencoder(name, model)
    captioner = storage.as_captioner(model, ensemble.listed(names)[0])
    return Pipeline(name, captioner, backbone_path, precision, words)
