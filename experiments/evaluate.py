"""Scores captions with BLEU, METEOR, ROUGE-L and CIDEr, each with a 95% confidence interval.

    tpgn evaluate --model=M --data_dir=DIR --split=test
    tpgn evaluate --results=FILE --captions=FILE

A model's perplexities are reported too. The caption metrics need Java.
"""

import json
from typing import Any

from tpgn_tf.api.evaluation import evaluate
from tpgn_tf.data.captions.base import ReadingOptions
from tpgn_tf.experiments import command, flags

_MODEL = flags.ensemble()
_DATA_DIR = flags.data_dir()
_SPLIT = flags.split("test")
_RESULTS = flags.DEFINE_string(
    "results", None, "Generated captions, in any usual form, to score in place of a model."
)
_RESULTS_COLUMN = flags.DEFINE_string(
    "results_column", "", "The column or key of the generated captions: its heading or number."
)
_CAPTIONS = flags.captions()
_AGAINST = flags.DEFINE_string(
    "against",
    None,
    "A second model, or further results, for a paired test on the same photos.",
)
_WRITE_RESULTS = flags.DEFINE_string("write_results", None, "Save the captions as COCO results.")
_OVERWRITE = flags.overwrite("the file of --write_results")
_JSON = flags.json_output("one object, with pycocoevalcap's keys")
_DECODING = flags.decoding()


def main(_: list[str]) -> None:
    report = evaluate(
        _MODEL.value if _MODEL.present else None,
        _DATA_DIR.value,
        split=_SPLIT.value if _SPLIT.present else None,
        results=_RESULTS.value,
        results_column=_RESULTS_COLUMN.value,
        captions=_CAPTIONS.value,
        against=_AGAINST.value,
        write_results=_WRITE_RESULTS.value,
        overwrite=_OVERWRITE.value,
        **flags.given([*_DECODING, *ReadingOptions.fields()]),
    )
    print(json.dumps(report) if _JSON.value else _as_table(report))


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
