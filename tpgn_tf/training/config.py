"""How to train. Imports no TensorFlow."""

import dataclasses

OBJECTIVES = ("likelihood", "self_critical")
IMAGE_STARTS = ("random", "regression")
CANDIDATES = ("samples", "beam")
BASELINES = ("samples", "greedy")
SCHEDULES = ("exponential", "halving")


@dataclasses.dataclass(frozen=True)
class TrainConfig:
    """A run's settings. `tpgn train --help` explains each."""

    objective: str = "likelihood"
    image_start: str = "random"
    epochs: int = 20
    batch_size: int = 128
    learning_rate: float = 2e-3
    fan_in_power: float = 1.0
    schedule: str = "exponential"
    decay: float = 0.9
    clip_norm: float = 5.0
    l2: float = 0.0
    average: float = 0.995
    select_by: str = "cider"
    patience: int = 4
    samples: int = 4
    candidates: str = "samples"
    baseline: str = "samples"
    seed: int = 0


# These only say when to stop, so a run may be resumed with other values.
EXTENDABLE = ("epochs", "patience")
