"""The training loop."""

import dataclasses
import functools
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tpgn_tf import runtime
from tpgn_tf.data import order
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.data.features.synthetic import TrainingFeatures
from tpgn_tf.decoding.options import FROM_MODEL
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress
from tpgn_tf.models import storage, weights
from tpgn_tf.models.base import SentenceModel
from tpgn_tf.models.examples import Batch, Examples
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.training import distribution
from tpgn_tf.training.checkpoint import Checkpoint
from tpgn_tf.training.rehearsal import Memories, Rehearsal
from tpgn_tf.training.self_critical import SelfCritical
from tpgn_tf.training.step import TrainStep
from tpgn_tf.training.summaries import Summaries
from tpgn_tf.training.teacher_forcing import TeacherForcing
from tpgn_tf.training.validation import Validation

EpochHook = Callable[[SentenceModel, int], None]

_STEPS_PER_SUMMARY = 20


class Trainer:
    """Continues a run from a checkpoint. A new run starts from one with no optimizer state.

    Every process of a job trains. Only the chief validates, prints and writes.

    Args:
      checkpoint_seconds: The time between checkpoints within an epoch.
      on_epoch: Called with the validated model and the epoch's number, from 1.
    """

    def __init__(
        self,
        start: Checkpoint,
        examples: Examples,
        dataset: Dataset,
        run_dir: Path,
        strategy: Any,
        checkpoint_seconds: float,
        on_epoch: EpochHook | None,
    ) -> None:
        self._state, self._config, self._history = start, start.config, start.history
        self._examples, self._run_dir, self._strategy = examples, run_dir, strategy
        self._checkpoint_seconds, self._on_epoch = checkpoint_seconds, on_epoch
        self._chief, self._dataset = distribution.is_chief(strategy), dataset
        self._model, config = start.model, start.config
        lengths = examples.words.lengths
        self._words_per_batch = float(lengths.mean()) * min(config.batch_size, len(examples))
        self._step = TrainStep(self._model, config, strategy, self._words_per_batch)
        if start.history.step:
            self._step.optimizer.restore(start.slots)
        draw = self._model.spec.captions_photos and config.text_share and examples.rows.min() < 0
        features = TrainingFeatures(dataset, bool(draw))
        memories = self._memories() if config.rehearsal else None
        self._objective: TeacherForcing | SelfCritical | Rehearsal
        if config.objective == "self_critical":
            self._objective = SelfCritical(self._model, features, dataset.training_photos(), config)
        elif memories and memories.tokens:
            ratio, size = config.rehearsal, config.batch_size
            self._objective = Rehearsal(self._model, dataset, memories, ratio, size)
        else:
            self._objective = TeacherForcing(examples, features, config.batch_size)
        self._remembered = [memories.features] if memories else []
        if self._chief:
            self._validation = self._validation_of(self._model.spec)
            self._summaries = Summaries(run_dir)

    def run(self) -> None:
        """Trains until a rule says to stop."""
        history, lowered = self._history, runtime.grants_bfloat16(self._config.bfloat16)
        if self._config.validate_start and not history.start:
            self._validate_start()
        while not history.reason_to_stop(self._config):
            with runtime.bfloat16(lowered):
                train_loss = self._train_epoch()
            scores = self._validate()
            history.epochs.append({**scores, "train_loss": train_loss})
            history.batch, history.loss = 0, 0.0
            if self._chief:
                self._record_epoch()

    def _parent(self) -> SentenceModel:
        return storage.load(self._state.digests["init_from"])

    def _memories(self) -> Memories:
        if self._history.step:
            return Memories.read(self._run_dir)
        memories = Memories.of(self._parent(), self._dataset)
        if self._chief:
            memories.write(self._run_dir)
        return memories

    def _validate_start(self) -> None:
        """Scores the parent as epoch 0. It is kept with its new words, unless they do harm."""
        scores, placed = {}, None
        if self._chief:
            parent, spec = self._parent(), self._model.spec
            scores = Validation(parent, self._dataset)()
            decoding = {name: getattr(parent.spec.config, name) for name in FROM_MODEL}
            spec = dataclasses.replace(spec, config=dataclasses.replace(spec.config, **decoding))
            placed = self._validation_of(spec)
        self._history.start = self._shared(scores)
        if placed:
            weights.assign(placed.model, weights.values(self._model))
            harmless = placed().get("cider", 0) >= scores["cider"]
            storage.save(placed.model if harmless else self._parent(), self._run_dir)
            self._summaries.epoch(self._history, self._config, placed)
            self._save_checkpoint()
            self._report(0, is_best=True)

    def _validation_of(self, spec: ModelSpec) -> Validation:
        return Validation(type(self._model)(spec).completed(), self._dataset, *self._remembered)

    def _collate(self, indices: np.ndarray) -> Batch:
        return self._objective.batch(indices, [self._config.seed, self._history.step])

    def _train_epoch(self) -> float:
        config, history, epoch = self._config, self._history, len(self._history.epochs)
        lengths, size = self._objective.lengths, self._objective.batch_size
        items = order.epoch_items(self._objective.rows, config.text_share, config.seed, epoch)
        batches = [items[b] for b in order.epoch_batches(lengths[items], size, config.seed, epoch)]
        rate, saved_at = history.learning_rate(config), time.monotonic()
        bar = functools.partial(progress.bar, total=len(batches), unit="batch", leave=False)
        for indices in bar(
            batches[history.batch :],
            initial=history.batch,
            desc=f"epoch {epoch + 1}",
            disable=not self._chief,
        ):
            loss, norm = self._step(self._collate, indices, rate, history.step)
            self._require_finite(loss + norm)
            history.step, history.batch = history.step + 1, history.batch + 1
            history.loss += loss
            if not self._chief:
                continue
            if history.step % _STEPS_PER_SUMMARY == 1:
                words = lengths[indices].sum() or self._words_per_batch
                values = {"loss": loss / words, "gradient_norm": norm, "learning_rate": rate}
                self._summaries.scalars("train", values, history.step)
            if time.monotonic() - saved_at >= self._checkpoint_seconds:
                self._save_checkpoint()
                saved_at = time.monotonic()
        words = int(lengths[items].sum() or len(self._examples.words.values))
        rehearsed = self._objective.ratio if isinstance(self._objective, Rehearsal) else 0
        return history.loss / words / (1 + rehearsed)

    def _validate(self) -> dict[str, float]:
        scores = {}
        if self._chief:
            averaged = weights.values(self._model) | self._step.optimizer.averages()
            weights.assign(self._validation.model, averaged)
            scores = self._validation()
        return self._shared(scores)

    def _shared(self, scores: dict[str, float]) -> dict[str, float]:
        """Gives the other processes those of the chief's scores that decide when to stop."""
        deciding = [scores.get("loss", 0.0), scores.get("cider", 0.0)]
        loss, cider = distribution.from_chief(self._strategy, deciding)
        self._require_finite(loss)
        return scores or {"loss": loss, "cider": cider}

    def _record_epoch(self) -> None:
        """The checkpoint comes last, so whatever a kill interrupts here is done again."""
        history, epoch = self._history, len(self._history.epochs)
        is_best = history.best_epoch(self._config) == epoch
        if is_best:
            storage.save(self._validation.model, self._run_dir)
        self._summaries.epoch(history, self._config, self._validation)
        if self._on_epoch:
            self._on_epoch(self._validation.model, epoch)
        self._save_checkpoint()
        self._report(epoch, is_best)

    def _report(self, epoch: int, is_best: bool) -> None:
        figures = "  ".join(f"{k} {value:.3f}" for k, value in self._history.scores(epoch).items())
        progress.say(f"epoch {epoch}  {figures}{'  (best)' if is_best else ''}")

    def _save_checkpoint(self) -> None:
        self._state.slots = self._step.optimizer.state()
        self._state.write(self._run_dir)

    def _require_finite(self, value: float) -> None:
        if not math.isfinite(value):
            raise TpgnError(
                f"{self._run_dir}: the loss is not finite at step {self._history.step + 1}. The "
                "last good checkpoint and the best model are kept. Try a lower `learning_rate` "
                "in a new `run_dir`."
            )
