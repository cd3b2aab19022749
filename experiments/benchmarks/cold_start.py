"""Times `tpgn caption` of one photo in a new process, beside importing TensorFlow.

tpgn benchmark cold_start [--model=M] PHOTO
"""

import functools
import subprocess
import sys

from tpgn_tf.errors import TpgnError
from tpgn_tf.experiments import command, flags
from tpgn_tf.experiments.benchmarks import timing

_MODEL = flags.model()
_REPEATS = flags.DEFINE_integer("repeats", 5, "Timed runs of each command.", 1, 100)


def main(photos: list[str]) -> None:
    if len(photos) != 1:
        raise flags.Error("Name one photo")
    programs = {
        "import tensorflow, keras": [sys.executable, "-c", "import tensorflow, keras"],
        "tpgn caption": [*command.TPGN, "caption", f"--model={_MODEL.value}", "--", *photos],
        "tpgn --help": [*command.TPGN, "--help"],
    }
    runs = {name: functools.partial(_seconds, program) for name, program in programs.items()}
    for name, spread in timing.alternate(runs, _REPEATS.value).items():
        print(f"{name:26}{spread} s")


def _seconds(program: list[str]) -> float:
    def run() -> None:
        result = subprocess.run(program, capture_output=True, text=True, check=False)
        if result.returncode:
            raise TpgnError(result.stderr.strip().rpartition("\n")[2])

    return timing.seconds(run)


if __name__ == "__main__":
    command.run(main, takes_arguments=True)
