"""Averages the weights of runs that started from one trained model.

    tpgn average --model=runs/first --model=runs/second --run_dir=runs/mean

The result is one model of the same size and speed, with the settings of the first and any decoding
flags that you give. With those, --data_dir or --float16, one model is enough.
"""

import dataclasses
import json
from pathlib import Path

from tpgn_tf import runtime
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.decoding.options import FROM_MODEL
from tpgn_tf.errors import TpgnError
from tpgn_tf.experiments import command, flags
from tpgn_tf.io import files, progress

_MODELS = flags.models("to average")
_RUN_DIR = flags.DEFINE_string("run_dir", "", "Where to write: a folder that holds no model.")
_DATA_DIR = flags.DEFINE_string(
    "data_dir", None, "The runs' data, to fit the mean's confidence and roles on."
)
_FLOAT16 = flags.DEFINE_bool("float16", False, "Round the weights, which halves the file.")
_DECODING = flags.decoding(FROM_MODEL)


def main(_: list[str]) -> None:
    command.need(_MODELS, _RUN_DIR)
    decoding = flags.given(_DECODING)
    if len(_MODELS.value) < 2 and not (_DATA_DIR.value or _FLOAT16.value or decoding):
        raise flags.Error("--model must be given twice or more")
    run_dir = Path(_RUN_DIR.value)

    runtime.start_tensorflow(long_job=False)
    from tpgn_tf.models import averaging, storage
    from tpgn_tf.models.examples import Examples
    from tpgn_tf.training.validation import Validator

    model = averaging.average(_MODELS.value)
    config = dataclasses.replace(model.spec.config, **decoding)
    model.spec = dataclasses.replace(model.spec, config=config)
    if _FLOAT16.value:
        averaging.round_to_float16(model)
    if _DATA_DIR.value:
        dataset = Dataset.open(Path(_DATA_DIR.value))
        model.spec.require_features_of(dataset, _MODELS.value[0])
        validator = Validator(
            model,
            dataset,
            Examples.of_captions(dataset.features, dataset.split("train"), model.spec.vocabulary),
        )
        print(json.dumps(validator.evaluate()))
        validator.fitted_model()
    with files.lock_folder(run_dir):
        if (run_dir / storage.MODEL_FILE).exists():
            raise TpgnError(f"{run_dir}: already holds a model. Choose another --run_dir.")
        storage.save(model, run_dir)
    progress.say(f"Wrote {run_dir / storage.MODEL_FILE}")


if __name__ == "__main__":
    command.run(main)
