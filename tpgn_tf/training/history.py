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
    """

    epochs: list[dict[str, float]] = dataclasses.field(default_factory=list)
    step: int = 0
    batch: int = 0
    loss: float = 0.0

    def best_epoch(self, config: TrainConfig) -> int:
        """The index of the best finished epoch. Equal CIDEr goes to the lower loss."""

        def merit(index: int) -> tuple[float, float]:
            scores = self.epochs[index]
            return scores.get("cider", 0) if config.select_by == "cider" else 0, -scores["loss"]

        return max(range(len(self.epochs)), key=merit)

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
        if done and config.patience and done - 1 - self.best_epoch(config) >= config.patience:
            return f"{config.patience} epochs brought no improvement (`patience`)"
        return None

    def _halvings(self) -> int:
        losses = [scores["loss"] for scores in self.epochs]
        return sum(now > _SIGNIFICANT * before for before, now in itertools.pairwise(losses))
