"""A trained model's captions and perplexities on one split of a prepared data set."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from tpgn_tf.data.dataset import Dataset, Photo
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.errors import TpgnError
from tpgn_tf.evaluation.likelihood import Likelihood
from tpgn_tf.evaluation.reconstruction import Reconstruction
from tpgn_tf.io import progress
from tpgn_tf.models import ensemble, storage
from tpgn_tf.models.base import Captioner, SentenceModel
from tpgn_tf.models.tpgn.autoencoder import SentenceAutoencoder
from tpgn_tf.naming.decoder import open_decoder
from tpgn_tf.vision.backbone import open_backbones
from tpgn_tf.vision.backbone_spec import EXTERNAL


def run_model(
    names: ensemble.Names, dataset: Dataset, photos: list[Photo], options: dict[str, object]
) -> tuple[list[str] | None, dict[str, float]]:
    """Gives the captions, if the model makes any, and the scores of `Likelihood`.

    The references are encoded with the model's own vocabulary, whatever the data set's is.
    """
    model, name = ensemble.load(names), "+".join(map(str, ensemble.listed(names)))
    features = features_for(model, name, dataset, photos)
    examples = model.examples(features, [replace(p, row=row) for row, p in enumerate(photos)])
    if not model.spec.captions_photos and not len(examples):
        raise TpgnError(f"{dataset.folder}: has no trees to score. Prepare it with `trees`.")
    likelihood = Likelihood(model, examples).scores() if len(examples) else {}
    if isinstance(model, SentenceAutoencoder):
        sentences = [tokens.split(" ") for photo in photos for tokens in photo.tokens]
        chosen = DecodingOptions.for_model(model.spec, **options)
        likelihood |= Reconstruction(model).scores(sentences, chosen)
    if not model.spec.captions_photos:
        return None, likelihood
    progress.say(f"Captioning {len(photos):,} photos with {name}.")
    chosen = DecodingOptions.for_model(model.spec, **options)
    captions = open_decoder(storage.as_captioner(model, name)).best(features, chosen)
    return [caption.text for caption in captions], likelihood


def features_for(
    model: SentenceModel, name: str, dataset: Dataset, photos: list[Photo]
) -> np.ndarray:
    """The prepared features; or, for a model of another backbone, its own of the same photos."""
    if isinstance(model, Captioner) and model.spec.captions_photos:
        paths = [Path(photo.path) for photo in photos if photo.path and Path(photo.path).is_file()]
        can_compute = len(paths) == len(photos) and model.spec.backbone.name != EXTERNAL
        if model.backbones != [dataset.backbone] and can_compute:
            progress.say(f"{name} has another backbone than {dataset.folder}, so it runs its own.")
            features = list(open_backbones(model.backbones).extract(paths))
            for error in (item for item in features if isinstance(item, TpgnError)):
                raise error
            return np.array(features)
    model.spec.require_features_of(dataset, name)
    return dataset.features_of(photos)
