"""`tpgn_tf.train`."""

import contextlib
import functools
import os
from pathlib import Path
from typing import Any

from tpgn_tf import runtime
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.io import files
from tpgn_tf.models import registry
from tpgn_tf.saved_models import BEST_MODEL
from tpgn_tf.settings import checked, require_known
from tpgn_tf.training.config import TrainConfig


def train(
    data_dir: str | os.PathLike[str],
    run_dir: str | os.PathLike[str],
    *,
    init_from: str | os.PathLike[str] | None = None,
    glove: str | os.PathLike[str] | None = None,
    checkpoint_seconds: float = 60,
    strategy: Any = None,
    **settings: Any,
) -> dict[str, float]:
    """Trains a model on prepared data, or resumes the run that is in `run_dir`.

    Args:
      init_from: A run or a bundled model to start from.
      glove: A file of word vectors for a TPGN. By default they are fitted on the captions.
      checkpoint_seconds: The time between checkpoints within an epoch.
      strategy: A `tf.distribute` strategy. By default, every GPU or the workers of `TF_CONFIG`.
      settings: Any other flag of `tpgn train --help`. Those that are not given come from the run's
        checkpoint, or else from `init_from`, or are the defaults. With `architecture="autoencoder"`
        this is `tpgn pretrain`.

    Returns:
      The best epoch's number and validation scores.
    """
    settings = _checked(settings)
    if not (isinstance(checkpoint_seconds, int | float) and checkpoint_seconds >= 0):
        raise UsageError(f"`checkpoint_seconds` is {checkpoint_seconds!r}. It must be 0 or more.")
    dataset, folder = Dataset.open(Path(data_dir)), Path(run_dir)
    dataset.split("val")
    parent, vectors = str(init_from) if init_from else None, Path(glove) if glove else None

    runtime.start_tensorflow(long_job=True)
    from tpgn_tf.inspection.training_log import log_roles
    from tpgn_tf.training import distribution, run, run_inputs
    from tpgn_tf.training.checkpoint import Checkpoint

    strategy = strategy or distribution.choose_strategy()
    chief, examples = distribution.is_chief(strategy), None
    with files.lock_folder(folder) if chief else contextlib.nullcontext():
        with strategy.scope():
            if start := Checkpoint.read(folder):
                start.config = run_inputs.resumed_config(start, settings, folder)
                run_inputs.require_same_start(start, vectors, parent, folder)
            else:
                start, examples = _begin(dataset, folder, settings, vectors, parent)
        on_epoch = functools.partial(log_roles, dataset, folder)
        return run.train(start, dataset, folder, strategy, examples, checkpoint_seconds, on_epoch)


def _checked(settings: dict[str, Any]) -> dict[str, Any]:
    """Another architecture's setting is accepted, so that one preset can serve several."""
    fields = registry.fields() | TrainConfig.fields()
    require_known(settings, fields)
    if isinstance(name := settings.get("architecture"), str):
        fields |= registry.config({"architecture": name}).fields()
    return {name: checked(fields[name], value) for name, value in settings.items()}


def _begin(
    dataset: Dataset, folder: Path, settings: dict[str, Any], glove: Path | None, parent: str | None
) -> tuple[Any, Any]:
    from tpgn_tf.models import storage
    from tpgn_tf.models.base import Origin
    from tpgn_tf.models.first_weights import first_model
    from tpgn_tf.models.word_captioner import WordCaptioner
    from tpgn_tf.training import run_inputs
    from tpgn_tf.training.checkpoint import Checkpoint

    if (folder / storage.MODEL_FILE).exists():
        raise TpgnError(
            f"{folder}: holds a model, but no checkpoint to resume from. Choose another "
            f"`run_dir`, with `init_from={folder}` to go on from this model."
        )
    config, old = TrainConfig.pick(settings), storage.load(parent) if parent else None
    model_config = registry.config((old.spec.config.inherited() if old else {}) | settings)
    can_criticise = isinstance(old, WordCaptioner) and old.spec.captions_photos
    if config.objective == "self_critical" and not (can_criticise and model_config.use_image):
        raise TpgnError(
            "`objective=self_critical` improves a trained model that sees photos and writes no "
            "trees. Give its run folder as `init_from`."
        )
    if (config.validate_start or config.rehearsal) and not (old and old.spec.captions_photos):
        raise UsageError(
            "Fine-tuning (`validate_start`, `rehearsal`) goes on from a trained captioner. Name "
            f"it, as in `init_from={BEST_MODEL}`."
        )
    if config.rehearsal and (dataset.text or config.objective != "likelihood"):
        raise UsageError(
            "`rehearsal` goes with neither `objective=self_critical` nor data that has captions "
            "without photos. Set `rehearsal=0`."
        )
    origin = Origin(dataset, config.seed, glove, old, config.image_start, config.new_word_count)
    model, examples = first_model(model_config, origin)
    return Checkpoint(model, config, digests=run_inputs.parent_digests(parent)), examples
