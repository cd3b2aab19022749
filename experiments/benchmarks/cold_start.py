"""Times `tpgn caption PHOTO` and `tpgn --help` from a cold start, beside importing TensorFlow.

python -m tpgn_tf.experiments.benchmarks.cold_start PHOTO
"""

import statistics
import subprocess
import sys
import time

TPGN = ["-m", "tpgn_tf.experiments.dispatcher"]
REPEATS = 5


def seconds(arguments: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    commands = {
        "import tensorflow, keras": ["-c", "import tensorflow, keras"],
        "tpgn caption": [*TPGN, "caption", *sys.argv[1:]],
        "tpgn --help": [*TPGN, "--help"],
    }
    seconds(commands["tpgn caption"])  # Fills the caches.
    rounds = [[seconds(arguments) for arguments in commands.values()] for _ in range(REPEATS)]
    for name, times in zip(commands, zip(*rounds, strict=True), strict=True):
        print(f"{name:26}{statistics.median(times):6.2f} s  ({min(times):.2f} to {max(times):.2f})")
