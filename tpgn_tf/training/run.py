"""Starts a run in a folder, or resumes the one that is there."""

import contextlib
import dataclasses
import hashlib
from pathlib import Path
from typing import Any

import tensorflow as tf

from tpgn_tf import files, progress
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.errors import TpgnError
from tpgn_tf.models import storage
from tpgn_tf.models.autoencoder import SentenceAutoencoder
from tpgn_tf.models.examples import Examples
from tpgn_tf.models.spec import AUTOENCODER, TREE_MODELS, ModelConfig
from tpgn_tf.training import distribution, image_start
from tpgn_tf.training.checkpoint import Checkpoint
from tpgn_tf.training.config import TrainConfig
from tpgn_tf.training.first_weights import INHERITED, first_model
from tpgn_tf.training.history import History
from tpgn_tf.training.trainer import EpochHook, Trainer


def train(
    dataset: Dataset,
    run_dir: Path,
    settings: dict[str, Any],
    glove: Path | None = None,
    init_from: str | None = None,
    strategy: Any = None,
    checkpoint_seconds: float = 60,
    on_epoch: EpochHook | None = None,
) -> dict[str, float]:
    """Trains until a rule stops the run, and gives the best epoch's number and validation scores.

    Args:
      settings: Those fields of `ModelConfig` and `TrainConfig` that the user chose. The rest come
        from the folder's checkpoint or else, for the model, from `init_from`, or are defaults.
    """
    strategy = strategy or tf.distribute.get_strategy()
    chief = distribution.is_chief(strategy)
    dataset.split("val")
    with files.sole_writer(run_dir) if chief else contextlib.nullcontext():
        if start := Checkpoint.read(run_dir):
            examples = _resume(start, dataset, run_dir, settings)
        elif (run_dir / storage.MODEL_FILE).exists():
            raise TpgnError(
                f"{run_dir}: holds a model, but no checkpoint to resume from. Choose another "
                f"--run_dir, with --init_from={run_dir} to go on from this model."
            )
        else:
            start, examples = _begin(dataset, settings, glove, init_from)
        history, config = start.history, start.config
        try:
            if distribution.from_chief(strategy, [history.step]) != [history.step]:
                raise TpgnError(f"{run_dir}: differs from the chief's. Use one shared --run_dir.")
            if not history.reason_to_stop(config):
                if chief and history.step:
                    progress.say(f"Resuming {run_dir} at step {history.step + 1}.")
                trainer = Trainer(
                    start, examples, dataset, run_dir, strategy, checkpoint_seconds, on_epoch
                )
                if chief and not history.step:
                    start.write(run_dir)
                trainer.run()
        except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError):
            raise TpgnError("A worker was lost. Start every worker again to resume.") from None
    if chief:
        progress.say(f"Training is over: {history.reason_to_stop(config)}.")
    best = history.best_epoch(config)
    return {"epoch": best + 1, **history.epochs[best]}


def _begin(
    dataset: Dataset, settings: dict[str, Any], glove: Path | None, init_from: str | None
) -> tuple[Checkpoint, Examples]:
    parent = storage.load(init_from) if init_from else None
    base = ModelConfig()
    if parent is not None and parent.spec.config.architecture == AUTOENCODER:
        base = ModelConfig(**{name: getattr(parent.spec.config, name) for name in INHERITED})
    elif parent is not None:
        base = parent.spec.config
    elif settings.get("architecture") in ("rnn", *TREE_MODELS):
        base = ModelConfig(units=100)
    model_config, config = _with(base, settings), _with(TrainConfig(), settings)
    if config.objective == "self_critical" and (
        parent is None
        or not (parent.spec.captions_photos and model_config.use_image)
        or model_config.architecture in TREE_MODELS
    ):
        raise TpgnError(
            "--objective=self_critical improves a trained tpgn, cnn_lstm or rnn that sees photos. "
            "Give its run folder as --init_from."
        )
    model, examples = first_model(model_config, dataset, config.seed, glove, parent)
    if config.image_start == "regression":
        if not isinstance(parent, SentenceAutoencoder) or not model.spec.captions_photos:
            raise TpgnError(
                "--image_start=regression starts a tpgn that sees photos from an autoencoder. "
                "Give the run folder of `tpgn pretrain` as --init_from, or --image_start=random."
            )
        image_start.regress(model.image, parent, examples)
    weights = storage.weights_of(model)
    return Checkpoint(model.spec, config, History(), _digest(dataset, examples), weights), examples


def _resume(
    start: Checkpoint, dataset: Dataset, run_dir: Path, settings: dict[str, Any]
) -> Examples:
    start.config = start.resumed_config(settings, run_dir)
    examples = storage.create(start.spec).examples(dataset.features, dataset.split("train"))
    if _digest(dataset, examples) != start.data_digest:
        raise TpgnError(
            f"{run_dir}: this run began on other data than {dataset.folder} holds now. Choose "
            f"another --run_dir, with --init_from={run_dir} to go on from its best model."
        )
    return examples


def _with(config: Any, settings: dict[str, Any]) -> Any:
    names = {field.name for field in dataclasses.fields(config)}
    return dataclasses.replace(config, **{k: v for k, v in settings.items() if k in names})


def _digest(dataset: Dataset, examples: Examples) -> str:
    """Covers the captions in their order, and where their features came from."""
    source = f"{dataset.backbone} {dataset.features.shape[1]}".encode()
    return hashlib.sha1(source + examples.words.values.tobytes()).hexdigest()
