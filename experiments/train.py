"""Trains a captioner, and keeps its best epoch as RUN/model.npz.

    tpgn train --data_dir=DIR --run_dir=RUN [--preset=NAME] [--init_from=RUN]

Running it again on the same folder resumes. `tensorboard --logdir=RUN` shows its progress.
"""

import json
from collections.abc import Collection
from typing import Any

from tpgn_tf.api.training import train
from tpgn_tf.experiments import command, flags, plugins
from tpgn_tf.models import registry
from tpgn_tf.settings import define_flag
from tpgn_tf.training import presets
from tpgn_tf.training.config import every_field

_DATA_DIR = flags.data_dir()
_RUN_DIR = flags.DEFINE_string("run_dir", "", "Where to write. A run that is there is resumed.")
_PRESET = flags.DEFINE_string(
    "preset",
    None,
    f"A .flags file, or one of these; other flags override it: {', '.join(presets.names())}",
)
_GLOVE = flags.glove()
_INIT_FROM = flags.DEFINE_string("init_from", None, "A run or bundled model to start from.")
_CHECKPOINT_SECONDS = flags.DEFINE_float(
    "checkpoint_seconds", 60, "Time between checkpoints within an epoch."
)
plugins.define_flag()


def set_up(argv: list[str], without: Collection[str] = ()) -> list[str]:
    """Defines every architecture's settings, once any modules have registered theirs."""
    for preset in plugins.peek(argv, "preset")[-1:]:
        lines = flags.FLAGS.read_flags_from_files([f"--flagfile={presets.locate(preset)}"])
        own = [line for line in lines if line.lstrip("-").partition("=")[0] in presets.NO_SETTINGS]
        argv = [argv[0], *own, *argv[1:]]
    plugins.load(argv, long_job=True)
    for name, field in every_field().items():
        if name not in without:
            define_flag(field, ", ".join(registry.names()) if name == "architecture" else "")
    return argv


def main(_: list[str], **fixed: Any) -> None:
    """Prints the best epoch's validation scores."""
    command.need(_DATA_DIR, _RUN_DIR)
    scores = train(
        _DATA_DIR.value,
        _RUN_DIR.value,
        init_from=_INIT_FROM.value,
        glove=_GLOVE.value,
        checkpoint_seconds=_CHECKPOINT_SECONDS.value,
        preset=_PRESET.value,
        **flags.given(every_field()) | fixed,
    )
    from tpgn_tf.training import distribution

    if distribution.is_chief(distribution.choose_strategy()):
        print(json.dumps(scores))


if __name__ == "__main__":
    command.run(main, set_up=set_up)
