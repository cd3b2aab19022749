"""The tables of the results page, in Markdown, from the records alone."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tpgn_tf.evaluation.scoring import METRICS
from tpgn_tf.experiments.reproduction import plan
from tpgn_tf.experiments.reproduction.differences import difference

Records = Mapping[str, Any]

_NOT_RUN = "not yet run"
_HEADINGS = [name.replace("Bleu", "BLEU").replace("_", "-") for name in METRICS]
_ARMS = {
    "cnn_lstm": "CNN-LSTM",
    "pretrained": "TPGN, pretrained",
    "tpgn": "TPGN",
    "learned": "TPGN, learned de-embedding",
    "paper": "TPGN, `paper` preset",
}
_CLAIMS = [
    *(("TPGN, pretrained, beats the CNN-LSTM", "pretrained", "cnn_lstm", m) for m in METRICS),
    ("It does so without pretraining", "tpgn", "cnn_lstm", "CIDEr"),
    ("It does so with the `paper` preset", "paper", "cnn_lstm", "CIDEr"),
    ("Pretraining helps", "pretrained", "tpgn", "CIDEr"),
    ("A frozen de-embedding beats a learned one", "tpgn", "learned", "CIDEr"),
    ("The default TPGN beats the `paper` preset", "tpgn", "paper", "CIDEr"),
]

# The papers' own figures, on COCO, in the order of METRICS.
_TPGN_PAPER = {
    "CNN-LSTM": "0.698 0.525 0.390 0.292 0.238 - 0.889",
    "TPGN": "0.709 0.539 0.406 0.305 0.243 - 0.909",
}
_RRNN_PAPER = {
    "RNN": "0.60 0.41 0.28 0.20 0.19 0.44 0.53",
    "R-RNN, top-5 grammar": "0.61 0.41 0.28 0.19 0.19 0.44 0.53",
}
# Each row's runs without and with the photo, and the paper's figures for them.
_TAG_ROWS = [
    ("LR", "lr", None, "2.86", ""),
    ("R-RNN-g", "rrnn_g_no_image", "rrnn_g", "2.38", "2.29"),
    ("R-RNN", "rrnn_no_image", "flickr8k_rrnn", "2.11", "2.07"),
]
_WORD_ROWS = [
    ("RNN", "rnn_no_image", "rnn", "25.11", "15.34"),
    ("R-RNN, given the tree", "rrnn_no_image", "flickr8k_rrnn", "11.80", "6.87"),
]
_JOINT_ROWS = [("R-RNN, words and tree together", "rrnn_no_image", "flickr8k_rrnn", "", "")]


def tables(all_records: Records) -> dict[str, str]:
    """Each table by its name."""
    done = {
        r.name: all_records[r.name] for r in plan.runs(all_records) if plan.is_done(r, all_records)
    }
    perplexity = ["Model", "No photo", "With the photo", "COCO: no photo", "COCO: with the photo"]
    rrnn = {
        "RNN": "rnn",
        "R-RNN": "flickr8k_rrnn",
        "R-RNN, top-5 grammar": "flickr8k_rrnn_top5",
    }
    return {
        "bundled": _bundled(done),
        "trials": _trials(done),
        "tpgn": _table(
            ["Model", "Seeds", *_HEADINGS],
            [
                *([label, *_over_seeds(_seeds(done, arm))] for arm, label in _ARMS.items()),
                *([name, "", *row] for name, *row in _from_paper(_TPGN_PAPER)),
            ],
        ),
        "claims": _table(
            ["Claim", "Metric", "Difference", "Here"], [_claim(done, *c) for c in _CLAIMS]
        ),
        "tag_perplexity": _table(perplexity, _perplexities(done, _TAG_ROWS, "tag_perplexity", 3)),
        "word_perplexity": _table(
            perplexity,
            _perplexities(done, _WORD_ROWS, "word_perplexity", 2)
            + _perplexities(done, _JOINT_ROWS, "joint_perplexity", 2),
        ),
        "rrnn": _table(
            ["Model", *_HEADINGS],
            [
                *([label, *_figures(done, run, METRICS)] for label, run in rrnn.items()),
                *_from_paper(_RRNN_PAPER),
            ],
        ),
    }


def fill(page: str, records: Records) -> str:
    """Rewrites what stands between each `<!-- table: NAME -->` and the next `<!-- end -->`."""
    for name, table in tables(records).items():
        start, end = f"<!-- table: {name} -->", "<!-- end -->"
        page = re.sub(f"{start}.*?{end}", f"{start}\n{table}\n{end}", page, flags=re.DOTALL)
    return page


def _bundled(done: Records) -> str:
    rows = []
    for name in plan.BUNDLED:
        row = [f"`{name}`", *_figures(done, name, METRICS)]
        if name in done:
            row[-1] += " [{:.3f}, {:.3f}]".format(*done[name]["intervals"]["CIDEr"])
            row.append(f"{done[name]['test']['distinct_share']:.0%}")
        rows.append(row)
    return _table(["Model", *_HEADINGS, "Distinct captions"], rows)


def _trials(done: Records) -> str:
    rows = []
    for architecture, flags in plan.TRIALS.items():
        best = plan.best_trial(architecture, done)
        for run, own in zip(plan.trials(architecture), flags, strict=True):
            row = [_ARMS[architecture], f"`{own}`" if own else "The defaults"]
            if run.name in done:
                scores, bold = done[run.name]["validation"], "**" if run == best else ""
                row += [f"{scores['loss']:.3f}", f"{bold}{scores['cider']:.3f}{bold}"]
            else:
                row.append(_NOT_RUN)
            rows.append(row)
    return _table(["Model", "Flags", "Validation loss", "Validation CIDEr"], rows)


def _seeds(done: Records, arm: str) -> list[Any]:
    return [done[name] for seed in plan.SEEDS if (name := f"{arm}_seed{seed}") in done]


def _over_seeds(runs: Sequence[Any]) -> list[str]:
    if not runs:
        return [_NOT_RUN]
    values = np.array([[run["test"][metric] for metric in METRICS] for run in runs])
    cells = [f"{mean:.3f}" for mean in values.mean(axis=0)]
    if len(runs) > 1:
        cells[-1] += f" ± {values[:, -1].std(ddof=1):.3f}"
    return [str(len(runs)), *cells]


def _claim(done: Records, claim: str, first: str, second: str, metric: str) -> list[str]:
    groups, heading = [_seeds(done, first), _seeds(done, second)], _HEADINGS[METRICS.index(metric)]
    if min(map(len, groups)) < len(plan.SEEDS):
        return [claim, heading, "", _NOT_RUN]
    found = difference(groups[0], groups[1], metric)
    return [claim, heading, f"{found.mean:+.3f} ± {found.margin:.3f}", found.verdict]


def _perplexities(done: Records, rows: Iterable[Any], key: str, digits: int) -> list[list[str]]:
    def cell(run: str | None) -> str:
        return _figures(done, run, [key], digits)[0] if run else ""

    return [[label, cell(blind), cell(seeing), *paper] for label, blind, seeing, *paper in rows]


def _figures(done: Records, run: str, keys: Sequence[str], digits: int = 3) -> list[str]:
    return [f"{done[run]['test'][key]:.{digits}f}" for key in keys] if run in done else [_NOT_RUN]


def _from_paper(rows: Mapping[str, str]) -> list[list[str]]:
    return [[f"*The paper, on COCO: {name}*", *figures.split()] for name, figures in rows.items()]


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    padded = [[*row, *[""] * (len(headings) - len(row))] for row in rows]
    return "\n".join(
        f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *padded]
    )
