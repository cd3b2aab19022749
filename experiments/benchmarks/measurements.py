"""Each measurement, on freshly made models. All go through the code that the commands use."""

import functools
import io
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

import tpgn_tf
from tpgn_tf import runtime
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.experiments.benchmarks.literal import LiteralUnbind
from tpgn_tf.experiments.benchmarks.timing import (
    SAMPLE_PHOTOS,
    Job,
    alternate,
    once,
    rate,
    spread_batches,
)
from tpgn_tf.grammar.rules import Grammar
from tpgn_tf.models import registry, storage
from tpgn_tf.models.rrnn.tree_examples import trees_of
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.models.tpgn.config import TPGNConfig
from tpgn_tf.saved_models import BEST_MODEL
from tpgn_tf.text.vocabulary import END, PAD
from tpgn_tf.training.config import TrainConfig
from tpgn_tf.training.step import TrainStep
from tpgn_tf.vision import catalogue
from tpgn_tf.vision.backbone import Backbone
from tpgn_tf.vision.extraction import extract
from tpgn_tf.word_vectors.record import WordVectors
from tpgn_tf.word_vectors.tables import FITTED_WIDTH

_MATRIX_SIDE = 3072
_VECTORS = WordVectors(FITTED_WIDTH + TPGNConfig.context_width)
_ROUNDS_A_REPEAT = 5


def step_flops(d: int, embedding: int, vocabulary: int, words: int, distinct: int) -> int:
    """The floating-point operations in TPGN's decoder's matrix products, for a training step.

    A product is done forwards, once more if its input needs a gradient, and once more if its
    weight does. The word tables are frozen, and the gates read each distinct word once.
    """
    gates = 4 * d**2 + 4 * d
    recurrent = (d**2 + d) * 4 * d**2 + 4 * d**2 + 4 * d**2  # U and W; w; the small U.
    unbinding = 2 * d**3
    each_word = 3 * (recurrent + unbinding) + 2 * vocabulary * d**2
    return 2 * (words * each_word + distinct * 2 * embedding * gates)


def captioner(name: str, data_dir: Path, repeats: int, d: int) -> dict[str, Any]:
    """Training and beam-3 decoding for "tpgn", "tpgn_literal" or "cnn_lstm"."""
    dataset, literal = Dataset.open(data_dir), name == "tpgn_literal"
    model, photos = _untrained(name, dataset, d), dataset.split("train")[:SAMPLE_PHOTOS]
    spec, examples = model.spec, model.examples(dataset.features, photos)
    # The literal form is so slow that it gets only the batch of median length.
    batches = spread_batches(examples.words.lengths, TrainConfig.batch_size, 1 if literal else 8)
    train = rate(*_training(model, examples, batches), repeats)
    results: dict[str, Any] = {"train": train}
    if name == "tpgn":
        words = [padded[padded != PAD] for padded in map(examples.words.padded, batches)]
        counts = sum(map(len, words)), sum(len(np.unique(batch)) for batch in words)
        total = step_flops(d, _VECTORS.width, len(spec.vocabulary), *counts)
        flops = total / sum(map(len, batches)) + 4 * spec.feature_width * d**2
        left, right = tf.random.normal([2, _MATRIX_SIDE, _MATRIX_SIDE])
        results["matmul"] = rate(
            lambda: (left @ right).numpy(), 2e-9 * _MATRIX_SIDE**3, 2 * repeats
        )
        results["gflops"] = {key: value * flops * 1e-9 for key, value in train.items()}

    decode = _decoder(model, dataset)
    features = dataset.features_of(photos[: 16 if literal else 340])
    return results | {"beam": rate(lambda: decode(features), len(features), repeats)}


def training(data_dir: Path, d: int) -> Job:
    """TPGN's, with the default settings."""
    dataset = Dataset.open(data_dir)
    model = _untrained("tpgn", dataset, d)
    examples = model.examples(dataset.features, dataset.split("train")[:SAMPLE_PHOTOS])
    batches = spread_batches(examples.words.lengths, TrainConfig.batch_size, 8)
    return _training(model, examples, batches)


