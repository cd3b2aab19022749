"""From photos to captions: what `tpgn_tf.load` returns."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tpgn_tf.caption import Caption
from tpgn_tf.data.features.extraction import extract
from tpgn_tf.data.photos.photo_reader import PhotoSource
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.errors import TpgnError
from tpgn_tf.models import storage
from tpgn_tf.vision.backbone import Backbone
from tpgn_tf.vision.backbone_spec import EXTERNAL

_PHOTOS_PER_BATCH = 16


class Pipeline:
    """A backbone, a trained model and a search.

    A photo is a path, the bytes of a file, or a PIL image. `options` are `decoder`, `beam_size`,
    `length_penalty`, `max_length`, `temperature`, `top_k` and `seed`, as in `tpgn caption --help`.
    Every method raises `TpgnError` for a photo that cannot be read.

    Attributes:
      name: The model's name, which is that of its folder.
      keras_model: The `keras.Model`. It maps features and words to the logits of those words.
    """

    def __init__(
        self, model: str | os.PathLike[str], backbone_path: str | os.PathLike[str] | None = None
    ) -> None:
        self.name = storage.name_of(model)
        self.keras_model = storage.load_captioner(model)
        self._backbone_path = Path(backbone_path) if backbone_path else None
        self._decoder = Decoder(self.keras_model)

    def caption(self, photo: PhotoSource, **options: Any) -> Caption:
        """The best caption of one photo."""
        return self.n_best(photo, 1, **options)[0]

    def n_best(self, photo: PhotoSource, n: int = 3, **options: Any) -> list[Caption]:
        """Up to n captions of one photo: the best ones, in order, or n samples."""
        if not isinstance(photo, str | os.PathLike | bytes | Image.Image):
            raise TypeError("A photo is a path, bytes or a PIL image. For several: caption_all.")
        return _or_raise(next(self.stream([photo], n, **options)))

    def caption_all(self, photos: Iterable[PhotoSource], **options: Any) -> list[Caption]:
        """The best caption of each photo, computed in batches."""
        return [_or_raise(result)[0] for result in self.stream(photos, 1, **options)]

    def stream(
        self, photos: Iterable[PhotoSource], n: int = 1, **options: Any
    ) -> Iterator[list[Caption] | TpgnError]:
        """Yields each photo's n best captions as they come. A bad photo *yields* its error."""
        chosen = self._options(n, options)
        extracted, done = self._extract(photos), 0
        while batch := list(itertools.islice(extracted, _PHOTOS_PER_BATCH)):
            good = np.array([item for item in batch if not isinstance(item, TpgnError)])
            captions = iter(self._decoder.n_best(good, chosen, n, first_photo=done))
            done += len(good)
            yield from (item if isinstance(item, TpgnError) else next(captions) for item in batch)

    def features(self, photos: Iterable[PhotoSource]) -> np.ndarray:
        """The backbone's features v, [photos, width]."""
        vectors = [_or_raise(vector) for vector in self._extract(photos)]
        return np.array(vectors, np.float32).reshape(-1, self.keras_model.spec.feature_width)

    def caption_features(self, features: Any, n: int = 1, **options: Any) -> list[list[Caption]]:
        """The n best captions for each row of features, [photos, width]."""
        features, width = np.asarray(features, np.float32), self.keras_model.spec.feature_width
        if features.ndim != 2 or features.shape[1] != width or not np.isfinite(features).all():
            raise TpgnError(
                f"{self.name} takes finite features of shape (photos, {width}), from "
                f"{self.keras_model.spec.backbone}. These have shape {features.shape}."
            )
        return self._decoder.n_best(features, self._options(n, options), n)

    def _options(self, n: int, options: dict[str, Any]) -> DecodingOptions:
        spec = self.keras_model.spec
        if options.get("beam_size") is None:
            options = {**options, "beam_size": max(n, spec.config.beam_size)}
        return DecodingOptions.for_model(spec, **options)

    def _extract(self, photos: Iterable[PhotoSource]) -> Iterator[np.ndarray | TpgnError]:
        if isinstance(photos, str | bytes):
            raise TypeError("Expected several photos. Put a single one in a list.")
        return extract(self._backbone, photos, _PHOTOS_PER_BATCH)

    @functools.cached_property
    def _backbone(self) -> Backbone:
        if self.keras_model.spec.backbone.name == EXTERNAL:
            raise TpgnError(
                f"{self.name} was trained on features computed elsewhere, so it captions features "
                "and not photos. Give them as `features=FILE`, or to caption_features()."
            )
        return Backbone(self.keras_model.spec.backbone, self._backbone_path)


def _or_raise(result: Any) -> Any:
    if isinstance(result, TpgnError):
        raise result
    return result
