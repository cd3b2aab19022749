"""Runs the measurements one after another, and gathers their figures."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tpgn_tf.errors import TpgnError
from tpgn_tf.experiments.benchmarks.processes import in_turn, isolated
from tpgn_tf.io import progress

_TURNS_A_REPEAT = 3


def run(data_dir: Path, backbones: Sequence[str], repeats: int, d: int) -> dict[str, Any]:
    """Gives medians by figure and then by model. "spread" has the same keys, with [min, max]."""
    rates: dict[str, dict[str, Any]] = {}
    peaks, skipped = {}, {}
    names = ("tpgn", "tpgn_literal", "cnn_lstm")
    for name in names:
        results, peaks[name] = isolated(name, "captioner", name, data_dir, repeats, d)
        for figure in ("train", "beam"):
            rates.setdefault(f"{figure}_captions_per_s", {})[name] = results[figure]
        if name == "tpgn":
            rates["gflops"] = {"tpgn_useful": results["gflops"], "matmul": results["matmul"]}
    alone, _ = isolated("one photo at a time", "one_photo", names, data_dir, repeats, d)
    rates["beam_one_at_a_time_captions_per_s"] = alone
    rates["rrnn_train_trees_per_s"], peaks["rrnn"] = isolated("rrnn", "trees", data_dir, repeats)
    if not rates["rrnn_train_trees_per_s"]:
        skipped["rrnn"] = f"{data_dir} was prepared without --trees."
        del peaks["rrnn"]
    rates["photos_per_s"] = {}
    for name in backbones:
        try:
            results, peaks[name] = isolated(name, "backbone", name, repeats)
            rates["photos_per_s"] |= results
        except TpgnError as error:
            skipped[name] = progress.reword(str(error))
    if importlib.util.find_spec("torch"):
        _beside_pytorch(rates, data_dir, _TURNS_A_REPEAT * repeats, d)
    else:
        skipped["pytorch"] = "it is not installed."

    medians = {figure: {k: r["median"] for k, r in row.items()} for figure, row in rates.items()}
    spread = {f: {k: [r["min"], r["max"]] for k, r in row.items()} for f, row in rates.items()}
    share = medians["gflops"]["tpgn_useful"] / medians["gflops"]["matmul"]
    extras = {"peak_memory_mb": peaks, "spread": spread, "repeats": repeats, "skipped": skipped}
    return {**medians, "share_of_matmul": share, **extras}


def _beside_pytorch(rates: dict[str, dict[str, Any]], data_dir: Path, turns: int, d: int) -> None:
    """Ours are timed again, in turn with their peers, since a machine's speed drifts."""
    jobs = {"tpgn": ("training", data_dir, d), "pytorch_lstm": ("pytorch.lstm", data_dir)}
    rates["train_captions_per_s"] |= in_turn("training beside PyTorch", jobs, turns)
    if "siglip" in rates["photos_per_s"]:
        precisions, _ = isolated("PyTorch's precisions", "pytorch.precisions")
        peers = {f"pytorch_siglip_{name}": ("pytorch.siglip", name) for name in precisions}
        ours = {"siglip_to_captions": ("captioning",)}
        rates["photos_per_s"] |= in_turn("SigLIP beside PyTorch", ours | peers, turns)
