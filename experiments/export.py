"""Writes a SavedModel that takes photo bytes and gives captions, for TF Serving.

    tpgn export [--model=M]… [--export_dir=DIR]

Each export is a new numbered version in DIR, whose path is printed. The search is beam search,
plain or diverse, and its settings are fixed here.
"""

from tpgn_tf.api.export import export
from tpgn_tf.experiments import command, flags

_MODEL = flags.ensemble()
_EXPORT_DIR = flags.DEFINE_string(
    "export_dir", None, "The folder of the versions. (default: saved_models/NAME)"
)
_BACKBONE_PATH = flags.backbone_path()
_WORDS = flags.words()
_DECODING = [
    *flags.beam_search(),
    *flags.decoding(["prefix", "ban", "allow_repeats", "naming", "processors"]),
]


def main(_: list[str]) -> None:
    options = flags.given([*_DECODING, _BACKBONE_PATH.name, _WORDS.name])
    print(export(_MODEL.value, _EXPORT_DIR.value, **options))


if __name__ == "__main__":
    command.run(main)
