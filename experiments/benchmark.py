"""Measures training, beam search and the backbones on this machine, in a few minutes.

    tpgn benchmark --data_dir=DIR [--json]

TPGN is timed beside its literal d²×d² form and a CNN-LSTM on the stock Keras LSTM, and beside
PyTorch if that is installed. Each figure is a median, with its range. Run nothing else meanwhile.
"""

import json
from pathlib import Path

from tpgn_tf.data.dataset import Dataset
from tpgn_tf.experiments import command, flags
from tpgn_tf.experiments.benchmarks import suite
from tpgn_tf.vision import catalogue

_DATA_DIR = flags.data_dir()
_JSON = flags.json_output("one object")
_REPEATS = flags.DEFINE_integer("repeats", 3, "Timed runs of each measurement.", 1, 100)
_D = flags.DEFINE_integer("d", 25, "The side of TPGN's Ŝ.", 2, 64)
_BACKBONES = flags.DEFINE_list(
    "backbones", list(catalogue.BUILT_IN), "Which to time. One that cannot be had is skipped."
)


def main(_: list[str]) -> None:
    command.need(_DATA_DIR)
    Dataset.open(Path(_DATA_DIR.value))
    report = suite.run(Path(_DATA_DIR.value), _BACKBONES.value, _REPEATS.value, _D.value)
    if _JSON.value:
        print(json.dumps(report))
        return
    for figure, ranges in report["spread"].items():
        for index, (name, (low, high)) in enumerate(ranges.items()):
            title = "" if index else figure
            print(f"{title:36}{name:25}{report[figure][name]:9.1f}  ({low:.1f} to {high:.1f})")
    print(f"{'share_of_matmul':61}{report['share_of_matmul']:9.0%}")
    for index, (name, megabytes) in enumerate(report["peak_memory_mb"].items()):
        print(f"{'' if index else 'peak_memory_mb':36}{name:25}{megabytes:9.0f}")
    for name, reason in report["skipped"].items():
        print(f"Skipped {name}: {reason}")


if __name__ == "__main__":
    command.run(main)
