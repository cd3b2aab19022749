"""`checkpoint.npz`: the whole state of a run, replaced in one atomic step."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from tpgn_tf.errors import TpgnError
from tpgn_tf.formats import Format
from tpgn_tf.models import storage
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.training.config import EXTENDABLE, TrainConfig
from tpgn_tf.training.history import History

FORMAT = Format("tpgn-tf checkpoint", 1)
CHECKPOINT_FILE = "checkpoint.npz"


@dataclasses.dataclass
class Checkpoint:
    """A run between two steps.

    Attributes:
      data_digest: Identifies the training examples, on which the order of the data depends.
      arrays: The model's weights and the optimizer's state.
    """

    spec: ModelSpec
    config: TrainConfig
    history: History
    data_digest: str
    arrays: dict[str, np.ndarray]

    @classmethod
    def read(cls, run_dir: Path) -> "Checkpoint | None":
        """The folder's checkpoint, if it has one."""
        if not (run_dir / CHECKPOINT_FILE).exists():
            return None
        content, arrays = storage.read_archive(run_dir / CHECKPOINT_FILE, FORMAT)
        spec, config = ModelSpec.from_json(content["model"]), TrainConfig(**content["training"])
        return cls(spec, config, History(**content["history"]), content["data_digest"], arrays)

    def write(self, run_dir: Path) -> None:
        content = {
            "model": self.spec.to_json(),
            "training": dataclasses.asdict(self.config),
            "history": dataclasses.asdict(self.history),
            "data_digest": self.data_digest,
        }
        storage.write_archive(run_dir / CHECKPOINT_FILE, FORMAT, content, self.arrays)

    def resumed_config(self, settings: dict[str, Any], run_dir: Path) -> TrainConfig:
        """The run's own settings, with a new limit if one is given. Other changes are refused."""
        stored = dataclasses.asdict(self.spec.config) | dataclasses.asdict(self.config)
        for name, value in settings.items():
            if name not in EXTENDABLE and value != stored[name]:
                raise TpgnError(
                    f"{run_dir}: this run began with --{name}={stored[name]}, not {value}. Use "
                    "the same value to resume it, or choose another --run_dir."
                )
        limits = {name: settings[name] for name in EXTENDABLE if name in settings}
        return dataclasses.replace(self.config, **limits)
