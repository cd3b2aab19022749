"""Tests whether a model's unbinding vectors are grammatical roles.

    tpgn inspect [--model=M] --data_dir=DIR [--logdir=DIR [--baseline=RUN]]

It edits u while the model captions a split, asks for patterns, and prints what comes of each. With
--logdir it also probes and draws the vectors: open DIR/roles.html, or `tensorboard --logdir=DIR`.
"""

import json
from pathlib import Path

from tpgn_tf import runtime
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.experiments import command, flags
from tpgn_tf.inspection import findings
from tpgn_tf.io import progress

_MODEL = flags.model()
_DATA_DIR = flags.data_dir()
_SPLIT = flags.split("val")
_LOGDIR = flags.DEFINE_string("logdir", "", "Where to write a TPGN's report.")
_BASELINE = flags.DEFINE_string("baseline", None, "A CNN-LSTM whose hidden state is probed too.")
_OVERWRITE = flags.overwrite("the report that is in --logdir")
_SEED = flags.seed()
_JSON = flags.json_output("the figures as one object")


def main(_: list[str]) -> None:
    command.need(_DATA_DIR)
    if not _LOGDIR.value:
        flags.refuse(["baseline", "overwrite"], "is for the report. Give --logdir too")
    dataset, logdir = Dataset.open(Path(_DATA_DIR.value)), Path(_LOGDIR.value)
    runtime.start_tensorflow()
    from tpgn_tf.inspection import report, study

    model, split, seed = _MODEL.value, _SPLIT.value, _SEED.value
    if _LOGDIR.value:
        tables = study.inspect(
            model, _BASELINE.value, dataset, split, logdir, seed, _OVERWRITE.value
        )
        progress.say(f"The report is {logdir / report.REPORT_FILE}.")
    else:
        tables = study.intervene(model, dataset, split, seed)
    if _JSON.value:
        print(json.dumps(tables))
        return
    for title, rows in tables.items():
        print(f"{title:36}" + "".join(f"{column:>17}" for column in next(iter(rows.values()))))
        for name, row in rows.items():
            cells = (f"{100 * s['value']:.1f} ± {100 * s['margin']:.1f}" for s in row.values())
            print(f"  {name:34}" + "".join(f"{cell:>17}" for cell in cells))
    print("\nEach figure is a share or a CIDEr, times 100, ± half a 95% interval.")
    print(findings.conclusion(tables["Interventions"]))


if __name__ == "__main__":
    command.run(main)
