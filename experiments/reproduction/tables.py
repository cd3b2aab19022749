"""The tables of the results page, in Markdown, from the records alone."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tpgn_tf.evaluation.scoring import METRICS
from tpgn_tf.experiments.reproduction.differences import difference
from tpgn_tf.experiments.reproduction.plan import SEEDS, Plan, Records, Table, Tuning
from tpgn_tf.inspection import findings

_NOT_RUN = "not yet run"
HEADINGS = [name.replace("Bleu", "BLEU").replace("_", "-") for name in METRICS]
ARMS = {
    "cnn_lstm": "CNN-LSTM",
    "pretrained": "TPGN, pretrained",
    "tpgn": "TPGN",
    "learned": "TPGN, learned de-embedding",
    "paper": "TPGN, `paper` preset",
}

# The papers' own figures, on COCO, in the order of METRICS.
_TPGN_PAPER = {
    "CNN-LSTM": "0.698 0.525 0.390 0.292 0.238 - 0.889",
    "TPGN": "0.709 0.539 0.406 0.305 0.243 - 0.909",
}
_RRNN_PAPER = {
    "RNN": "0.60 0.41 0.28 0.20 0.19 0.44 0.53",
    "R-RNN, top-5 grammar": "0.61 0.41 0.28 0.19 0.19 0.44 0.53",
}


def of_plan(plan: Plan, records: Records) -> dict[str, str]:
    """Each table by its name, under its title."""
    done = {run.name: records[run.name] for run in plan.runs(records) if run.is_done(records)}
    return {
        name: f"**{table.title}** (`{name}`)\n\n{table.make(done)}"
        for name, table in plan.TABLES.items()
    }


def fill(page: str, plan: Plan, records: Records) -> str:
    """Rewrites what stands between each `<!-- table: NAME -->` and the next `<!-- end -->`."""
    for name, table in of_plan(plan, records).items():
        start, end = f"<!-- table: {name} -->", "<!-- end -->"
        page = re.sub(f"{start}.*?{end}", f"{start}\n{table}\n{end}", page, flags=re.DOTALL)
    return page


def bundled(done: Records, names: Iterable[str]) -> str:
    rows = []
    for name in names:
        row = [f"`{name}`", *figures(done, name, METRICS)]
        if name in done:
            row[-1] += " [{:.3f}, {:.3f}]".format(*done[name]["intervals"]["CIDEr"])
            row.append(f"{done[name]['test']['distinct_share']:.0%}")
        rows.append(row)
    return markdown(["Model", *HEADINGS, "Distinct captions"], rows)


def trials(done: Records, tunings: Iterable[Tuning]) -> str:
    rows = []
    for tuning in tunings:
        for run, own in zip(tuning.trials(), tuning.flags, strict=True):
            row = [ARMS[tuning.arm], f"`{own}`" if own else "The defaults"]
            if run.name in done:
                scores = done[run.name]["validation"]
                cider = f"{scores['cider']:.3f}"
                row += [
                    f"{scores['loss']:.3f}",
                    f"**{cider}**" if run == tuning.best(done) else cider,
                ]
            else:
                row.append(_NOT_RUN)
            rows.append(row)
    return markdown(["Model", "Flags", "Validation loss", "Validation CIDEr"], rows)


def tpgn_paper(done: Records, arms: Iterable[str]) -> str:
    """Its Table 1."""
    ours = [[ARMS[arm], *_over_seeds(seeds(done, arm))] for arm in arms]
    theirs = [[name, "", *row] for name, *row in _from_paper(_TPGN_PAPER)]
    return markdown(["Model", "Seeds", *HEADINGS], ours + theirs)


def claims(done: Records, tested: Iterable[tuple[str, str, str, str]]) -> str:
    return markdown(["Claim", "Metric", "Difference", "Here"], [_claim(done, *c) for c in tested])


def rrnn_paper(rrnn: str, more: Sequence[Any] = ()) -> dict[str, Table]:
    """Its Tables 1 to 3. A row has its runs without and with the photo, and the paper's."""
    headings = ["Model", "No photo", "With the photo", "The paper: no photo", "The paper: with it"]
    tags = [
        ("LR", "lr", None, "2.86", ""),
        ("R-RNN-g", "rrnn_g_no_image", "rrnn_g", "2.38", "2.29"),
        ("R-RNN", "rrnn_no_image", rrnn, "2.11", "2.07"),
        *more,
    ]
    words = [
        ("RNN", "rnn_no_image", "rnn", "25.11", "15.34"),
        ("R-RNN, given the tree", "rrnn_no_image", rrnn, "11.80", "6.87"),
    ]
    joint = [("R-RNN, words and tree together", "rrnn_no_image", rrnn, "", "")]
    captioners = {"RNN": "rnn", "R-RNN": rrnn, "R-RNN, top-5 grammar": f"{rrnn}_top5"}
    captioners |= {label: run for label, _, run, *_ in more}

    def runs_of(rows: Iterable[Any]) -> str:
        return " ".join(run for row in rows for run in row[1:3] if run)

    def by_word(done: Records) -> str:
        rows = _perplexities(done, words, "word_perplexity", 2)
        return markdown(headings, rows + _perplexities(done, joint, "joint_perplexity", 2))

    def captions(done: Records) -> str:
        rows = [[label, *figures(done, run, METRICS)] for label, run in captioners.items()]
        return markdown(["Model", *HEADINGS], rows + _from_paper(_RRNN_PAPER))

    return {
        "tag_perplexity": Table(
            "R-RNN's Table 1: perplexity per tag",
            runs_of(tags),
            lambda done: markdown(headings, _perplexities(done, tags, "tag_perplexity", 3)),
        ),
        "word_perplexity": Table("R-RNN's Table 2: perplexity per word", runs_of(words), by_word),
        "rrnn": Table("R-RNN's Table 3: captions", " ".join(captioners.values()), captions),
    }


