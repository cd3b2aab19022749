"""Turns captions and photos into training data.

    tpgn prepare --captions=Flickr8k.token.txt --images=Flicker8k_Dataset --data_dir=data/flickr8k

Each photo's features are computed once. Stopped and run again, it keeps those that it has.
"""

import collections
import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from absl import flags

from tpgn_tf import progress, runtime
from tpgn_tf.data import feature_sources, left_out, preparation
from tpgn_tf.data.captions import read_captions_with_blanks
from tpgn_tf.data.dataset import SPLITS, Dataset
from tpgn_tf.data.feature_file import open_features
from tpgn_tf.data.photo_index import PhotoIndex
from tpgn_tf.data.splits import Splitter
from tpgn_tf.data.vocabulary_file import read_vocabulary
from tpgn_tf.errors import TpgnError
from tpgn_tf.experiments import command, shared_flags
from tpgn_tf.vision import catalogue

_CAPTIONS = shared_flags.captions()
_IMAGES = shared_flags.images()
_DATA_DIR = shared_flags.data_dir()
_BACKBONE_PATH = shared_flags.backbone_path()
_SEED = shared_flags.seed()
_BACKBONE = flags.DEFINE_string(
    "backbone",
    catalogue.DEFAULT_BACKBONE,
    f"The network that computes features: {', '.join(catalogue.BUILT_IN)}, a TensorFlow Hub URL, "
    "or a SavedModel's folder.",
)
_IMAGE_SIZE = flags.DEFINE_integer(
    "image_size",
    None,
    "The side in pixels of a hub or SavedModel backbone's input. (default: 224)",
    lower_bound=8,
    upper_bound=2048,
)
_FEATURES = flags.DEFINE_string(
    "features",
    None,
    "Features computed elsewhere, in place of --images and a backbone: an .npz, HDF5 or "
    "safetensors file keyed by photo name, or a folder of .npy files.",
)
_TREES = flags.DEFINE_string(
    "trees", None, "The captions' trees in Penn brackets, for R-RNN. `tpgn parse` makes them."
)
_VOCABULARY = flags.DEFINE_string(
    "vocabulary", None, "A file with one word a line, in place of the words that --min_count keeps."
)
_MIN_COUNT = flags.DEFINE_integer(
    "min_count",
    preparation.Recipe.min_count,
    "Keep the words that occur this often in the training captions.",
    lower_bound=1,
)
_RESTVAL = flags.DEFINE_enum(
    "restval", "train", ["train", "drop"], "Whether Karpathy's restval photos `train`, or `drop`."
)
_VAL_SHARE = flags.DEFINE_float(
    "val_share",
    Splitter.val_share,
    "The share of photos to validate on, where the captions name none.",
    lower_bound=0,
    upper_bound=1,
)
_TEST_SHARE = flags.DEFINE_float(
    "test_share",
    Splitter.test_share,
    "The share of photos to test on, where the captions give no splits.",
    lower_bound=0,
    upper_bound=1,
)


def main(_: list[str]) -> None:
    command.need(_CAPTIONS, _DATA_DIR)
    recipe = preparation.Recipe(
        splitter=Splitter(_VAL_SHARE.value, _TEST_SHARE.value, _SEED.value),
        keep_restval=_RESTVAL.value == "train",
        min_count=_MIN_COUNT.value,
        vocabulary=read_vocabulary(Path(_VOCABULARY.value)) if _VOCABULARY.value else None,
        trees=shared_flags.optional_path(_TREES),
    )
    with _feature_source() as source:
        captioned = read_captions_with_blanks(list(map(Path, _CAPTIONS.value)))
        dataset, report = preparation.prepare(captioned, source, Path(_DATA_DIR.value), recipe)
    if reasons := report.summary():
        print(f"Left out, and listed in {dataset.folder / left_out.FILE}:", *reasons, sep="\n  ")
    _print_counts(dataset)


@contextlib.contextmanager
def _feature_source() -> Iterator[feature_sources.FeatureSource]:
    if _FEATURES.value:
        for unused in (_IMAGES, _BACKBONE, _BACKBONE_PATH, _IMAGE_SIZE):
            if unused.present:
                progress.warn(f"--{unused.name} has no effect beside --features.")
        with open_features(Path(_FEATURES.value)) as file:
            yield feature_sources.GivenFeatures(file)
        return
    if not _IMAGES.value:
        raise flags.Error("--images or --features must be given")
    spec = catalogue.resolve(_BACKBONE.value, _IMAGE_SIZE.value)

    def extract(paths: Sequence[Path]) -> Iterator[np.ndarray | TpgnError]:
        runtime.start_tensorflow(long_job=True)
        from tpgn_tf.vision.backbone import Backbone

        return Backbone(spec, shared_flags.optional_path(_BACKBONE_PATH)).extract(paths)

    yield feature_sources.ComputedFeatures(
        PhotoIndex(list(map(Path, _IMAGES.value))), spec, extract
    )


def _print_counts(dataset: Dataset) -> None:
    trees = [tree for photo in dataset.photos for tree in photo.trees]
    if _TREES.value:
        without = trees.count(None)
        print(f"Trees: {len(trees) - without:,}. Captions without a tree: {without:,}.")
    sizes = collections.Counter(photo.split for photo in dataset.photos)
    print(
        f"Prepared {left_out.counted(len(dataset.photos), 'photo')} "
        f"({', '.join(f'{sizes[split]:,} {split}' for split in SPLITS)}), "
        f"{left_out.counted(len(trees), 'caption')} and "
        f"{left_out.counted(len(dataset.vocabulary.words), 'word')} in {dataset.folder}"
    )


if __name__ == "__main__":
    command.run(main)
