"""What machine captioners say about a pool's photos."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tpgn_tf import runtime
from tpgn_tf.captcha.pool.pool import Pool
from tpgn_tf.evaluation.results import Results
from tpgn_tf.io import progress

if TYPE_CHECKING:
    from tpgn_tf.api.pipeline import Pipeline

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
    """Reads COCO results files, each named after its file.

    Files of one name are one captioner if they share no photo, as those of two splits do. If they
    share some, each goes by its path.
    """
    by_stem: dict[str, list[Machine]] = collections.defaultdict(list)
    for path in dict.fromkeys(paths):
        captions = Results(path).of(pool.photos, skip_unknown=True)
        by_stem[path.stem].append(Machine(str(path), captions))
    found = []
    for stem, parts in by_stem.items():
        joined = {index: text for part in parts for index, text in part.captions.items()}
        disjoint = len(joined) == sum(len(part.captions) for part in parts)
        found += [Machine(stem, joined)] if disjoint else parts
    return found


def load_models(names: Sequence[str], backbone_path: Path | None) -> dict[str, "Pipeline"]:
    """Opens models, which imports TensorFlow. Each goes by its name, or its path if two clash."""
    if not names:
        return {}
    runtime.start_tensorflow()
    from tpgn_tf.api.pipeline import open_captioner

    models = {name: open_captioner(name, backbone_path) for name in names}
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
