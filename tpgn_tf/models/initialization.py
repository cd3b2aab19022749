"""The model that a new run starts from: a fresh one, or one that continues another."""

import dataclasses
from pathlib import Path

import keras
import numpy as np

from tpgn_tf.data.dataset import Dataset
from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.io import progress
from tpgn_tf.layers import FeatureProjection
from tpgn_tf.models import new_words, registry, weights
from tpgn_tf.models.base import SentenceModel
from tpgn_tf.models.config import ModelConfig, RoleConfig
from tpgn_tf.models.examples import Examples
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.models.tpgn.autoencoder import SentenceAutoencoder
from tpgn_tf.models.word_captioner import WordCaptioner
from tpgn_tf.text.vocabulary import UNKNOWN, Vocabulary
from tpgn_tf.word_vectors import word_classes

_WORDS_SHOWN = 20


def initial_model(
    config: ModelConfig,
    dataset: Dataset,
    parent: SentenceModel | None = None,
    glove: Path | None = None,
    seed: int = 0,
    new_word_count: int = 0,
    image_start: str = "random",
) -> tuple[SentenceModel, Examples]:
    """Builds a model for the data, and gives it with its training examples."""
    vocabulary, classes = dataset.vocabulary, None
    if new_word_count:
        captions = (c.split(" ") for group in dataset.training_captions() for c in group)
        repeated = Vocabulary.from_sentences(captions, new_word_count)
        vocabulary = Vocabulary([*vocabulary.words, *repeated.words])
    if parent is not None:
        _check_parent(parent.spec, config, dataset)
        vocabulary = Vocabulary([*parent.spec.vocabulary.words, *vocabulary.words])
    if isinstance(config, RoleConfig) and config.interchange:
        sentences = dataset.training_sentences(vocabulary)
        inherited = parent.spec.word_classes if parent else None
        classes = word_classes.classify(vocabulary, sentences, config.word_classes, inherited, seed)
    width = dataset.features.shape[1]
    spec = ModelSpec(config, vocabulary, dataset.backbone, width, word_classes=classes)

    keras.utils.set_random_seed(seed)
    model = registry.model_class(config.architecture).for_data(spec, dataset, parent, glove, seed)
    if classes:
        model.require_emit("interchange")
    examples = model.training_examples(dataset)
    model.initialize_biases(examples)
    for layer in model._flatten_layers():
        if isinstance(layer, FeatureProjection):
            layer.adapt(dataset.features_of(dataset.split("train")))
    if parent is not None:
        anew = config.drawn_anew(parent.spec.config)
        _inherit(model, {k: v for k, v in weights.values(parent).items() if not k.endswith(anew)})
        _report_words(parent.spec.vocabulary, vocabulary, examples)
    if image_start == "regression":
        if not (isinstance(parent, SentenceAutoencoder) and model.spec.captions_photos):
            raise UsageError(
                "`image_start=regression` starts a tpgn that sees photos from an autoencoder. "
                "Give the run folder of `tpgn pretrain` as `init_from`, or `image_start=random`."
            )
        parent.fit_projection(model.image, examples)
    if isinstance(parent, WordCaptioner) and isinstance(model, WordCaptioner):
        new_words.place(model, parent, examples, blend=not glove)
    return model, examples


def _report_words(known: Vocabulary, vocabulary: Vocabulary, examples: Examples) -> None:
    if new := vocabulary.tokens[len(known) :]:
        shown = ", ".join(new if len(new) <= _WORDS_SHOWN else [*new[:_WORDS_SHOWN], "…"])
        progress.say(f"New words ({len(new):,}): {shown}")
    if unknown := np.count_nonzero(examples.words.values == UNKNOWN):
        progress.say(
            f"{unknown:,} words of the training captions are too rare to be learned. "
            "`new_word_count` sets how often a word must occur."
        )


def _check_parent(parent: ModelSpec, config: ModelConfig, dataset: Dataset) -> None:
    if not config.can_start_from(parent.config):
        raise TpgnError(
            f"`init_from` holds a {parent.config.architecture}, which cannot start "
            f"`architecture={config.architecture}`."
        )
    old = dataclasses.asdict(parent.config)
    for name, field in config.fields().items():
        if field.metadata.get("fixed") and name in old and old[name] != getattr(config, name):
            raise TpgnError(
                f"`init_from` was trained with `{name}={old[name]}`. Use the same value."
            )
    if config.use_image:
        parent.require_features_of(dataset, "`init_from`")


def _inherit(model: SentenceModel, inherited: dict[str, np.ndarray]) -> None:
    """Copies every weight that both have. New words come last, and keep their fresh values."""
    for name, weight in weights.named(model).items():
        old, value = inherited.get(name), np.array(weight.numpy())
        if old is None or old.ndim != value.ndim or np.any(np.greater(old.shape, value.shape)):
            continue
        known = tuple(map(slice, old.shape))
        if value.ndim == 2 and not weight.trainable:  # The frozen tables were centred anew.
            value += np.median(old - value[known], axis=0)
        value[known] = old
        weight.assign(value)
