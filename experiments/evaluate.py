"""Scores captions with BLEU, METEOR, ROUGE-L and CIDEr, each with a 95% confidence interval.

    tpgn evaluate --model=M --data_dir=DIR --split=test
    tpgn evaluate --results=FILE --captions=FILE

A model's perplexities are reported too. The caption metrics need Java.
"""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import flags

from tpgn_tf import TpgnError, progress, runtime
from tpgn_tf.data.captions import read_captions
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.experiments import command, decoding_flags, shared_flags
from tpgn_tf.metrics import bootstrap, scoring
from tpgn_tf.metrics.results import distinct_share, read_results, write_results

_MODEL = shared_flags.model()
_DATA_DIR = shared_flags.data_dir()
_SPLIT = shared_flags.split("test")
_RESULTS = flags.DEFINE_string(
    "results", None, "A COCO results file to score, in place of a model."
)
_CAPTIONS = shared_flags.captions()
_AGAINST = flags.DEFINE_string(
    "against",
    None,
    "A second model, or a .json results file, for a paired test on the same photos.",
)
_WRITE_RESULTS = flags.DEFINE_string("write_results", None, "Save the captions as COCO results.")
_JSON = shared_flags.json_output("one object, with pycocoevalcap's keys")
_DECODING = decoding_flags.every_decoder()

_COLLAPSED = 0.05  # With a smaller share of distinct captions, the photo hardly matters.


def main(_: list[str]) -> None:
    if _RESULTS.value and _MODEL.present:
        raise flags.Error("Give --model or --results, not both")
    if bool(_CAPTIONS.value) == bool(_DATA_DIR.value):
        raise flags.Error("Give the references as either --data_dir or, for results, --captions")
    dataset = Dataset.open(Path(_DATA_DIR.value)) if _DATA_DIR.value else None
    photos: Sequence[Any] = (
        dataset.split(_SPLIT.value) if dataset else read_captions(list(map(Path, _CAPTIONS.value)))
    )
    first = _RESULTS.value or _MODEL.value
    captions, report = _captions_by(first, bool(_RESULTS.value), dataset, photos)
    if captions:
        chosen = [photos[index] for index in captions]
        if _WRITE_RESULTS.value:
            write_results(Path(_WRITE_RESULTS.value), chosen, list(captions.values()))
        rival = _rival(captions, dataset, photos) if _AGAINST.value else None
        report = _score(list(captions.values()), rival, [p.captions for p in chosen]) | report
    elif _WRITE_RESULTS.value or _AGAINST.value:
        raise TpgnError(f"{first} captions no photos. Leave out --write_results and --against.")
    print(json.dumps(report) if _JSON.value else _as_table(report))


def _captions_by(
    source: str, is_results: bool, dataset: Dataset | None, photos: Sequence[Any]
) -> tuple[dict[int, str], dict[str, Any]]:
    """The captions by the index of their photo, and a model's perplexities."""
    if is_results:
        return read_results(Path(source), photos), {}
    if dataset is None:
        raise flags.Error("A model is scored on prepared data: give --data_dir, not --captions")
    runtime.start_tensorflow()
    from tpgn_tf.evaluation import run_model

    captions, likelihood = run_model(source, dataset, list(photos), decoding_flags.given(_DECODING))
    return dict(enumerate(captions or ())), likelihood


def _rival(captions: dict[int, str], dataset: Dataset | None, photos: Sequence[Any]) -> list[str]:
    source = _AGAINST.value or ""
    rival, _ = _captions_by(source, source.lower().endswith(".json"), dataset, photos)
    if missing := [photos[index].name for index in captions if index not in rival]:
        raise TpgnError(
            f"{source}: has no caption for {len(missing):,} of the photos, such as {missing[0]}. "
            "A paired test needs both on the same photos."
        )
    return [rival[index] for index in captions]


def _score(
    captions: list[str], rival: list[str] | None, references: list[list[str]]
) -> dict[str, Any]:
    scores, distinct = scoring.score(captions, references), len(set(captions))
    if len(captions) > 1 and distinct <= max(1, _COLLAPSED * len(captions)):
        progress.warn(
            f"only {distinct} distinct caption(s) for {len(captions):,} photos. The model is "
            "ignoring the photo: train it for longer, and check its features."
        )
    report = {
        **scores.values,
        "photos": len(captions),
        "distinct_share": distinct_share(captions),
        "intervals": bootstrap.intervals(scores),
    }
    if rival is not None:
        compared = bootstrap.paired_test(scores, scoring.score(rival, references))
        report["against"] = {name: dataclasses.asdict(c) for name, c in compared.items()}
    return report


def _as_table(report: dict[str, Any]) -> str:
    lines = []
    for name, value in report.items():
        if isinstance(value, dict):
            continue
        line = f"{name:26}{value:>9,}" if isinstance(value, int) else f"{name:26}{value:9.3f}"
        if interval := report.get("intervals", {}).get(name):
            line += "  [{:.3f}, {:.3f}]".format(*interval)
        if test := report.get("against", {}).get(name):
            line += "   difference {:+.3f} [{:+.3f}, {:+.3f}]".format(
                test["difference"], *test["interval"]
            )
            line += f", p = {test['p_value']:.3f}"
        lines.append(line)
    return "\n".join(lines)


if __name__ == "__main__":
    command.run(main)