def one_photo(names: Sequence[str], data_dir: Path, repeats: int, d: int) -> dict[str, Any]:
    """Beam 3 on one photo at a time. It is brief and easily disturbed, so the models take turns."""
    dataset = Dataset.open(data_dir)
    few = dataset.features_of(dataset.split("train")[:8])[:, None]

    def run(name: str) -> Callable[[], float]:
        decode = _decoder(_untrained(name, dataset, d), dataset)
        return lambda: once(lambda: list(map(decode, few)), len(few))

    rates = alternate(list(map(run, names)), _ROUNDS_A_REPEAT * repeats)
    return dict(zip(names, rates, strict=True))


def _untrained(name: str, dataset: Dataset, d: int) -> Any:
    cell = LiteralUnbind.__name__ if name == "tpgn_literal" else TPGNConfig.cell
    config = registry.config({"architecture": name.removesuffix("_literal"), "d": d, "cell": cell})
    width = dataset.features.shape[1]
    return storage.create(ModelSpec(config, dataset.vocabulary, dataset.backbone, width, _VECTORS))


def _decoder(model: Any, dataset: Dataset) -> Callable[[np.ndarray], object]:
    """An untrained model would stop at once or never, so every caption gets the mean length."""
    model.readout.bias.assign(-1e4 * (np.arange(len(dataset.vocabulary)) == END))
    examples = model.examples(dataset.features, dataset.split("train")[:SAMPLE_PHOTOS])
    length = round(examples.words.lengths.mean())
    return functools.partial(Decoder(model).best, options=DecodingOptions(max_length=length))


def trees(data_dir: Path, repeats: int) -> dict[str, Any]:
    """R-RNN's training in batches, and on one tree at a time as in its paper."""
    dataset = Dataset.open(data_dir)
    photos = dataset.split("train")
    grammar = Grammar.from_trees(trees_of(photos))
    if not grammar.rules:
        return {}
    config, width = registry.config({"architecture": "rrnn"}), dataset.features.shape[1]
    model = storage.create(
        ModelSpec(config, dataset.vocabulary, dataset.backbone, width, None, grammar)
    )
    examples = model.examples(dataset.features, photos[:SAMPLE_PHOTOS])
    lengths = examples.words.lengths
    batches = {
        "batched": spread_batches(lengths, TrainConfig.batch_size, 8),
        "one_at_a_time": spread_batches(lengths, 1, 64),
    }
    return {name: rate(*_training(model, examples, b), repeats) for name, b in batches.items()}


def backbone(name: str, repeats: int) -> dict[str, Any]:
    """Photos a second from the bytes of 640×480 JPEGs: to features, and SigLIP's to captions."""
    photos, spec, bfloat16 = _photos(), catalogue.resolve(name), runtime.uses_bfloat16("auto")

    def features(bfloat16: bool) -> dict[str, float]:
        network = Backbone(spec, None, bfloat16)
        return rate(lambda: list(extract(network, photos)), len(photos), repeats)

    results = {name: features(bfloat16)}
    if name == "siglip":
        results |= {"siglip_float32": features(False)} if bfloat16 else {}
        results["siglip_to_captions"] = rate(*captioning(), repeats)
    return results


def captioning() -> Job:
    model, photos = tpgn_tf.load(BEST_MODEL), _photos()
    return lambda: model.caption_all(photos), len(photos)


def _photos() -> list[bytes]:
    buffer = io.BytesIO()
    noise = np.random.default_rng(0).integers(256, size=(120, 160, 3), dtype=np.uint8)
    Image.fromarray(noise).resize((640, 480)).save(buffer, "JPEG", quality=90)
    return [buffer.getvalue()] * 32


def _training(model: Any, examples: Any, batches: list[np.ndarray]) -> Job:
    words = examples.words.lengths.mean() * len(batches[0])
    step = TrainStep(model, TrainConfig(), tf.distribute.get_strategy(), words)
    steps = itertools.count()

    def work() -> None:
        for batch in batches:
            step(examples.batch, batch, TrainConfig.learning_rate, next(steps))

    return work, sum(map(len, batches))
