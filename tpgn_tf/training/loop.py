"""The training loop, from top to bottom. All that happens around the steps is a Keras callback."""

import math
from collections.abc import Sequence
from typing import Any

import keras

from tpgn_tf import runtime
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.data.features.synthetic import SyntheticFeatures
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress
from tpgn_tf.models import storage
from tpgn_tf.models.examples import Examples
from tpgn_tf.training import callbacks, distribution
from tpgn_tf.training.batches import Batches, TeacherForcing
from tpgn_tf.training.replay import Replay, ReplayBuffer
from tpgn_tf.training.run import Run
from tpgn_tf.training.self_critical import SelfCritical
from tpgn_tf.training.step import TrainStep
from tpgn_tf.training.summaries import Summaries
from tpgn_tf.training.validation import Validator


def fit(
    run: Run,
    examples: Examples,
    dataset: Dataset,
    strategy: Any,
    user_callbacks: Sequence[keras.callbacks.Callback] = (),
    checkpoint_seconds: float = 60,
    on_validated: callbacks.OnValidated | None = None,
) -> None:
    """Trains until a rule or a callback stops the run.

    Every process of a job trains, and runs the user's callbacks. Only the chief validates, prints
    and writes.
    """
    model, config, history = run.model, run.config, run.history
    chief = distribution.is_chief(strategy)
    if distribution.from_chief(strategy, history.step) != history.step:
        raise TpgnError(f"{run.folder}: differs from the chief's. Use one shared `run_dir`.")

    words_per_batch = examples.words.lengths.mean() * min(config.batch_size, len(examples))
    train_step = TrainStep(model, config, strategy, float(words_per_batch))
    model.optimizer.learning_rate = history.learning_rate
    if history.step:
        model.optimizer.restore(run.slots, history.step)
        if chief:
            progress.say(f"Resuming {run.folder} at step {history.step + 1}.")
    batches, examples = _batches(run, examples, dataset, chief)
    bfloat16 = runtime.grants_bfloat16(config.bfloat16)

    validator = Validator(model.create(model.spec), dataset, examples) if chief else None
    listed = [
        callbacks.Validation(run, validator, strategy, user_callbacks),
        *user_callbacks,
        callbacks.Schedule(run),
    ]
    if validator:
        listed += [
            Summaries(run, validator, dataset),
            callbacks.Progress(run),
            callbacks.Checkpoints(run, validator, checkpoint_seconds, on_validated),
        ]
    steps = len(batches.epoch(0))
    hooks = keras.callbacks.CallbackList(
        listed, add_history=True, model=model, epochs=config.epochs, steps=steps, verbose=1
    )

    model.stop_training = False
    hooks.on_train_begin()
    while not model.stop_training:
        epoch = len(history.epochs)
        order = batches.epoch(epoch)
        words = [int(batches.lengths[items].sum()) for items in order]
        hooks.on_epoch_begin(epoch)
        with runtime.bfloat16(bfloat16):
            for items in order[history.batch :]:
                hooks.on_train_batch_begin(history.batch)
                logs = train_step(lambda x: batches.batch(x, [config.seed, history.step]), items)
                if not math.isfinite(sum(logs.values())):
                    raise callbacks.diverged(run)
                history.add_step(logs, words[history.batch])
                hooks.on_train_batch_end(history.batch - 1, logs)
                if user_callbacks and distribution.from_chief(strategy, model.stop_training):
                    break
        seen = sum(words[: history.batch])
        hooks.on_epoch_end(epoch, {name: total / seen for name, total in history.totals.items()})
        model.stop_training = distribution.from_chief(strategy, model.stop_training)
    hooks.on_train_end(callbacks.as_logs(history.epochs[-1]))


def _batches(
    run: Run, examples: Examples, dataset: Dataset, chief: bool
) -> tuple[Batches, Examples]:
    """The source of the run's batches; and its examples, with any that are replayed."""
    model, config, synthetic = run.model, run.config, None
    if model.spec.captions_photos and config.text_share and not examples.has_photo.all():
        synthetic = SyntheticFeatures(dataset)
    if config.objective == "self_critical":
        return SelfCritical(model, dataset, synthetic, config), examples
    if not config.rehearsal:
        return TeacherForcing(examples, synthetic, config), examples
    if run.history.step:
        buffer = ReplayBuffer.read(run.folder)
    else:
        parent = storage.load(run.init_from)
        buffer = ReplayBuffer.of(parent, dataset)
        buffer = buffer.sparing_new_words(model, len(parent.spec.vocabulary))
        if chief:
            buffer.write(run.folder)
    both = buffer.examples_after(dataset, model)
    return Replay(both, len(examples), config), both
