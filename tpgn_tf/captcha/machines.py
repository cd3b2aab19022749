"""What machine captioners say about a pool's photos."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import tpgn_tf
from tpgn_tf import progress
from tpgn_tf.captcha.pool import Pool
from tpgn_tf.metrics.results import read_results

if TYPE_CHECKING:
    from tpgn_tf.pipeline import Pipeline

_BLOCK = 64  # Photos between two steps of the progress bar.


@dataclasses.dataclass
class Machine:
    """A captioner's name, and its caption of each photo that it has one for, by index."""

    name: str
    captions: dict[int, str]

    def chose(self, pool: Pool) -> bool:
        """Whether it helped to choose the pool, under this name or, by its captions, another."""
        alike = collections.Counter(
            name
            for index, caption in self.captions.items()
            for name, stored in pool.photos[index].machine_captions.items()
            if stored == caption
        )
        return self.name in pool.captioners or 2 * max(alike.values(), default=0) > len(
            self.captions
        )


def from_results(pool: Pool, paths: Sequence[Path]) -> list[Machine]:
    """Reads COCO results files. Each is named after its file, or its path if two would clash."""
    stems = collections.Counter(path.stem for path in paths)
    return [
        Machine(
            path.stem if stems[path.stem] == 1 else str(path),
            read_results(path, pool.photos, skip_unknown=True),
        )
        for path in paths
    ]


def load_models(names: Sequence[str], backbone_path: Path | None) -> dict[str, "Pipeline"]:
    """Opens models, which imports TensorFlow. Each goes by its name, or its path if two clash."""
    models = {name: tpgn_tf.load(name, backbone_path=backbone_path) for name in names}
    uses = collections.Counter(model.name for model in models.values())
    return {model.name if uses[model.name] == 1 else path: model for path, model in models.items()}


def from_model(pool: Pool, photos: Sequence[int], name: str, model: "Pipeline") -> Machine:
    """Captions the copies that visitors see."""
    captions = [c.text for block in _blocks(pool, photos, name) for c in model.caption_all(block)]
    return Machine(name, dict(zip(photos, captions, strict=True)))


def features(pool: Pool, photos: Sequence[int], model: "Pipeline") -> np.ndarray:
    """The backbone's features of the copies that visitors see, [photos, width]."""
    return np.concatenate([model.features(block) for block in _blocks(pool, photos, "Features")])


def from_pool(pool: Pool) -> list[Machine]:
    """The captioners that chose the pool."""
    photos = list(enumerate(photo.machine_captions for photo in pool.photos))
    return [
        Machine(name, {index: captions[name] for index, captions in photos if name in captions})
        for name in pool.captioners
    ]


def _blocks(pool: Pool, photos: Sequence[int], title: str) -> Iterator[list[Path]]:
    with progress.bar(total=len(photos), desc=title, unit=" photos") as bar:
        for start in range(0, len(photos), _BLOCK):
            block = [pool.path(pool.photos[index]) for index in photos[start : start + _BLOCK]]
            yield block
            bar.update(len(block))
