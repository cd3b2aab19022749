"""Runs the measurements one after another, each in a process of its own.

That gives each its own peak memory.
"""

import concurrent.futures
import importlib.util
import multiprocessing
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tpgn_tf import progress, runtime
from tpgn_tf.errors import TpgnError
from tpgn_tf.experiments.speed import timing


def run(data_dir: Path, backbones: Sequence[str], repeats: int, d: int) -> dict[str, Any]:
    """Gives medians by figure and then by model. "spread" has the same keys, with [min, max]."""
    rates: dict[str, dict[str, Any]] = {}
    peaks, skipped = {}, {}
    names = ("tpgn", "tpgn_literal", "cnn_lstm")
    for name in names:
        results, peaks[name] = _isolated(name, "captioner", name, data_dir, repeats, d)
        for figure in ("train", "beam"):
            rates.setdefault(f"{figure}_captions_per_s", {})[name] = results[figure]
        if name == "tpgn":
            rates["gflops"] = {"tpgn_useful": results["gflops"], "matmul": results["matmul"]}
    alone, _ = _isolated("one photo at a time", "one_photo", names, data_dir, repeats, d)
    rates["beam_one_at_a_time_captions_per_s"] = alone
    rates["rrnn_train_trees_per_s"], peaks["rrnn"] = _isolated("rrnn", "trees", data_dir, repeats)
    if not rates["rrnn_train_trees_per_s"]:
        skipped["rrnn"] = f"{data_dir} was prepared without --trees."
        del peaks["rrnn"]
    rates["photos_per_s"] = {}
    for name in backbones:
        try:
            results, peaks[name] = _isolated(name, "backbone", name, repeats)
            rates["photos_per_s"] |= results
        except TpgnError as error:
            skipped[name] = progress.reword(str(error))
    if importlib.util.find_spec("torch"):
        results, _ = _isolated("PyTorch's LSTM", "pytorch.lstm", data_dir, repeats)
        rates["train_captions_per_s"] |= results
        if "siglip" in rates["photos_per_s"]:
            rates["photos_per_s"] |= _isolated("PyTorch's SigLIP", "pytorch.siglip", repeats)[0]
    else:
        skipped["pytorch"] = "it is not installed."

    medians = {figure: {k: r["median"] for k, r in row.items()} for figure, row in rates.items()}
    spread = {f: {k: [r["min"], r["max"]] for k, r in row.items()} for f, row in rates.items()}
    share = medians["gflops"]["tpgn_useful"] / medians["gflops"]["matmul"]
    extras = {"peak_memory_mb": peaks, "spread": spread, "repeats": repeats, "skipped": skipped}
    return {**medians, "share_of_matmul": share, **extras}


def _isolated(title: str, measurement: str, *arguments: Any) -> tuple[dict[str, Any], float]:
    progress.say(f"Measuring {title}.")
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(_measure, measurement, *arguments).result()
        except concurrent.futures.BrokenExecutor:
            raise TpgnError(
                f"The process that measured {title} died, most likely for want of memory. "
                "Try a smaller --d."
            ) from None


def _measure(measurement: str, *arguments: Any) -> tuple[dict[str, Any], float]:
    peer, _, name = measurement.rpartition(".")
    if not peer:
        runtime.start_tensorflow(long_job=True)
    module = importlib.import_module(f"tpgn_tf.experiments.speed.{peer or 'measurements'}")
    return getattr(module, name)(*arguments), timing.peak_megabytes()
