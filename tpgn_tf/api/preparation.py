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
from tpgn_tf.data.captions.base import CaptionedPhoto, Reading, ReadingOptions
from tpgn_tf.data.captions.reader import read_captions_with_blanks
from tpgn_tf.data.dataset import SPLITS
from tpgn_tf.data.features import feature_sources, feature_store
from tpgn_tf.data.features.feature_file import open_features
from tpgn_tf.data.photo_names import PhotoIndex
from tpgn_tf.data.splits import Splitter
from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.io import files
from tpgn_tf.io.files import File
from tpgn_tf.settings import bfloat16_setting, require_known, seed_setting, setting
from tpgn_tf.text.vocabulary_file import read_vocabulary
from tpgn_tf.vision import catalogue
from tpgn_tf.vision.backbone_spec import EXTERNAL, BackboneSpec

_OF_BACKBONES = ("images", "backbone", "backbone_path", "image_size", "precision", "bfloat16")


@dataclasses.dataclass(frozen=True)
class PrepareConfig(ReadingOptions):
    backbone: str = setting(
        catalogue.DEFAULT_BACKBONE,
        f"The network that computes features: {', '.join(catalogue.BUILT_IN)}, a TensorFlow Hub "
        "URL, or a SavedModel's folder. A folder that is prepared again keeps its own.",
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
    overwrite: bool = False,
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
      overwrite: Replace files in `data_dir` that have our names, but that we did not write.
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
    if features:
        given = {"images": folders or None, "backbone_path": backbone_path, **settings}
        for name in (name for name in _OF_BACKBONES if given.get(name) is not None):
            raise UsageError(f"`{name}` has no effect beside `features`. Leave one of them out.")
    if vocabulary and "min_count" in settings:
        raise UsageError("`min_count` has no effect beside `vocabulary`. Leave one of them out.")
    folder, others = Path(data_dir), filter(None, [features, trees, vocabulary])
    inputs = [*files.paths(captions), *files.paths(text), *map(Path, others)]
    recipe = preparation.Recipe(
        splitter=Splitter(config.val_share, config.test_share, config.seed),
        keep_restval=config.restval == "train",
        min_count=config.min_count,
        vocabulary=read_vocabulary(Path(vocabulary)) if vocabulary else None,
        trees=Path(trees) if trees else None,
        text=files.paths(text),
        encoding=config.encoding,
        replaced=preparation.foreign_files(folder, overwrite, inputs),
    )
    with contextlib.ExitStack() as stack:
        source: feature_sources.FeatureSource
        if features:
            source = feature_sources.GivenFeatures(
                stack.enter_context(open_features(Path(features)))
            )
        else:
            weights = Path(backbone_path) if backbone_path else None
            is_ours = folder / feature_store.HEADER not in recipe.replaced
            stored = feature_store.stored_backbone(folder) if is_ours else None
            spec = _backbone(stored, settings.get("backbone"), settings.get("image_size"), weights)
            source = _computed(folders, config, spec, weights)
        reading = Reading(config, source.matches, for_training=True, walked=folders)
        captioned = read_captions_with_blanks(files.paths(captions), reading)
        _refuse_unused(settings, captioned)
        dataset, left_out = preparation.prepare(captioned, source, folder, recipe)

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


def _backbone(
    stored: BackboneSpec | None, name: str | None, size: int | None, weights: Path | None
) -> BackboneSpec:
    """The one that is named, or else the folder's own, or else the default."""
    if stored and stored.name != EXTERNAL and not name:
        if size in (None, stored.size):
            return stored
        name = stored.name
    return catalogue.resolve(name or catalogue.DEFAULT_BACKBONE, size, local_copy=weights)


def _refuse_unused(settings: dict[str, Any], captioned: Sequence[CaptionedPhoto]) -> None:
    """Refuses the settings that the captions' own splits leave without effect."""
    given = {photo.split for photo in captioned}
    unused = {
        "restval": "restval" not in given and settings.get("restval") == "drop",
        "val_share": None not in given and "val" in given and settings.get("val_share"),
        "test_share": None not in given and settings.get("test_share"),
    }
    for name in filter(unused.get, unused):
        found = ", ".join(sorted(filter(None, given))) or "none"
        raise UsageError(
            f"`{name}` has no effect with the captions' own splits ({found}). Leave it out."
        )


def _computed(
    folders: list[Path], config: PrepareConfig, spec: BackboneSpec, weights: Path | None
) -> feature_sources.FeatureSource:
    def run(paths: Sequence[Path]) -> Iterator[np.ndarray | TpgnError]:
        runtime.start_tensorflow(long_job=True)
        from tpgn_tf.vision.backbone import Backbone

        granted = runtime.grants_bfloat16(config.bfloat16)
        backbone = Backbone(spec, weights, granted or runtime.uses_bfloat16(config.precision))
        with runtime.bfloat16(granted and not backbone.supports_bfloat16):
            yield from backbone.extract(paths)

    return feature_sources.ComputedFeatures(PhotoIndex(folders), spec, run)