def decoders(done: Records, run: str) -> str:
    rows = [
        [f"`{flags}`", f"{cider:.3f}"]
        for flags, cider in done.get(run, {}).get("decoders", {}).items()
    ]
    return markdown(["Flags", "Validation CIDEr"], rows or [[_NOT_RUN]])


def probes(done: Records, run: str) -> str:
    """Percentages, for the model's own captions and then for people's."""
    kinds = {"Own captions": "Generated captions", "People's captions": "Human captions"}
    headings = [h for kind in kinds for h in (f"{kind}: linear probe", "k = 2", "k = 10")]
    if run not in done:
        return markdown(["Predictor", *headings], [[_NOT_RUN]])
    scores = [done[run]["roles"][kind] for kind in kinds.values()]
    rows = [
        [name, *(_percent(s[name].get(key)) for s in scores for key in ("linear", "k=2", "k=10"))]
        for name in scores[0]
    ]
    return markdown(["Predictor", *headings], rows)


def edits(studies: Mapping[str, Sequence[Any]]) -> str:
    """A row for each label, from what `tpgn inspect` gave for each of its seeds."""
    headings = {
        findings.GRAMMAR: "Another's u brings its tags, %",
        findings.DONORS_NOUNS: "… and its nouns, %",
        findings.NOUN_FOR_VERB: "A noun's u gives a noun, %",
    }

    def cell(runs: Sequence[Any], name: str) -> str:
        def share(run: Any, arm: str) -> float | None:
            if name == findings.MEAN_U:
                return findings.cider_left(run, arm)
            return run[name][arm]["value"] if name in run else None

        edited, random = ([share(run, arm) for run in runs] for arm in ("edited", "random edit"))
        if None in edited:
            return ""
        return f"{_mean(edited, 100, 0)} ({100 * np.mean(np.array(random)):.0f})"

    rows = []
    for label, each in studies.items():
        runs = [study["Interventions"] for study in each]
        cells = (cell(runs, name) for name in [*headings, findings.MEAN_U])
        ciders = [run[findings.MEAN_U]["unedited"]["value"] for run in runs]
        rows.append([label, str(len(runs)), *cells, _mean(ciders)] if runs else [label, _NOT_RUN])
    last = ["CIDEr left with the mean u, %", "Greedy CIDEr"]
    return markdown(["Model", "Seeds", *headings.values(), *last], rows)


def patterns(studies: Mapping[str, Sequence[Any]]) -> str:
    """The same for patterns. A model without the tagger's roles has nothing under "Through u"."""
    columns = {
        "CIDEr with no pattern": (findings.FREE, "CIDEr", 1, 3),
        "Through u: followed, %": (findings.STEERED, "followed", 100, 0),
        "Through u: CIDEr": (findings.STEERED, "CIDEr", 1, 3),
        "Masked: CIDEr": (findings.MASKED, "CIDEr", 1, 3),
    }
    rows = []
    for label, each in studies.items():
        runs = [study.get("Patterns", {}) for study in each]
        cells = (
            _mean([run[arm][key]["value"] for run in runs], *style) if arm in runs[0] else ""
            for arm, key, *style in columns.values()
        )
        rows.append([label, str(len(runs)), *cells] if runs else [label, _NOT_RUN])
    return markdown(["Model", "Seeds", *columns], rows)


def _mean(values: Sequence[Any], scale: float = 1, digits: int = 3) -> str:
    """With the standard deviation over seeds, if there are several."""
    mean = f"{scale * np.mean(values):.{digits}f}"
    return f"{mean} ± {scale * np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else mean


def _percent(cell: Mapping[str, float] | None) -> str:
    return f"{100 * cell['value']:.1f} ± {100 * cell['margin']:.1f}" if cell else ""


def seeds(done: Records, arm: str) -> list[Any]:
    return [done[name] for seed in SEEDS if (name := f"{arm}_seed{seed}") in done]


def _over_seeds(runs: Sequence[Any]) -> list[str]:
    if not runs:
        return [_NOT_RUN]
    *others, cider = ([run["test"][metric] for run in runs] for metric in METRICS)
    return [str(len(runs)), *(f"{np.mean(values):.3f}" for values in others), _mean(cider)]


def _claim(done: Records, claim: str, first: str, second: str, metric: str) -> list[str]:
    groups, heading = [seeds(done, first), seeds(done, second)], HEADINGS[METRICS.index(metric)]
    if min(map(len, groups)) < len(SEEDS):
        return [claim, heading, "", _NOT_RUN]
    found = difference(groups[0], groups[1], metric)
    return [claim, heading, f"{found.mean:+.3f} ± {found.margin:.3f}", found.verdict]


def _perplexities(done: Records, rows: Iterable[Any], key: str, digits: int) -> list[list[str]]:
    def cell(run: str | None) -> str:
        return figures(done, run, [key], digits)[0] if run else ""

    return [[label, *map(cell, row[:2]), *row[2:]] for label, *row in rows]


def figures(done: Records, run: str, keys: Sequence[str], digits: int = 3) -> list[str]:
    return [f"{done[run]['test'][key]:.{digits}f}" for key in keys] if run in done else [_NOT_RUN]


def _from_paper(rows: Mapping[str, str]) -> list[list[str]]:
    return [[f"*The paper, on COCO: {name}*", *figures.split()] for name, figures in rows.items()]


def markdown(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    padded = [[*row, *[""] * (len(headings) - len(row))] for row in rows]
    return "\n".join(
        f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *padded]
    )
