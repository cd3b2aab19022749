"""Writes a SavedModel that takes photo bytes and gives captions, for TF Serving.

    tpgn export [--model=M]… [--export_dir=DIR]

Each export is a new numbered version in DIR, whose path is printed. The search is beam search,
plain or diverse, and its settings are fixed here.
"""

from pathlib import Path

from tpgn_tf import runtime
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.experiments import command, flags

_MODEL = flags.ensemble()
_EXPORT_DIR = flags.DEFINE_string(
    "export_dir", None, "The folder of the versions. (default: saved_models/NAME)"
)
_BACKBONE_PATH = flags.backbone_path()
_DECODING = flags.beam_search()


def main(_: list[str]) -> None:
    runtime.start_tensorflow()
    from tpgn_tf.models import ensemble
    from tpgn_tf.serving.export import export

    model = ensemble.load_captioner(_MODEL.value)
    options = DecodingOptions.for_model(model.spec, **flags.given(_DECODING))
    export_dir = Path(_EXPORT_DIR.value or f"saved_models/{ensemble.name_of(_MODEL.value)}")
    print(export(model, options, export_dir, flags.optional_path(_BACKBONE_PATH)))


if __name__ == "__main__":
    command.run(main)
