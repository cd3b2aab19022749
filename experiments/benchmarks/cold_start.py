"""Times `tpgn caption` of one photo in a new process, beside importing TensorFlow.

tpgn benchmark cold_start [--model=M] PHOTO
"""

import functools
import sys

from tpgn_tf.experiments import command, flags
from tpgn_tf.experiments.benchmarks import timing
from tpgn_tf.saved_models import DEFAULT_MODEL

_MODEL = flags.DEFINE_string("model", DEFAULT_MODEL, "A run folder, a bundled model or an export.")
_REPEATS = flags.DEFINE_integer("repeats", 5, "Timed runs of each command.", 1, 100)


def main(photos: list[str]) -> None:
    if len(photos) != 1:
        raise flags.Error("Name one photo")
    programs = {
        "import tensorflow, keras": [sys.executable, "-c", "import tensorflow, keras"],
        "tpgn caption": [*command.TPGN, "caption", f"--model={_MODEL.value}", "--", *photos],
        "tpgn --help": [*command.TPGN, "--help"],
    }
    runs = {name: functools.partial(timing.run_seconds, each) for name, each in programs.items()}
    for name, spread in timing.alternate(runs, _REPEATS.value).items():
        print(f"{name:26}{spread} s")


if __name__ == "__main__":
    command.run(main, takes_arguments=True)
