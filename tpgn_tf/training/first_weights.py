"""The model that a new run starts from: a fresh one, or one that `--init_from` continues."""

import dataclasses
from pathlib import Path

import keras
import numpy as np

from tpgn_tf import progress
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.data.vocabulary import Vocabulary
from tpgn_tf.errors import TpgnError
from tpgn_tf.grammar.rules import IMPOSSIBLE, Grammar
from tpgn_tf.layers import FeatureProjection
from tpgn_tf.models import storage, tree_stack
from tpgn_tf.models.captioner import SentenceModel
from tpgn_tf.models.examples import Examples
from tpgn_tf.models.spec import GLOVE_MODELS, TREE_MODELS, ModelConfig, ModelSpec, WordVectors
from tpgn_tf.models.tree_examples import trees_of
from tpgn_tf.training import word_vectors

# The settings that decide the shapes of the weights.
INHERITED = ("d", "units", "deembedding", "context_width")


def first_model(
    config: ModelConfig,
    dataset: Dataset,
    seed: int,
    glove: Path | None,
    parent: SentenceModel | None,
) -> tuple[SentenceModel, Examples]:
    """Builds a model for the data, and gives it with its training examples."""
    vocabulary = dataset.vocabulary
    if parent is not None:
        _check_parent(parent.spec, config, dataset)
        vocabulary = Vocabulary([*parent.spec.vocabulary.words, *vocabulary.words])
    spec = ModelSpec(config, vocabulary, dataset.backbone, dataset.features.shape[1])
    if config.architecture in TREE_MODELS:
        grammar = _grammar(dataset) if parent is None else parent.spec.grammar
        spec = dataclasses.replace(spec, grammar=grammar)
    if config.architecture in GLOVE_MODELS:
        vectors, record = _word_vectors(spec, dataset, seed, glove, parent)
        spec = dataclasses.replace(spec, word_vectors=record)
    elif glove:
        progress.warn(f"--glove is ignored: a {config.architecture} learns its own embeddings.")

    keras.utils.set_random_seed(seed)
    model, photos = storage.create(spec), dataset.split("train")
    examples = model.examples(dataset.features, photos)
    if not len(examples):
        raise _no_trees(dataset)
    model.start_from_counts(examples)
    if projections := [layer for layer in model.layers if isinstance(layer, FeatureProjection)]:
        features = dataset.features_of(photos)
        for layer in projections:
            layer.adapt(features)
    if spec.word_vectors:
        model.decoder.set_glove(vectors, spec.word_vectors.seed)
    if parent is not None:
        _inherit(model, parent)
    return model, examples


def _grammar(dataset: Dataset) -> Grammar:
    grammar = Grammar.from_trees(trees_of(dataset.split("train")))
    if not grammar.rules:
        raise _no_trees(dataset)
    if tree_stack.tables(grammar).shortest >= IMPOSSIBLE:
        raise TpgnError(
            f"{dataset.folder}: the rules that occur 5 times or more make no whole tree. "
            "Prepare it with more captions and --trees."
        )
    return grammar


def _no_trees(dataset: Dataset) -> TpgnError:
    return TpgnError(
        f"{dataset.folder}: too few training captions have a tree. Prepare it with --trees; "
        "`tpgn parse` makes them."
    )


def _check_parent(parent: ModelSpec, config: ModelConfig, dataset: Dataset) -> None:
    old, new = parent.config.architecture, config.architecture
    if old != new and not (old in GLOVE_MODELS and new in GLOVE_MODELS):
        raise TpgnError(f"--init_from holds a {old}, which cannot start --architecture={new}.")
    for name in INHERITED:
        if (value := getattr(parent.config, name)) != getattr(config, name):
            raise TpgnError(f"--init_from was trained with --{name}={value}. Use the same value.")
    if config.use_image:
        parent.require_features_of(dataset, "--init_from")


def _word_vectors(
    spec: ModelSpec, dataset: Dataset, seed: int, glove: Path | None, parent: SentenceModel | None
) -> tuple[np.ndarray, WordVectors]:
    vocabulary, config = spec.vocabulary, spec.config
    if parent is None:
        photos = dataset.split("train")
        if glove:
            vectors, record, _ = word_vectors.from_file(glove, vocabulary, config, seed, None)
        else:
            vectors, record = word_vectors.from_captions(photos, vocabulary, config, seed)
        width = word_vectors.context_width(config, record.width)
        return word_vectors.with_contexts(vectors, record, photos, vocabulary, width)

    old, old_words = parent.spec.word_vectors, parent.spec.vocabulary
    assert old is not None
    table = parent.decoder.embeddings.numpy()[:, : old.width]
    if not glove:
        if new := len(vocabulary) - len(old_words):
            hint = f" Give --glove={old.source} to use its vectors." if old.source else ""
            progress.warn(f"{new} new words get random vectors.{hint}")
        return word_vectors.stand_ins(table, len(vocabulary), seed), old
    vectors, record, digest = word_vectors.from_file(glove, vocabulary, config, old.seed, old_words)
    if digest != old.digest:
        raise TpgnError(
            f"{glove}: --init_from was trained with other word vectors "
            f"({old.source or 'fitted on its captions'}). Give the same --glove, or none."
        )
    if old.context_width:
        return word_vectors.grown(table, vectors), dataclasses.replace(old, digest=record.digest)
    return vectors, record


def _inherit(model: SentenceModel, parent: SentenceModel) -> None:
    """Copies every weight that both have. New words come last, and keep their fresh values."""
    inherited = storage.weights_of(parent)
    for name, weight in model.named_weights().items():
        if name not in inherited:
            continue
        old, value = inherited[name], np.array(weight.numpy())
        known = tuple(map(slice, old.shape))
        if value.ndim == 2 and not weight.trainable:  # The frozen tables were centred anew.
            value += np.median(old - value[known], axis=0)
        value[known] = old
        weight.assign(value)
