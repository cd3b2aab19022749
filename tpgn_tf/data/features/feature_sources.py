"""The two ways in which features reach the store: computed from photos, or given in a file."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from tpgn_tf.data.captions.base import CaptionedPhoto
from tpgn_tf.data.features import feature_store
from tpgn_tf.data.features.feature_file import FeatureFile
from tpgn_tf.data.features.feature_store import FeatureStore
from tpgn_tf.data.photo_names import NameIndex, PhotoIndex
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress
from tpgn_tf.vision import photo_reader
from tpgn_tf.vision.backbone_spec import EXTERNAL, BackboneSpec

# Yields each photo's features, or the reason why it could not be read, in order.
Extractor = Callable[[Sequence[Path]], Iterable[np.ndarray | TpgnError]]

# Each write to the store waits for the disk, and a stopped run loses what it has not written.
_COMPUTED_PER_WRITE = 64
_COPIED_PER_WRITE = 2048


class FeatureSource(Protocol):
    """Where a data set's features come from.

    Attributes:
      backbone: What computed them.
      description: How a message refers to this source.
      places_are_paths: Whether `locate` gives the photos' own files.
      matches: Gives what a name fits here.
    """

    backbone: BackboneSpec
    description: str
    places_are_paths: bool
    matches: Callable[[str], Sequence[object]]

    def locate(self, photo: CaptionedPhoto) -> str | None:
        """The photo's place in this source, or None if it is missing."""

    def key(self, place: str) -> str | TpgnError:
        """The store's key for the photo, which its copies share; or why it cannot be read."""

    def fill(self, store: FeatureStore, places: Mapping[str, str]) -> dict[str, TpgnError]:
        """Stores the features of these places, by key, and says why any key got none."""


class ComputedFeatures:
    """Runs a backbone on those photos whose features the store does not have yet."""

    places_are_paths = True

    def __init__(self, index: PhotoIndex, backbone: BackboneSpec, extract: Extractor) -> None:
        self.backbone = backbone
        self.description = ", ".join(f"`images={folder}`" for folder in index.folders)
        self._index, self._extract = index, extract
        self.matches: Callable[[str], Sequence[object]] = index.matches

    def locate(self, photo: CaptionedPhoto) -> str | None:
        path = self._index.find(photo.name)
        return str(path) if path else None

    def key(self, place: str) -> str | TpgnError:
        try:
            return feature_store.photo_key(Path(place))
        except OSError as error:
            return TpgnError(f"{place}: {error.strerror}. Check the file.")

    def fill(self, store: FeatureStore, places: Mapping[str, str]) -> dict[str, TpgnError]:
        new = {key: Path(place) for key, place in places.items()}
        errors: dict[str, TpgnError] = {}
        # Broken photos are never stored, and must not start the backbone at every run.
        for key, path in new.items():
            try:
                photo_reader.read_photo(path)
                break
            except TpgnError as error:
                errors[key] = error
        keys = [key for key in new if key not in errors]

        def vectors() -> Iterator[tuple[str, np.ndarray]]:
            results = self._extract([new[key] for key in keys])
            bar = progress.bar(results, total=len(keys), desc="Features", unit=" photos")
            for key, result in zip(keys, bar, strict=True):
                if isinstance(result, TpgnError):
                    errors[key] = result
                else:
                    yield key, _finite(result, f"{new[key]}: its features from {self.backbone}")

        if keys:
            _append(store, vectors(), _COMPUTED_PER_WRITE)
        return errors


class GivenFeatures:
    """Copies features from a file, where they are kept by each photo's name or by its id."""

    places_are_paths = False

    def __init__(self, file: FeatureFile) -> None:
        self.backbone = BackboneSpec(EXTERNAL)
        self.description = f"`features={file.path}`, which has names such as {file.names[0]}"
        self._file, self._ids = file, set(file.names)
        self._index = NameIndex(("", name) for name in file.names)
        self.matches: Callable[[str], Sequence[object]] = self._index.matches

    def locate(self, photo: CaptionedPhoto) -> str | None:
        names = [name for _, name in self._index.find(photo.name)]
        if len(names) > 1:
            raise TpgnError(
                f"{self._file.path}: the name {photo.name} fits both {names[0]} and {names[1]}. "
                "Write it in full in the captions file."
            )
        if names:
            return names[0]
        return str(photo.image_id) if str(photo.image_id) in self._ids else None

    def key(self, place: str) -> str | TpgnError:
        subject = f"{self._file.path}: the features of {place}"
        return feature_store.vector_key(_finite(self._file.read(place), subject))

    def fill(self, store: FeatureStore, places: Mapping[str, str]) -> dict[str, TpgnError]:
        pairs = progress.bar(places.items(), desc="Features", unit=" photos", delay=2)
        _append(store, ((key, self._file.read(place)) for key, place in pairs), _COPIED_PER_WRITE)
        return {}


def _finite(vector: np.ndarray, subject: str) -> np.ndarray:
    if not np.isfinite(vector).all():
        raise TpgnError(f"{subject} hold NaN or infinity. Fix them, or leave the photo out.")
    return vector


def _append(store: FeatureStore, vectors: Iterator[tuple[str, np.ndarray]], size: int) -> None:
    while batch := dict(itertools.islice(vectors, size)):
        store.append(list(batch), list(batch.values()))
