"""The flags of `pretrain` and `train`, their presets, and the run that both start."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from tpgn_tf.api.training import train
from tpgn_tf.experiments import command, flags, plugins
from tpgn_tf.models import registry
from tpgn_tf.training.config import TrainConfig

PRESETS = Path(__file__).with_name("presets")

_DATA_DIR = flags.data_dir()
_RUN_DIR = flags.DEFINE_string("run_dir", "", "Where to write. A run that is there is resumed.")
flags.DEFINE_string(
    "preset",
    None,
    "A .flags file, or one of these; other flags override it: "
    + ", ".join(sorted(path.stem for path in PRESETS.glob("*.flags"))),
)
_GLOVE = flags.glove()
_INIT_FROM = flags.DEFINE_string("init_from", None, "A run or bundled model to start from.")
_CHECKPOINT_SECONDS = flags.DEFINE_float(
    "checkpoint_seconds", 60, "Time between checkpoints within an epoch."
)
plugins.define_flag()


def set_up(argv: list[str], without: Collection[str] = ()) -> list[str]:
    """Puts the preset's flags before the others, and defines every architecture's settings."""
    for name in plugins.peek(argv, "preset")[-1:]:
        path = PRESETS / f"{name}.flags"
        path = path if path.is_file() else Path(name)
        if not path.is_file():
            raise flags.Error(f"There is no preset {name!r}")
        argv = [argv[0], *flags.FLAGS.read_flags_from_files([f"--flagfile={path}"]), *argv[1:]]
    plugins.load(argv, long_job=True)
    for name, field in (registry.fields() | TrainConfig.fields()).items():
        if name not in without:
            flags.define(field, ", ".join(registry.names()) * (name == "architecture"))
    return argv


def run(**fixed: Any) -> None:
    """Trains with the flags that were given, and prints the best epoch's validation scores."""
    command.need(_DATA_DIR, _RUN_DIR)
    scores = train(
        _DATA_DIR.value,
        _RUN_DIR.value,
        init_from=_INIT_FROM.value,
        glove=_GLOVE.value,
        checkpoint_seconds=_CHECKPOINT_SECONDS.value,
        **flags.given(registry.fields() | TrainConfig.fields()) | fixed,
    )
    from tpgn_tf.training import distribution

    if distribution.is_chief(distribution.choose_strategy()):
        print(json.dumps(scores))
