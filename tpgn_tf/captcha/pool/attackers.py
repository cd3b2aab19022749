"""What machines say about a pool's photos: their captions, and their tags."""

import collections
import dataclasses
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tpgn_tf import runtime, saved_models
from tpgn_tf.captcha.pool.pool import Pool
from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.evaluation.results import Results
from tpgn_tf.io import progress

if TYPE_CHECKING:
    from tpgn_tf.api.pipeline import Pipeline

TAGS = 5
_BLOCK = 64  # Photos between two steps of the progress bar.


class Model(NamedTuple):
    """`digest` is of its file, since a name does not tell whether it was trained further."""

    name: str
    digest: str
    pipeline: "Pipeline"


@dataclasses.dataclass
class Attacker:
    """A machine that answers challenges.

    Attributes:
      answers: For each photo that it has one for, by index.
      digest: That of its `Model`, if it has one.
    """

    name: str
    answers: dict[int, str]
    digest: str = ""

    def chose(self, pool: Pool) -> bool:
        """Whether it helped to choose the pool, under this name or, by its answers, another."""
        alike = collections.Counter(
            name
            for index, answer in self.answers.items()
            for name, stored in pool.photos[index].machine_captions.items()
            if stored == answer
        )
        most = max(alike.values(), default=0)
        return self.name in pool.captioners or 2 * most > len(self.answers)


def from_results(pool: Pool, paths: Sequence[Path]) -> list[Attacker]:
    """Reads COCO results files, each named after its file.

    Files of one name are one captioner if they share no photo, as those of two splits do. If they
    share some, each goes by its path.
    """
    by_stem: dict[str, list[Attacker]] = collections.defaultdict(list)
    for path in dict.fromkeys(paths):
        captions = Results(path).of(pool.photos, skip_unknown=True)
        by_stem[path.stem].append(Attacker(str(path), captions))
    found = []
    for stem, parts in by_stem.items():
        joined = {index: text for part in parts for index, text in part.answers.items()}
        disjoint = len(joined) == sum(len(part.answers) for part in parts)
        found += [Attacker(stem, joined)] if disjoint else parts
    return found


def from_pool(pool: Pool) -> list[Attacker]:
    """Those that chose the pool."""
    photos = list(enumerate(photo.machine_captions for photo in pool.photos))
    return [
        Attacker(name, {index: captions[name] for index, captions in photos if name in captions})
        for name in pool.captioners
    ]


def from_models(
    pool: Pool, photos: Sequence[int], models: Sequence[Model], tags: int | None = None
) -> list[Attacker]:
    """Each model's captions, and as a second attacker its best tags, if it has tags.

    A model looks only at the photos for which the pool lacks its answers.

    Args:
      tags: How many make an answer. None is TAGS, and unlike a number it needs no model with tags.
    """
    count = TAGS if tags is None else tags
    taggers = {model.name for model in models if count and _has_tags(model.pipeline)}
    if tags and not taggers:
        raise UsageError("`tags` needs a `model` that has tags, such as coco_tpgn_siglip.")
    found = []
    for name, digest, model in models:
        captioner = _remembered(pool, photos, name, digest)
        tagger = _remembered(pool, photos, f"{name} ({count} tags)", digest)
        own = [captioner, tagger] if name in taggers else [captioner]
        if new := [index for index in photos if any(index not in each.answers for each in own)]:
            rows = features(pool, new, model, name)
            for index, row, (caption,) in zip(new, rows, model.caption_features(rows), strict=True):
                captioner.answers[index] = caption.text
                if name in taggers:
                    tagger.answers[index] = ", ".join(word for word, _ in model.tags(row, count))
        found += own
    return found


def load_models(names: Sequence[str], backbone_path: Path | None) -> list[Model]:
    """Opens models, which imports TensorFlow. Each goes by its name, or its path if two clash."""
    if not names:
        return []
    runtime.start_tensorflow()
    from tpgn_tf.api.pipeline import open_captioner

    opened = {path: open_captioner(path, backbone_path) for path in names}
    uses = collections.Counter(model.name for model in opened.values())
    return [
        Model(model.name if uses[model.name] == 1 else path, _digest(path), model)
        for path, model in opened.items()
    ]


def features(
    pool: Pool, photos: Sequence[int], model: "Pipeline", title: str = "Features"
) -> np.ndarray:
    """The backbone's features of the copies that visitors see, [photos, width]."""
    paths, blocks = [pool.path(pool.photos[index]) for index in photos], []
    with progress.bar(total=len(paths), desc=title, unit=" photos") as bar:
        for start in range(0, len(paths), _BLOCK):
            blocks.append(model.features(paths[start : start + _BLOCK]))
            bar.update(len(blocks[-1]))
    return np.concatenate(blocks)


def _remembered(pool: Pool, photos: Sequence[int], name: str, digest: str) -> Attacker:
    """With the answers that the pool has from the same model."""
    if pool.models.get(name) != digest:
        return Attacker(name, {}, digest)
    stored = {index: pool.photos[index].machine_captions for index in photos}
    return Attacker(name, {i: each[name] for i, each in stored.items() if name in each}, digest)


def _digest(model: str) -> str:
    return hashlib.sha256(saved_models.locate(model).read_bytes()).hexdigest()[:16]


def _has_tags(model: "Pipeline") -> bool:
    try:
        model.tags(np.ones(model.keras_model.spec.feature_width, np.float32), 1)
    except TpgnError:
        return False
    return True
