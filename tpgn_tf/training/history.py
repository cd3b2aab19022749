"""How far a run has come, and the rules that pick its best epoch, set its rate and stop it."""

import dataclasses
import itertools
import secrets
from collections.abc import Mapping
from typing import Any

from tpgn_tf.training.config import TrainConfig

TRAIN = "train_"  # Marks those of an epoch's scores that are of the training data.

# R-RNN's paper, section 5.2: an epoch that leaves more than this share of the validation loss
# halves the learning rate, and the fourth halving ends the run.
_SIGNIFICANT = 0.997
_HALVINGS = 4


@dataclasses.dataclass
class History:
    """The position in the data, and the scores of each finished epoch.

    Attributes:
      step: Updates since the start.
      batch: Updates since the start of this epoch.
      totals: Their losses summed over the words, by name.
      start: The scores of the model that the run began from, if that competes as epoch 0.
      learning_rate: As of the last checkpoint. A callback may have changed it.
      run_id: Tells this run from an earlier one in a folder of the same name.
    """

    epochs: list[dict[str, float]] = dataclasses.field(default_factory=list)
    step: int = 0
    batch: int = 0
    totals: dict[str, float] = dataclasses.field(default_factory=dict)
    start: dict[str, float] | None = None
    learning_rate: float = 0.0
    run_id: str = dataclasses.field(default_factory=lambda: secrets.token_hex(3))

    @classmethod
    def from_version_2(cls, stored: Mapping[str, Any], config: TrainConfig) -> "History":
        """It has no rate, and its one loss counts the replayed words too."""
        history = cls(stored["epochs"], stored["step"], stored["batch"], start=stored.get("start"))
        history.totals = {"loss": stored["loss"] / (1 + config.rehearsal)}
        halving = config.schedule == "halving"
        factor = 0.5 ** history._halvings() if halving else config.decay ** len(history.epochs)
        history.learning_rate = config.learning_rate * factor
        return history

    def add_step(self, logs: Mapping[str, float], words: int) -> None:
        self.step, self.batch = self.step + 1, self.batch + 1
        for name in sorted(logs.keys() - {"gradient_norm"}):
            self.totals[name] = self.totals.get(name, 0) + logs[name] * words

    def end_epoch(self, scores: Mapping[str, float], losses: Mapping[str, float]) -> None:
        """Records the validation scores and the training losses."""
        self.epochs.append({**scores, **{TRAIN + name: value for name, value in losses.items()}})
        self.batch, self.totals = 0, {}

    def rate_factor(self, config: TrainConfig) -> float:
        """What the epoch that has just ended does to the learning rate."""
        if config.schedule == "halving":
            return 0.5 ** self._halvings(last=2)
        return config.decay

    def scores(self, epoch: int) -> dict[str, float]:
        """Those of the epoch with this number."""
        return self.epochs[epoch - 1] if epoch else self.start or {}

    def best_epoch(self, config: TrainConfig) -> int:
        """The number of the best finished epoch. Equal CIDEr goes to the lower loss."""

        def merit(epoch: int) -> tuple[float, float]:
            scores = self.scores(epoch)
            return scores.get("cider", 0) if config.select_by == "cider" else 0, -scores["loss"]

        return max(range(0 if self.start else 1, len(self.epochs) + 1), key=merit)

    def reason_to_stop(self, config: TrainConfig) -> str | None:
        """Why the run is over, if it is."""
        done = len(self.epochs)
        if done >= config.epochs:
            return f"it has run {done} epochs (`epochs`)"
        if config.schedule == "halving" and self._halvings() >= _HALVINGS:
            return f"the learning rate has been halved {_HALVINGS} times"
        if done and config.patience and done - self.best_epoch(config) >= config.patience:
            return f"{config.patience} epochs brought no improvement (`patience`)"
        return None

    def _halvings(self, last: int = 0) -> int:
        """Among the last so many epochs, or all."""
        losses = [scores["loss"] for scores in self.epochs[-last:]]
        return sum(now > _SIGNIFICANT * before for before, now in itertools.pairwise(losses))
