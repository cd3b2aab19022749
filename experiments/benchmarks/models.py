"""Measures training, beam search and the backbones on this machine, in a few minutes.

    tpgn benchmark --data_dir=DIR [--json]

TPGN is timed beside its literal d²×d² form and a CNN-LSTM on the stock Keras LSTM, and beside
PyTorch if that is installed. Each figure is a median, with its range.
"""

import importlib.util
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tpgn_tf import runtime
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.errors import TpgnError
from tpgn_tf.experiments import command, flags
from tpgn_tf.experiments.benchmarks.timing import Spread, isolated, isolated_rates, pytorch_job
from tpgn_tf.io import progress
from tpgn_tf.vision import catalogue

_DATA_DIR = flags.data_dir()
_JSON = flags.json_output("one object")
_REPEATS = flags.DEFINE_integer("repeats", 3, "Timed runs of each measurement.", 1, 100)
_D = flags.DEFINE_integer("d", 25, "The side of TPGN's Ŝ.", 2, 64)
_BACKBONES = flags.DEFINE_list(
    "backbones", list(catalogue.BUILT_IN), "Which to time. One that cannot be had is skipped."
)

_CAPTIONERS = ("tpgn", "tpgn_literal", "cnn_lstm")
_TURNS_A_REPEAT = 3


def main(_: list[str]) -> None:
    command.need(_DATA_DIR)
    Dataset.open(Path(_DATA_DIR.value))
    rates, peaks, skipped = _measure(
        Path(_DATA_DIR.value), _BACKBONES.value, _REPEATS.value, _D.value
    )
    share = rates["gflops"]["tpgn_useful"].median / rates["gflops"]["matmul"].median
    if _JSON.value:
        medians = {figure: {k: r.median for k, r in row.items()} for figure, row in rates.items()}
        spread = {f: {k: [r.low, r.high] for k, r in row.items()} for f, row in rates.items()}
        about = {"spread": spread, "repeats": _REPEATS.value, "skipped": skipped}
        print(json.dumps(medians | {"share_of_matmul": share, "peak_memory_mb": peaks} | about))
        return
    table: dict[str, dict[str, Any]] = {
        **rates,
        "share_of_matmul": {"": f"{share:9.0%}"},
        "peak_memory_mb": {name: f"{peak:9.0f}" for name, peak in peaks.items()},
    }
    for figure, row in table.items():
        for index, (name, value) in enumerate(row.items()):
            print(f"{'' if index else figure:36}{name:25}{value}")
    for name, reason in skipped.items():
        print(f"Skipped {name}: {reason}")


def _measure(
    data_dir: Path, backbones: Sequence[str], repeats: int, d: int
) -> tuple[dict[str, dict[str, Spread]], dict[str, float], dict[str, str]]:
    """The rates by figure and model, each model's peak memory, and why any was skipped."""
    rates: dict[str, dict[str, Spread]] = {}
    peaks, skipped = {}, {}
    for name in _CAPTIONERS:
        found, peaks[name] = isolated(name, _tensorflow, "captioner", name, data_dir, repeats, d)
        for figure, row in found.items():
            rates.setdefault(figure, {}).update(row)
    rates["beam_one_at_a_time_captions_per_s"], _ = isolated(
        "one photo at a time", _tensorflow, "one_photo", _CAPTIONERS, data_dir, repeats, d
    )
    rates["rrnn_train_trees_per_s"], peak = isolated(
        "rrnn", _tensorflow, "trees", data_dir, repeats
    )
    if rates["rrnn_train_trees_per_s"]:
        peaks["rrnn"] = peak
    else:
        skipped["rrnn"] = f"{data_dir} was prepared without --trees."
    rates["photos_per_s"] = {}
    for name in backbones:
        try:
            found, peaks[name] = isolated(name, _tensorflow, "backbone", name, repeats)
            rates["photos_per_s"] |= found
        except TpgnError as error:
            skipped[name] = progress.reword(str(error))
    if importlib.util.find_spec("torch"):
        _beside_pytorch(rates, data_dir, _TURNS_A_REPEAT * repeats, d)
    else:
        skipped["pytorch"] = "it is not installed."
    return rates, peaks, skipped


def _beside_pytorch(
    rates: dict[str, dict[str, Spread]], data_dir: Path, turns: int, d: int
) -> None:
    """Ours are timed again, in turn with their peers."""
    jobs: dict[str, tuple[Any, ...]] = {
        "tpgn": (_tensorflow, "training", "tpgn", data_dir, d),
        "pytorch_lstm": (pytorch_job, "lstm", data_dir),
    }
    rates["train_captions_per_s"] |= isolated_rates("training beside PyTorch", jobs, turns)[0]
    if "siglip" in rates["photos_per_s"]:
        precisions, _ = isolated("PyTorch's precisions", pytorch_job, "precisions")
        jobs = {"siglip_to_captions": (_tensorflow, "captioning")}
        jobs |= {f"pytorch_siglip_{name}": (pytorch_job, "siglip", name) for name in precisions}
        rates["photos_per_s"] |= isolated_rates("SigLIP beside PyTorch", jobs, turns)[0]


def _tensorflow(function: str, *arguments: Any) -> Any:
    """As `pytorch_job`, for TensorFlow."""
    runtime.start_tensorflow(long_job=True)
    from tpgn_tf.experiments.benchmarks import tensorflow_jobs

    return getattr(tensorflow_jobs, function)(*arguments)


if __name__ == "__main__":
    command.run(main)
