"""`checkpoint.npz`: the whole state of a run, replaced in one atomic step."""

import dataclasses
from pathlib import Path

import numpy as np

from tpgn_tf.io.formats import Format
from tpgn_tf.models import storage, weights
from tpgn_tf.models.base import SentenceModel
from tpgn_tf.training.config import TrainConfig
from tpgn_tf.training.history import History

FORMAT = Format("tpgn-tf checkpoint", 2)
CHECKPOINT_FILE = "checkpoint.npz"


@dataclasses.dataclass
class Checkpoint:
    """A run between two steps.

    Attributes:
      digests: Identify what the run was given: see `run_inputs`.
      slots: The optimizer's state, once there has been a step.
    """

    model: SentenceModel
    config: TrainConfig
    history: History = dataclasses.field(default_factory=History)
    digests: dict[str, str] = dataclasses.field(default_factory=dict)
    slots: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    @classmethod
    def read(cls, run_dir: Path) -> "Checkpoint | None":
        """The folder's checkpoint, if it has one."""
        if not (path := run_dir / CHECKPOINT_FILE).exists():
            return None
        content, arrays = storage.read_archive(path, FORMAT)
        model, arrays = storage.restore(content, arrays, path)
        digests = content.get("digests") or {"captions": content["data_digest"]}
        slots = {name: arrays[name] for name in arrays.keys() - weights.named(model).keys()}
        config, history = TrainConfig(**content["training"]), History(**content["history"])
        return cls(model, config, history, digests, slots)

    def write(self, run_dir: Path) -> None:
        """Replaces the folder's checkpoint, unless a value is not finite."""
        content = {
            "model": self.model.spec.to_json(),
            "training": dataclasses.asdict(self.config),
            "history": dataclasses.asdict(self.history),
            "digests": self.digests,
        }
        arrays = weights.values(self.model) | self.slots
        if all(np.isfinite(array).all() for array in arrays.values()):
            storage.write_archive(run_dir / CHECKPOINT_FILE, FORMAT, content, arrays)
