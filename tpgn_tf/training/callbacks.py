"""What a run does around its steps, as Keras callbacks. They run in the order of this file.

A user's callbacks come just after `Validation`, so their logs hold its scores.
"""

import dataclasses
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras

from tpgn_tf.decoding.options import FROM_MODEL
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress
from tpgn_tf.models import storage, weights
from tpgn_tf.models.base import SentenceModel
from tpgn_tf.training import distribution
from tpgn_tf.training.history import TRAIN
from tpgn_tf.training.run import Run
from tpgn_tf.training.validation import Validator

# Called with the validated model and the epoch's number, from 1.
OnValidated = Callable[[SentenceModel, int], None]


def as_logs(scores: Mapping[str, float]) -> dict[str, float]:
    """An epoch's scores under Keras's names: "loss", "val_loss", "val_cider" and so on."""
    return {
        name.removeprefix(TRAIN) if name.startswith(TRAIN) else f"val_{name}": value
        for name, value in scores.items()
    }


def diverged(run: Run) -> TpgnError:
    return TpgnError(
        f"{run.folder}: the loss is not finite at step {run.history.step + 1}. The last good "
        "checkpoint and the best model are kept. Try a lower `learning_rate` in a new `run_dir`."
    )


class Validation(keras.callbacks.Callback):
    """Scores the averaged weights after each epoch, and ends that epoch in the run's history.

    Args:
      validator: The chief's. The other processes are sent its scores.
      observers: Callbacks to tell when validation begins and ends.
    """

    def __init__(
        self, run: Run, validator: Validator | None, strategy: Any, observers: Sequence[Any]
    ) -> None:
        super().__init__()
        self._run, self._validator = run, validator
        self._strategy, self._observers = strategy, observers

    def on_train_begin(self, logs: Any = None) -> None:
        if self._run.config.validate_start and not self._run.history.start:
            scores = self._validator and self._validate_parent(self._validator)
            self._run.history.start = distribution.from_chief(self._strategy, scores)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        for observer in self._observers:
            observer.on_test_begin({})
        scores = self._validator and self._validate(self._validator)
        scores = distribution.from_chief(self._strategy, scores)
        if not math.isfinite(scores["loss"]):
            raise diverged(self._run)
        self._run.history.end_epoch(scores, logs)
        logs.update(as_logs(scores))
        for observer in self._observers:
            observer.on_test_end(dict(scores))

    def _validate(self, validator: Validator) -> dict[str, float]:
        averages = self.model.optimizer.averages()
        weights.assign(validator.model, weights.values(self.model) | averages)
        return validator.evaluate()

    def _validate_parent(self, validator: Validator) -> dict[str, float]:
        """Scores it as epoch 0, and saves it: with its new words, unless they do harm."""
        parent, spec = storage.load(self._run.init_from), self.model.spec
        scores = validator.of(parent).evaluate()
        decoding = {name: getattr(parent.spec.config, name) for name in FROM_MODEL}
        spec = dataclasses.replace(spec, config=dataclasses.replace(spec.config, **decoding))
        grown = validator.of(self.model.create(spec))
        weights.assign(grown.model, weights.values(self.model))
        harmless = grown.evaluate().get("cider", 0) >= scores["cider"]
        kept = grown.fitted_model() if harmless else parent
        if parent.roles is None:  # No step has trained any yet.
            kept.roles = None
        storage.save(kept, self._run.folder)
        return scores


class Schedule(keras.callbacks.Callback):
    """Lowers the learning rate after each epoch, from whatever it is then, and stops the run."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        history, config, optimizer = self._run.history, self._run.config, self.model.optimizer
        optimizer.learning_rate = optimizer.learning_rate * history.rate_factor(config)
        if history.reason_to_stop(config):
            self.model.stop_training = True


class Progress(keras.callbacks.Callback):
    """Shows a bar for the epoch under way, and a line for each finished one."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run

    def on_train_begin(self, logs: Any = None) -> None:
        if self._run.history.start and not self._run.history.step:
            self._report(0)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        steps, done = self.params["steps"], self._run.history.batch
        self._bar = progress.bar(
            total=steps, initial=done, desc=f"epoch {epoch + 1}", unit="batch", leave=False
        )

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._bar.update()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._bar.close()
        self._report(epoch + 1)

    def _report(self, epoch: int) -> None:
        history = self._run.history
        figures = [f"{name} {value:.3f}" for name, value in history.scores(epoch).items()]
        if history.best_epoch(self._run.config) == epoch:
            figures.append("(best)")
        progress.say("  ".join([f"epoch {epoch}", *figures]))


class Checkpoints(keras.callbacks.Callback):
    """Saves the best model, and the checkpoint. That comes last, so a kill loses nothing else."""

    def __init__(
        self, run: Run, validator: Validator, seconds: float, on_validated: OnValidated | None
    ) -> None:
        super().__init__()
        self._run, self._validator = run, validator
        self._seconds, self._on_validated = seconds, on_validated
        self._saved_at = time.monotonic()

    def on_train_begin(self, logs: Any = None) -> None:
        if not self._run.history.step:
            self._run.write()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if time.monotonic() - self._saved_at >= self._seconds:
            self._save()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self._run.history.best_epoch(self._run.config) == epoch + 1:
            storage.save(self._validator.fitted_model(), self._run.folder)
        if self._on_validated:
            self._on_validated(self._validator.model, epoch + 1)
        self._save()

    def _save(self) -> None:
        self._run.slots = self.model.optimizer.state()
        self._run.history.learning_rate = float(self.model.optimizer.learning_rate.numpy())
        self._run.write()
        self._saved_at = time.monotonic()
