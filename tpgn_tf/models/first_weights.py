"""The model that a new run starts from: a fresh one, or one that continues another."""

import dataclasses

import keras
import numpy as np

from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress
from tpgn_tf.models import new_words, registry, weights
from tpgn_tf.models.base import Origin, SentenceModel
from tpgn_tf.models.config import ModelConfig
from tpgn_tf.models.examples import Examples
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.models.word_captioner import WordCaptioner
from tpgn_tf.text.vocabulary import UNKNOWN, Vocabulary

_WORDS_SHOWN = 20


def first_model(config: ModelConfig, origin: Origin) -> tuple[SentenceModel, Examples]:
    """Builds a model for the data, and gives it with its training examples."""
    dataset, parent = origin.dataset, origin.parent
    vocabulary, inherited = dataset.vocabulary, {}
    if origin.new_word_count:
        captions = (c.split(" ") for photo in dataset.training_photos() for c in photo.tokens)
        repeated = Vocabulary.from_sentences(captions, origin.new_word_count)
        vocabulary = Vocabulary([*vocabulary.words, *repeated.words])
    if parent is not None:
        _check_parent(parent.spec, config, origin)
        vocabulary = Vocabulary([*parent.spec.vocabulary.words, *vocabulary.words])
        inherited = weights.values(parent)
    spec = ModelSpec(config, vocabulary, dataset.backbone, dataset.features.shape[1])
    keras.utils.set_random_seed(origin.seed)
    model = registry.model_class(config.architecture).for_training(spec, origin)
    examples = model.training_examples(dataset)
    model.start_from_counts(examples)
    model.adapt(dataset.features_of(dataset.split("train")))
    _inherit(model, inherited)
    model.start_image(origin, examples)
    if parent is not None:
        _report_words(parent.spec.vocabulary, vocabulary, examples)
    if isinstance(parent, WordCaptioner) and isinstance(model, WordCaptioner):
        new_words.place(model, parent, examples, blend=not origin.glove)
    return model, examples


def _report_words(known: Vocabulary, vocabulary: Vocabulary, examples: Examples) -> None:
    if new := vocabulary.tokens[len(known) :]:
        shown = ", ".join(new[:_WORDS_SHOWN]) + ", …" * (len(new) > _WORDS_SHOWN)
        progress.say(f"New words ({len(new):,}): {shown}")
    if unknown := np.count_nonzero(examples.words.values == UNKNOWN):
        progress.say(
            f"{unknown:,} words of the training captions are too rare to be learned. "
            "`new_word_count` sets how often a word must occur."
        )


def _check_parent(parent: ModelSpec, config: ModelConfig, origin: Origin) -> None:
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
        parent.require_features_of(origin.dataset, "`init_from`")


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
