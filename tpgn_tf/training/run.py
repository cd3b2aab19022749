"""Trains a model in a run folder."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from tpgn_tf.data.dataset import Dataset
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress
from tpgn_tf.models.examples import Examples
from tpgn_tf.training import distribution, run_inputs
from tpgn_tf.training.checkpoint import Checkpoint
from tpgn_tf.training.trainer import EpochHook, Trainer


def train(
    start: Checkpoint,
    dataset: Dataset,
    run_dir: Path,
    strategy: Any,
    examples: Examples | None = None,
    checkpoint_seconds: float = 60,
    on_epoch: EpochHook | None = None,
) -> dict[str, float]:
    """Trains until a rule stops the run, and gives the best epoch's number and validation scores.

    Args:
      start: `Checkpoint(model, config)` for a new run, or one that was read. Its model must have
        been made under the strategy's scope, and is the one that is trained.
      examples: The model's `training_examples`, if they are at hand.
    """
    history, config, chief = start.history, start.config, distribution.is_chief(strategy)
    examples = examples or start.model.training_examples(dataset)
    digests = run_inputs.data_digests(dataset, examples)
    run_inputs.require_same_data(start, digests, dataset.folder, run_dir)
    try:
        if distribution.from_chief(strategy, [history.step]) != [history.step]:
            raise TpgnError(f"{run_dir}: differs from the chief's. Use one shared `run_dir`.")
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
    best = history.best_epoch(config)
    if chief:
        progress.say(f"Training is over: {history.reason_to_stop(config)}.")
    if chief and not best:
        progress.warn(
            f"no epoch validated better than `init_from`, so {run_dir} keeps epoch 0. More photos "
            "or a larger `val_share` would make that test surer."
        )
    return {"epoch": best, **history.scores(best)}
