"""Writes a captioner as a SavedModel for TF Serving, or for LiteRT, which needs no TensorFlow.

    tpgn export [--model=M]… [--export_dir=DIR] [--format=litert]

The folder that it wrote is printed. A SavedModel is a new numbered version in DIR, and its search
is fixed here. A LiteRT export is DIR itself, and takes these flags as its defaults.
"""

from tpgn_tf.api.export import FORMATS, export
from tpgn_tf.experiments import command, flags
from tpgn_tf.litert.folder import WEIGHTS

_MODEL = flags.ensemble()
_EXPORT_DIR = flags.DEFINE_string(
    "export_dir", None, "Where to write. (default: saved_models/NAME, or NAME_litert there)"
)
_FORMAT = flags.DEFINE_enum("format", "saved_model", FORMATS, "What will run it.")
_WEIGHTS = flags.DEFINE_enum("weights", "int8", WEIGHTS, "How a LiteRT export stores them.")
_OVERWRITE = flags.overwrite("the LiteRT export that is in --export_dir")
_BACKBONE_PATH = flags.backbone_path()
_WORDS = flags.words()
_DECODING = [
    *flags.beam_search(),
    *flags.decoding(["prefix", "ban", "allow_repeats", "naming", "processors"]),
]


def main(_: list[str]) -> None:
    others = [_FORMAT, _WEIGHTS, _OVERWRITE, _BACKBONE_PATH, _WORDS]
    options = flags.given([*_DECODING, *(flag.name for flag in others)])
    print(export(_MODEL.value, _EXPORT_DIR.value, **options))


if __name__ == "__main__":
    command.run(main)
