"""From photos to captions: what `tpgn_tf.load` returns."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tpgn_tf import runtime
from tpgn_tf.api.autoencoder import Autoencoder
from tpgn_tf.api.intervention import Intervention, for_each_candidate
from tpgn_tf.decoding.decoder import Decoder, no_caption
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.evaluation import given_captions
from tpgn_tf.evaluation.given_captions import Given
from tpgn_tf.models import ensemble, storage
from tpgn_tf.models.base import Captioner
from tpgn_tf.models.tpgn.autoencoder import SentenceAutoencoder
from tpgn_tf.naming.decoder import needs_siglip, open_decoder
from tpgn_tf.naming.nouns import Words
from tpgn_tf.results import Caption, Score, Trace
from tpgn_tf.vision.backbone import Backbone, open_backbones
from tpgn_tf.vision.backbone_spec import EXTERNAL
from tpgn_tf.vision.extraction import extract
from tpgn_tf.vision.photo_reader import PhotoSource

_PHOTOS_PER_BATCH = 16

Features = np.ndarray | TpgnError


class Pipeline:
    """A backbone, a trained model and a search.

    A photo is a path, the bytes of a file, or a PIL image; where a method takes one photo, it also
    takes its features, [width]. Every method raises `TpgnError` for a photo that cannot be read.

    `options` are the decoding flags of `tpgn caption --help`, and for a TPGN `intervene`. That is
    called as `intervene(step, {"S": Ŝ, "u": u})` for each candidate before each word, from step 0,
    and returns the values to use in their place, or None. `processors` may hold instances of
    `LogitsProcessor`.

    Attributes:
      name: The model's name, which is that of its folder.
      keras_model: The `keras.Model`. It maps features and words to the logits of those words.
      backbone_path: The local copy of the backbone's weights, if one was given.
      decoder: The search, which on SigLIP's features has the open nouns and the user's `words`.
    """

    def __init__(
        self,
        name: str,
        model: Captioner,
        backbone_path: str | os.PathLike[str] | None = None,
        precision: str = "auto",
        words: Words | None = None,
    ) -> None:
        self._bfloat16 = runtime.uses_bfloat16(precision)
        self.name, self.keras_model = name, model
        self.backbone_path = Path(backbone_path) if backbone_path else None
        self.decoder = open_decoder(model, words, self.backbone_path)

    def caption(self, photo: PhotoSource | np.ndarray, **options: Any) -> Caption:
        """The best caption of one photo."""
        return self.n_best(photo, 1, **options)[0]

    def n_best(self, photo: PhotoSource | np.ndarray, n: int = 3, **options: Any) -> list[Caption]:
        """Up to n captions of one photo: the best ones, in order, or n samples."""
        decoder, chosen = self._decoding(n, options)
        return decoder.n_best(self._features_of(photo)[None], chosen, n)[0]

    def caption_all(self, photos: Iterable[PhotoSource], **options: Any) -> list[Caption]:
        """The best caption of each photo, computed in batches."""
        return [_or_raise(result)[0] for result in self.stream(photos, 1, **options)]

    def stream(
        self, photos: Iterable[PhotoSource], n: int = 1, **options: Any
    ) -> Iterator[list[Caption] | TpgnError]:
        """Yields each photo's n best captions as they come. A bad photo *yields* its error."""
        self._decoding(n, options)  # A bad option is refused before the backbone is fetched.
        yield from self.stream_captions(self.stream_features(photos), n, **options)

    def stream_features(self, photos: Iterable[PhotoSource]) -> Iterator[Features]:
        """The first half of `stream`: yields each photo's features, or its error."""
        if isinstance(photos, str | bytes):
            raise TypeError("Expected several photos. Put a single one in a list.")
        return extract(self._backbone, photos, _PHOTOS_PER_BATCH)

    def stream_captions(
        self, features: Iterable[Features], n: int = 1, **options: Any
    ) -> Iterator[list[Caption] | TpgnError]:
        """The second half: yields the captions of each vector, and passes errors on."""
        (decoder, chosen), remaining, done = self._decoding(n, options), iter(features), 0
        while batch := list(itertools.islice(remaining, _PHOTOS_PER_BATCH)):
            good = [item for item in batch if not isinstance(item, TpgnError)]
            found = decoder.candidates(self._checked(good), chosen, n, done) if good else []
            captions = (each or no_caption(chosen) for each in found)
            done += len(good)
            yield from (item if isinstance(item, TpgnError) else next(captions) for item in batch)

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

    def tags(self, photo: PhotoSource | np.ndarray, n: int = 5) -> list[tuple[str, float]]:
        """The n nouns that fit the photo best, in order. The scores of all nouns sum to 1."""
        if not (nouns := self.decoder.nouns):
            raise needs_siglip("tags", self.keras_model)
        if not isinstance(n, int) or n < 1:
            raise UsageError(f"`n` is {n!r}. Ask for 1 tag or more.")
        [places], [scores] = map(np.asarray, nouns.tags(self._features_of(photo)[None], n))
        return [(nouns.names[i], float(score)) for i, score in zip(places, scores, strict=True)]

    def features(self, photos: Iterable[PhotoSource]) -> np.ndarray:
        """The backbone's features v, [photos, width]."""
        vectors = [_or_raise(vector) for vector in self.stream_features(photos)]
        return np.array(vectors, np.float32).reshape(-1, self.keras_model.spec.feature_width)

    def caption_features(self, features: Any, n: int = 1, **options: Any) -> list[list[Caption]]:
        """The n best captions for each row of features, [photos, width]."""
        decoder, chosen = self._decoding(n, options)
        return decoder.n_best(self._checked(features), chosen, n)

    def _checked(self, features: Any) -> np.ndarray:
        features, width = np.asarray(features, np.float32), self.keras_model.spec.feature_width
        if features.ndim != 2 or features.shape[1] != width or not np.isfinite(features).all():
            sources = " and ".join(map(str, self.keras_model.backbones))
            raise TpgnError(
                f"{self.name} takes finite features of shape (photos, {width}), from {sources}. "
                f"These have shape {features.shape}."
            )
        return features

    def _features_of(self, photo: PhotoSource | np.ndarray) -> np.ndarray:
        if isinstance(photo, np.ndarray) and photo.ndim == 1:
            return self._checked(photo[None])[0]
        if not isinstance(photo, str | os.PathLike | bytes | Image.Image):
            raise TypeError("A photo is a path, bytes or a PIL image. For several: caption_all.")
        return self.features([photo])[0]

    def _decoding(self, n: int, options: dict[str, Any]) -> tuple[Decoder, DecodingOptions]:
        options = dict(options)
        edit = for_each_candidate(options.pop("intervene", None))
        decoder = Decoder(self.keras_model, edit) if edit else self.decoder
        chosen = DecodingOptions.for_n_best(self.keras_model.spec, n, **options)
        decoder.processors(chosen)  # A bad pattern is refused before any photo is read.
        return decoder, chosen

    @functools.cached_property
    def _backbone(self) -> Backbone:
        if self.keras_model.spec.backbone.name == EXTERNAL:
            raise TpgnError(
                f"{self.name} was trained on features computed elsewhere, so it captions features "
                "and not photos. Give them as `features=FILE`, or to caption_features()."
            )
        return open_backbones(self.keras_model.backbones, self.backbone_path, self._bfloat16)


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


def _or_raise(result: Any) -> Any:
    if isinstance(result, TpgnError):
        raise result
    return result
