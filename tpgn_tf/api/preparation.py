"""`tpgn_tf.prepare`."""

import collections
import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tpgn_tf import runtime
from tpgn_tf.data import preparation
from tpgn_tf.data.captions.reader import read_captions_with_blanks
from tpgn_tf.data.captions.reading import Reading, ReadingOptions
from tpgn_tf.data.dataset import SPLITS
from tpgn_tf.data.features import feature_sources
from tpgn_tf.data.features.feature_file import open_features
from tpgn_tf.data.photos.photo_index import PhotoIndex
from tpgn_tf.data.splits import Splitter
from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.io import files, progress
from tpgn_tf.settings import bfloat16_setting, require_known, seed_setting, setting
from tpgn_tf.text.vocabulary_file import read_vocabulary
from tpgn_tf.vision import catalogue

File = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True)
class PrepareConfig(ReadingOptions):
    backbone: str = setting(
        catalogue.DEFAULT_BACKBONE,
        f"The network that computes features: {', '.join(catalogue.BUILT_IN)}, a TensorFlow Hub "
        "URL, or a SavedModel's folder.",
    )
    image_size: int = setting(
        224, "The side in pixels of a hub or SavedModel backbone's input.", 8, 2048
    )
    min_count: int = setting(5, "Keep the words that occur this often in the training text.", 1)
    restval: str = setting(
        "train", "What to do with Karpathy's restval photos.", choices=("train", "drop")
    )
    val_share: float = setting(
        0.1, "The share of photos to validate on, where the captions name none.", 0, 1
    )
    test_share: float = setting(
        0.1, "The share of photos to test on, where the captions give no splits.", 0, 1
    )
    precision: str = setting("auto", runtime.PRECISION_HELP, choices=runtime.PRECISIONS)
    bfloat16: bool = bfloat16_setting()
    seed: int = seed_setting()


def prepare(
    captions: File | Sequence[File],
    data_dir: File,
    *,
    images: File | Sequence[File] = (),
    features: File | None = None,
    text: File | Sequence[File] = (),
    trees: File | None = None,
    vocabulary: File | None = None,
    backbone_path: File | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Turns captions and photos into training data. Features that are in `data_dir` are kept.

    Args:
      captions: One file or folder of captions, or several.
      images: One folder of photos, or several. By default, any folders of `captions`.
      features: Features computed elsewhere, in place of `images`.
      text: Files of sentences or captions that have no photo, to train on too.
      trees: A file of the captions' trees, for R-RNN.
      vocabulary: A file of words, in place of those that `min_count` keeps.
      backbone_path: A local copy of the backbone's weights.
      settings: Any other flag of `tpgn prepare --help`.

    Returns:
      "photos" by split, the numbers of "captions", "trees", "text" sentences and "words", and a
      line for each reason for which something was "left_out".
    """
    require_known(settings, PrepareConfig.fields())
    if isinstance(settings.get("backbone"), os.PathLike):
        settings["backbone"] = os.fspath(settings["backbone"])
    config, folders = PrepareConfig(**settings), files.paths(images)
    if not files.paths(captions):
        raise UsageError("`captions` must be given.")
    if not folders and not features:
        folders = list(filter(Path.is_dir, files.paths(captions)))
    if not folders and not features:
        raise UsageError("`images` or `features` must be given.")
    recipe = preparation.Recipe(
        splitter=Splitter(config.val_share, config.test_share, config.seed),
        keep_restval=config.restval == "train",
        min_count=config.min_count,
        vocabulary=read_vocabulary(Path(vocabulary)) if vocabulary else None,
        trees=Path(trees) if trees else None,
        text=files.paths(text),
        encoding=config.encoding,
    )
    with contextlib.ExitStack() as stack:
        source: feature_sources.FeatureSource
        if features:
            given = {"images": folders, "backbone_path": backbone_path, **settings}
            for name in filter(given.get, ("images", "backbone", "backbone_path", "image_size")):
                progress.warn(f"`{name}` has no effect beside `features`.")
            source = feature_sources.GivenFeatures(
                stack.enter_context(open_features(Path(features)))
            )
        else:
            source = _computed(folders, config, settings.get("image_size"), backbone_path)
        reading = Reading(config, source.matches, for_training=True)
        captioned = read_captions_with_blanks(files.paths(captions), reading)
        dataset, left_out = preparation.prepare(captioned, source, Path(data_dir), recipe)

    sizes = collections.Counter(photo.split for photo in dataset.photos)
    parsed = [tree for photo in dataset.photos for tree in photo.trees]
    return {
        "photos": {split: sizes[split] for split in SPLITS},
        "captions": len(parsed),
        "trees": len(parsed) - parsed.count(None),
        "text": sum(map(len, dataset.text)),
        "words": len(dataset.vocabulary.words),
        "left_out": left_out.summary(),
    }


def _computed(
    folders: list[Path], config: PrepareConfig, size: int | None, local_copy: File | None
) -> feature_sources.FeatureSource:
    spec = catalogue.resolve(config.backbone, size)

    def run(paths: Sequence[Path]) -> Iterator[np.ndarray | TpgnError]:
        runtime.start_tensorflow(long_job=True)
        from tpgn_tf.vision.backbone import Backbone
        from tpgn_tf.vision.extraction import extract

        weights = Path(local_copy) if local_copy else None
        lowered = runtime.grants_bfloat16(config.bfloat16)
        backbone = Backbone(spec, weights, lowered or runtime.uses_bfloat16(config.precision))
        with runtime.bfloat16(lowered and not backbone.can_lower):
            yield from extract(backbone, paths)

    return feature_sources.ComputedFeatures(PhotoIndex(folders), spec, run)
