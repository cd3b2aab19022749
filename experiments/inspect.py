"""Captions a split with a TPGN, and shows what its unbinding vectors encode.

    tpgn inspect [--model=M] --data_dir=DIR --logdir=DIR [--baseline=RUN]

Open DIR/roles.html, or run `tensorboard --logdir=DIR` for the projector. It prints how well each
kind of vector, and each control, predicts a word's part of speech, and what editing u does to the
captions.
"""

import json
from pathlib import Path

from tpgn_tf import runtime
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.experiments import command, flags
from tpgn_tf.io import progress

_MODEL = flags.model()
_DATA_DIR = flags.data_dir()
_SPLIT = flags.split("val")
_LOGDIR = flags.DEFINE_string("logdir", "", "Where to write.")
_BASELINE = flags.DEFINE_string("baseline", None, "A CNN-LSTM whose hidden state is probed too.")
_SEED = flags.seed()
_JSON = flags.json_output("the probes' scores as one object")


def main(_: list[str]) -> None:
    command.need(_DATA_DIR, _LOGDIR)
    dataset, logdir = Dataset.open(Path(_DATA_DIR.value)), Path(_LOGDIR.value)
    runtime.start_tensorflow()
    from tpgn_tf.inspection import report, study

    scores = study.inspect(
        _MODEL.value, _BASELINE.value, dataset, _SPLIT.value, logdir, _SEED.value
    )
    progress.say(f"The report is {logdir / report.REPORT_FILE}.")
    if _JSON.value:
        print(json.dumps(scores))
        return
    for kind, rows in scores.items():
        print(f"{kind:36}" + "".join(f"{column:>17}" for column in next(iter(rows.values()))))
        for name, row in rows.items():
            cells = (f"{100 * s['value']:.1f} ± {100 * s['margin']:.1f}" for s in row.values())
            print(f"  {name:34}" + "".join(f"{cell:>17}" for cell in cells))


if __name__ == "__main__":
    command.run(main)
