"""`tpgn_tf.train`."""

import contextlib
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tpgn_tf import runtime
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.io import files, progress
from tpgn_tf.training import presets
from tpgn_tf.training.config import checked_settings


def train(
    data_dir: str | os.PathLike[str],
    run_dir: str | os.PathLike[str],
    *,
    init_from: str | os.PathLike[str] | None = None,
    glove: str | os.PathLike[str] | None = None,
    checkpoint_seconds: float = 60,
    strategy: Any = None,
    preset: str | os.PathLike[str] | None = None,
    callbacks: Sequence[Any] = (),
    **settings: Any,
) -> dict[str, float]:
    """Trains a model on prepared data, or resumes the run that is in `run_dir`.

    Args:
      init_from: A run, a bundled model or a `.keras` file to start from.
      glove: A file of word vectors for a TPGN. By default they are fitted on the captions.
      checkpoint_seconds: The time between checkpoints within an epoch.
      strategy: A `tf.distribute` strategy. By default, every GPU or the workers of `TF_CONFIG`.
      preset: The name of a preset, or a flag file of your own. `settings` override it.
      callbacks: Keras callbacks. An epoch's logs have "loss", "val_loss" and "val_cider".
      settings: Any other flag of `tpgn train --help`. Those that are not given come from the run's
        checkpoint, or else from `init_from`, or are the defaults. With `architecture="autoencoder"`
        this is `tpgn pretrain`.

    Returns:
      The best epoch's number and validation scores.
    """
    given = checked_settings(settings)
    defaults = presets.read(preset) if preset else {}
    init_from, glove = init_from or defaults.get("init_from"), glove or defaults.get("glove")
    if not (isinstance(checkpoint_seconds, int | float) and checkpoint_seconds >= 0):
        raise UsageError(f"`checkpoint_seconds` is {checkpoint_seconds!r}. It must be 0 or more.")
    dataset, folder = Dataset.open(Path(data_dir)), Path(run_dir)
    dataset.split("val")
    if 0 < given.get("text_share", 0) < 1 and not dataset.text:
        raise UsageError(f"`text_share` has no effect: {data_dir} has no captions without photos.")

    runtime.start_tensorflow(long_job=True)
    import keras
    import tensorflow as tf

    from tpgn_tf.inspection.projector import log_roles
    from tpgn_tf.training import distribution
    from tpgn_tf.training.loop import fit
    from tpgn_tf.training.run import open_run

    callbacks = keras.tree.flatten(callbacks or [])
    for callback in callbacks:
        if not isinstance(callback, keras.callbacks.Callback):
            raise UsageError(f"`callbacks` holds {callback!r}, which is no Keras callback.")
        if getattr(callback, "monitor", "") == "val_cider" and callback.mode == "auto":
            callback.mode = "max"  # Keras knows the direction of compiled metrics alone.

    strategy = strategy or distribution.choose_strategy()
    chief = distribution.is_chief(strategy)
    with files.lock_folder(folder) if chief else contextlib.nullcontext():
        with strategy.scope():
            vectors, parent = Path(glove) if glove else None, str(init_from or "")
            run, examples = open_run(folder, dataset, defaults, given, parent, vectors)
        if not run.history.reason_to_stop(run.config):
            on_validated = functools.partial(log_roles, dataset, folder)
            try:
                fit(run, examples, dataset, strategy, callbacks, checkpoint_seconds, on_validated)
            except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError):
                raise TpgnError("A worker was lost. Start every worker again to resume.") from None

    best = run.history.best_epoch(run.config)
    if chief:
        reason = run.history.reason_to_stop(run.config) or "a callback has stopped it"
        progress.say(f"Training is over: {reason}.")
    if chief and not best:
        progress.say(
            f"No epoch validated better than `init_from`, so {folder} keeps epoch 0. More photos "
            "or a larger `val_share` would make that test surer."
        )
    return {"epoch": best, **run.history.scores(best)}
