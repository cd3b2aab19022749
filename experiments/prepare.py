"""Turns captions and photos into training data.

    tpgn prepare --captions=Flickr8k.token.txt --images=Flicker8k_Dataset --data_dir=data/flickr8k

Each photo's features are computed once. Stopped and run again, it keeps those that it has. A photo
or folder that cannot be read is named on stderr; the rest are done, and the exit status is 1.
"""

from pathlib import Path

from tpgn_tf.api.preparation import PrepareConfig, prepare
from tpgn_tf.data import left_out
from tpgn_tf.data.left_out import counted
from tpgn_tf.experiments import command, flags, plugins

_CAPTIONS = flags.captions()
_IMAGES = flags.images()
_DATA_DIR = flags.data_dir()
_BACKBONE_PATH = flags.backbone_path()
_FEATURES = flags.DEFINE_string(
    "features",
    None,
    "Features computed elsewhere, in place of --images and a backbone: an .npz, HDF5 or "
    "safetensors file keyed by photo name, or a folder of .npy files.",
)
_TEXT = flags.DEFINE_multi_string(
    "text",
    [],
    "Sentences without photos, to train on too: one a line, or any file of captions. May be "
    "repeated.",
)
_TREES = flags.DEFINE_string(
    "trees", None, "The captions' trees in Penn brackets, for R-RNN. `tpgn parse` makes them."
)
_VOCABULARY = flags.DEFINE_string(
    "vocabulary", None, "A file with one word a line, in place of the words that --min_count keeps."
)
_OVERWRITE = flags.overwrite("files in --data_dir that have our names, but that we did not write")
plugins.define_flag()
_SETTINGS = flags.settings(PrepareConfig)


def main(_: list[str]) -> None:
    command.need(_CAPTIONS, _DATA_DIR)
    folder = Path(_DATA_DIR.value)
    made = prepare(
        _CAPTIONS.value,
        folder,
        images=_IMAGES.value,
        features=_FEATURES.value,
        text=_TEXT.value,
        trees=_TREES.value,
        vocabulary=_VOCABULARY.value,
        backbone_path=_BACKBONE_PATH.value,
        overwrite=_OVERWRITE.value,
        **flags.given(_SETTINGS),
    )
    if made["left_out"]:
        print(f"Left out, and listed in {folder / left_out.FILE}:", *made["left_out"], sep="\n  ")
    if _TREES.value:
        without = made["captions"] - made["trees"]
        print(f"Trees: {made['trees']:,}. Captions without a tree: {without:,}.")
    if _TEXT.value:
        print(f"Captions without a photo: {made['text']:,}.")
    print(
        f"Prepared {counted(sum(made['photos'].values()), 'photo')} "
        f"({', '.join(f'{size:,} {split}' for split, size in made['photos'].items())}), "
        f"{counted(made['captions'], 'caption')} and {counted(made['words'], 'word')} in {folder}"
    )


if __name__ == "__main__":
    command.run(main)
