"""How far a run has come, and the rules that pick its best epoch, set its rate and stop it."""

import dataclasses
import itertools

from tpgn_tf.training.config import TrainConfig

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
      loss: Their summed loss.
      start: The scores of the model that the run began from, if that competes as epoch 0.
    """

    epochs: list[dict[str, float]] = dataclasses.field(default_factory=list)
    step: int = 0
    batch: int = 0
    loss: float = 0.0
    start: dict[str, float] | None = None

    def scores(self, epoch: int) -> dict[str, float]:
        """Those of the epoch with this number."""
        return self.epochs[epoch - 1] if epoch else self.start or {}

    def best_epoch(self, config: TrainConfig) -> int:
        """The number of the best finished epoch. Equal CIDEr goes to the lower loss."""

        def merit(epoch: int) -> tuple[float, float]:
            scores = self.scores(epoch)
            return scores.get("cider", 0) if config.select_by == "cider" else 0, -scores["loss"]

        return max(range(0 if self.start else 1, len(self.epochs) + 1), key=merit)

    def learning_rate(self, config: TrainConfig) -> float:
        """The rate for the epoch under way."""
        if config.schedule == "halving":
            return config.learning_rate / 2 ** self._halvings()
        return config.learning_rate * config.decay ** len(self.epochs)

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

    def _halvings(self) -> int:
        losses = [scores["loss"] for scores in self.epochs]
        return sum(now > _SIGNIFICANT * before for before, now in itertools.pairwise(losses))
