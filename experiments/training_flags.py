"""The flags of `pretrain` and `train`, their presets, and the run that both start."""

import dataclasses
import functools
import json
import math
import sys
from pathlib import Path
from typing import Any

from absl import flags

from tpgn_tf import runtime
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.experiments import command, shared_flags
from tpgn_tf.models.spec import ModelConfig
from tpgn_tf.training.config import SCHEDULES, TrainConfig

FLAGS = flags.FLAGS
PRESETS = Path(__file__).with_name("presets")
_DEFAULTS = dataclasses.asdict(ModelConfig()) | dataclasses.asdict(TrainConfig())


def setting(name: str, description: str, low: float = 0, high: float = math.inf) -> None:
    """Defines the flag of a numeric setting, with its default from the library."""
    default = _DEFAULTS[name]
    define: Any = flags.DEFINE_integer if isinstance(default, int) else flags.DEFINE_float
    define(name, default, description)
    flags.register_validator(
        name,
        lambda value: low <= value <= high and math.isfinite(value),
        f"must be {low} or more" if high == math.inf else f"must be from {low} to {high}",
    )


def choice(name: str, values: tuple[str, ...], description: str) -> None:
    """Defines the flag of a setting that is one of a few words."""
    flags.DEFINE_enum(name, _DEFAULTS[name], values, description)


_DATA_DIR = shared_flags.data_dir()
_RUN_DIR = flags.DEFINE_string("run_dir", "", "Where to write. A run that is there is resumed.")
_PRESET = flags.DEFINE_string(
    "preset",
    None,
    "A .flags file, or one of these; other flags override it: "
    + ", ".join(sorted(path.stem for path in PRESETS.glob("*.flags"))),
)
_GLOVE = shared_flags.glove()
_INIT_FROM = flags.DEFINE_string("init_from", None, "A run or bundled model to start from.")
_CHECKPOINT_SECONDS = flags.DEFINE_float(
    "checkpoint_seconds", 60, "Time between checkpoints within an epoch.", lower_bound=0
)
shared_flags.seed()
setting("epochs", "The most passes over the training data.", 1)
setting("patience", "Stop after this many epochs without a new best; 0 never does.")
setting("batch_size", "Captions in one update, over all devices together.", 1, 65536)
setting("learning_rate", "Adam's rate in the first epoch.", 0, 1e30)
setting("fan_in_power", "A kernel's rate is multiplied by (512 / its inputs) ** this.", 0, 2)
choice("schedule", SCHEDULES, "Multiply the rate by --decay each epoch, or use R-RNN's rule.")
setting("decay", "The factor of the exponential schedule.", 0, 1)
setting("clip_norm", "The largest global norm of the gradient; 0 does not clip.")
setting("l2", "The weight β of the penalty β/2 ‖θ‖², added to the loss of an average word.")
setting(
    "average", "Validate and keep a running average of the weights, with this decay.", 0, 0.9999
)
setting("dropout", "Dropout before the output layer.", 0, 0.99)
setting("d", "TPGN: the side of Ŝ. Fillers and unbinding vectors have d² values.", 2, 64)
choice("deembedding", ("glove_code", "tied", "learned"), "TPGN: the reading of Eq. 20.")
setting("context_width", "TPGN: how many values from a word's neighbours join its GloVe vector.")
setting("gain", "TPGN: the de-embedding's gain at the start.", 0.001)
setting("spread", "TPGN: the standard deviation of Wu at the start.")
setting("bias_spread", "TPGN: the same for the bias of Eq. 18.")


def apply_preset(name: str) -> None:
    """Sets the preset's flags, and then those of the command line again."""
    path = PRESETS / f"{name}.flags"
    path = path if path.is_file() else Path(name)
    if not path.is_file():
        raise flags.Error(f"There is no preset {name!r}")
    lines = FLAGS.read_flags_from_files([f"--flagfile={path}"])
    FLAGS([sys.argv[0], *lines, *sys.argv[1:]])


def run(**fixed: Any) -> None:
    """Trains with the flags that were given, and prints the best epoch's validation scores."""
    if _PRESET.value:
        apply_preset(_PRESET.value)
    command.need(_DATA_DIR, _RUN_DIR)
    given = {name: FLAGS[name].value for name in _DEFAULTS if name in FLAGS and FLAGS[name].present}
    dataset, run_dir = Dataset.open(Path(_DATA_DIR.value)), Path(_RUN_DIR.value)

    runtime.start_tensorflow(long_job=True)
    from tpgn_tf.inspection.training_log import log_roles
    from tpgn_tf.training import distribution
    from tpgn_tf.training.run import train

    strategy = distribution.choose_strategy()
    scores = train(
        dataset,
        run_dir,
        given | fixed,
        shared_flags.optional_path(_GLOVE),
        _INIT_FROM.value,
        strategy,
        _CHECKPOINT_SECONDS.value,
        functools.partial(log_roles, dataset, run_dir),
    )
    if distribution.is_chief(strategy):
        print(json.dumps(scores))
