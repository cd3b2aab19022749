"""From photos to captions, whatever runs the backbone and the search. Imports no TensorFlow."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image

from tpgn_tf.decoding.captions import BaseDecoder, no_caption
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.naming.open_nouns import needs_siglip
from tpgn_tf.results import Caption
from tpgn_tf.vision.backbone_spec import EXTERNAL, BackboneSpec
from tpgn_tf.vision.photo_reader import PhotoSource

_PHOTOS_PER_BATCH = 16

Features = np.ndarray | TpgnError


class BasePipeline:
    """A backbone, a trained model and a search.

    A photo is a path, the bytes of a file, or a PIL image; where a method takes one photo, it also
    takes its features, [width]. Every method raises `TpgnError` for a photo that cannot be read.
    `options` are the decoding flags of `tpgn caption --help`.

    Attributes:
      name: The model's name, which is that of its folder.
      decoder: The search, which on SigLIP's features has the open nouns and the user's `words`.
      backbones: Those whose features it reads, side by side.
    """

    name: str
    decoder: BaseDecoder
    backbones: Sequence[BackboneSpec]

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
        if self.backbones[0].name == EXTERNAL:
            raise TpgnError(
                f"{self.name} was trained on features computed elsewhere, so it captions features "
                "and not photos. Give them as `features=FILE`, or to caption_features()."
            )
        return self._extract(photos)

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

    def tags(self, photo: PhotoSource | np.ndarray, n: int = 5) -> list[tuple[str, float]]:
        """The n nouns that fit the photo best, in order. The scores of all nouns sum to 1."""
        if not (nouns := self.decoder.open_nouns):
            raise needs_siglip("tags", self.backbones)
        if not isinstance(n, int) or n < 1:
            raise UsageError(f"`n` is {n!r}. Ask for 1 tag or more.")
        features = self._features_of(photo)[None]
        [places], [scores] = map(np.asarray, self.decoder.tags(features, n))
        return [(nouns.tags[i], float(score)) for i, score in zip(places, scores, strict=True)]

    def features(self, photos: Iterable[PhotoSource]) -> np.ndarray:
        """The backbone's features v, [photos, width]."""
        vectors = [_or_raise(vector) for vector in self.stream_features(photos)]
        return np.array(vectors, np.float32).reshape(-1, self.decoder.spec.feature_width)

    def caption_features(self, features: Any, n: int = 1, **options: Any) -> list[list[Caption]]:
        """The n best captions for each row of features, [photos, width]."""
        decoder, chosen = self._decoding(n, options)
        return decoder.n_best(self._checked(features), chosen, n)

    def _checked(self, features: Any) -> np.ndarray:
        features, width = np.asarray(features, np.float32), self.decoder.spec.feature_width
        if features.ndim != 2 or features.shape[1] != width or not np.isfinite(features).all():
            sources = " and ".join(map(str, self.backbones))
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

    def _decoding(self, n: int, options: dict[str, Any]) -> tuple[BaseDecoder, DecodingOptions]:
        raise NotImplementedError

    def _extract(self, photos: Iterable[PhotoSource]) -> Iterator[Features]:
        raise NotImplementedError


def _or_raise(result: Any) -> Any:
    if isinstance(result, TpgnError):
        raise result
    return result
