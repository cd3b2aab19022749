"""What a run was given, so that resuming it with anything else is refused by name."""

import dataclasses
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tpgn_tf.data.dataset import Dataset
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress
from tpgn_tf.models import storage
from tpgn_tf.models.examples import Examples
from tpgn_tf.training.checkpoint import Checkpoint
from tpgn_tf.training.config import EXTENDABLE, TrainConfig
from tpgn_tf.word_vectors import tables
from tpgn_tf.word_vectors.glove import read_glove

_PHOTOS_PER_READ = 4096


def data_digests(dataset: Dataset, examples: Examples) -> dict[str, str]:
    """Of the training captions in their order, and of the training photos' features."""
    source = f"{dataset.backbone} {dataset.features.shape[1]}".encode()
    features, photos = hashlib.sha1(), dataset.split("train")
    for start in range(0, len(photos), _PHOTOS_PER_READ):
        features.update(dataset.features_of(photos[start : start + _PHOTOS_PER_READ]).tobytes())
    captions = hashlib.sha1(source + examples.words.values.tobytes())
    return {"captions": captions.hexdigest(), "features": features.hexdigest()}


def parent_digests(init_from: str | None) -> dict[str, str]:
    """The name of the model that the run starts from, and the digest of its file."""
    if not init_from:
        return {"init_from": "", "parent": ""}
    digest = hashlib.sha1(storage.locate(init_from).read_bytes()).hexdigest()
    return {"init_from": init_from, "parent": digest}


def resumed_config(start: Checkpoint, settings: Mapping[str, Any], run_dir: Path) -> TrainConfig:
    """The run's own settings, with a new limit if one is given."""
    stored = dataclasses.asdict(start.model.spec.config) | dataclasses.asdict(start.config)
    for name, value in settings.items():
        if name not in EXTENDABLE and value != stored.get(name, value):
            raise _changed(run_dir, f"`{name}={stored[name]}`, not {value}")
    return dataclasses.replace(
        start.config, **{n: settings[n] for n in EXTENDABLE if n in settings}
    )


def require_same_start(
    start: Checkpoint, glove: Path | None, init_from: str | None, run_dir: Path
) -> None:
    """Either may be left out when resuming, and the parent may have been deleted since."""
    spec, began = start.model.spec, start.digests
    if glove and (record := spec.word_vectors):
        words = spec.vocabulary.words
        if tables.digest(read_glove(glove, words), words) != record.digest:
            old = f"`glove={record.source}`" if record.source else "no `glove`"
            raise _changed(run_dir, f"{old}, and {glove} has other vectors")
    if not init_from or (init_from == began.get("init_from") and not Path(init_from).exists()):
        return
    if "parent" not in began:
        progress.warn(f"{run_dir}: does not say what it began from, so `init_from` is ignored.")
    elif parent_digests(init_from)["parent"] != began["parent"]:
        old = f"`init_from={began['init_from']}`" if began["parent"] else "no `init_from`"
        raise _changed(run_dir, f"{old}, and {init_from} now holds another model")


def require_same_data(
    start: Checkpoint, now: Mapping[str, str], folder: Path, run_dir: Path
) -> None:
    for kind, digest in now.items():
        if start.digests.setdefault(kind, digest) != digest:
            raise TpgnError(
                f"{run_dir}: this run began on other data than {folder} holds now: the {kind} "
                f"differ. Choose another `run_dir`, with `init_from={run_dir}` to go on from its "
                "best model."
            )


def _changed(run_dir: Path, cause: str) -> TpgnError:
    return TpgnError(
        f"{run_dir}: this run began with {cause}. Leave that out to resume it, or choose another "
        "`run_dir`."
    )
