"""Finds features and captioned photos for the attack that borrows keywords from similar photos."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tpgn_tf.captcha.audit import attacks
from tpgn_tf.captcha.pool import machines
from tpgn_tf.captcha.pool.pool import Pool
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.data.features.feature_store import FeatureStore
from tpgn_tf.errors import TpgnError

if TYPE_CHECKING:
    from tpgn_tf.api.pipeline import Pipeline


def from_dataset(pool: Pool, folder: Path, models: list["Pipeline"]) -> machines.Machine:
    """The attacker has the captions of a data set's photos, those of the pool aside.

    The pool's features are the data set's where it has them all, and else come from a model.
    """
    dataset = Dataset.open(folder)
    by_key = FeatureStore(folder, dataset.backbone).rows
    by_name = {photo.name: photo.row for photo in dataset.photos if photo.path is None}
    rows = [by_key.get(photo.key, by_name.get(photo.name, -1)) for photo in pool.photos]
    shown_rows = [rows[index] for index in pool.shown]
    spare = pool.path(pool.photos[0])
    if -1 not in shown_rows:
        targets = dataset.features[shown_rows]
    elif model := next((m for m in models if _shares_backbone(m, dataset, spare)), None):
        targets = machines.features(pool, pool.shown, model)
    else:
        raise TpgnError(
            f"{folder}: has no features for {pool.photos[pool.shown[shown_rows.index(-1)]].name}. "
            f"Add a `model` whose backbone is {dataset.backbone}, to compute them."
        )
    taken = set(rows)
    library = [photo for photo in dataset.photos if photo.row not in taken]
    if not library:
        raise TpgnError(
            f"{folder}: holds only the pool's own photos. Point `data_dir` at other captioned "
            "photos, such as a public data set."
        )
    answers = attacks.nearest_keywords(
        targets, dataset.features_of(library), [photo.captions for photo in library]
    )
    name = f"Keywords from the most similar of {len(library):,} other photos"
    return machines.Machine(name, dict(zip(pool.shown, answers, strict=True)))


def from_pool(pool: Pool, model: "Pipeline") -> machines.Machine:
    """The attacker has the captions of every photo that is shown but the one to describe."""
    shown = pool.shown
    features = machines.features(pool, shown, model)
    captions = [pool.photos[index].references for index in shown]
    answers = attacks.nearest_keywords(features, features, captions, range(len(shown)))
    name = "Keywords from the most similar photos in the pool"
    return machines.Machine(name, dict(zip(shown, answers, strict=True)))


def _shares_backbone(model: "Pipeline", dataset: Dataset, spare: Path) -> bool:
    """Compares features on one of the data set's photos, or if none is at hand, their width."""
    photo = next((p for p in dataset.photos if p.path and Path(p.path).is_file()), None)
    ours = model.features([(photo and photo.path) or spare])[0]
    theirs = dataset.features[photo.row if photo else 0]
    if ours.shape != theirs.shape:
        return False
    return not photo or bool(np.linalg.norm(ours - theirs) <= 0.1 * np.linalg.norm(theirs))
