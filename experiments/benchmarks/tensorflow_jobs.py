"""What `models` times of ours, on untrained models, through the code that the commands use."""

import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tpgn_tf
from tpgn_tf import runtime
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.experiments.benchmarks.timing import (
    SAMPLE_PHOTOS,
    Job,
    Spread,
    alternate,
    noise_jpeg,
    rate,
    spread_batches,
)
from tpgn_tf.grammar.rules import Grammar
from tpgn_tf.layers import BlockDiagUnbind
from tpgn_tf.models import registry, storage
from tpgn_tf.models.examples import Examples
from tpgn_tf.models.rrnn.tree_examples import trees_of
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.models.tpgn.config import TPGNConfig
from tpgn_tf.text.vocabulary import END, PAD
from tpgn_tf.training.config import TrainConfig
from tpgn_tf.training.step import TrainStep
from tpgn_tf.vision import catalogue
from tpgn_tf.vision.backbone import Backbone
from tpgn_tf.word_vectors.record import WordVectors
from tpgn_tf.word_vectors.tables import FITTED_WIDTH

_BATCHES = 8
_MATRIX_SIDE = 3072
_VECTORS = WordVectors(FITTED_WIDTH + TPGNConfig.context_width)
_ROUNDS_A_REPEAT = 5


@keras.saving.register_keras_serializable("tpgn_tf")
class LiteralUnbind(BlockDiagUnbind):
    """Eq. 17 as printed, with a d²×d² S for every row. As a TPGN's `cell`, it runs step by step."""

    def call(self, inputs: Any) -> Any:
        sentence, unbinding = inputs
        d = math.isqrt(sentence.shape[-1])
        blocks = tf.eye(d)[:, None, :, None] * tf.reshape(sentence, [-1, 1, d, 1, d])
        return tf.linalg.matvec(tf.reshape(blocks, [-1, d * d, d * d]), unbinding)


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


def captioner(name: str, data_dir: Path, repeats: int, d: int) -> dict[str, dict[str, Spread]]:
    """Training and beam-3 decoding for "tpgn", "tpgn_literal" or "cnn_lstm"."""
    dataset = Dataset.open(data_dir)
    train = rate(training(name, data_dir, d), repeats)
    decode = _decoder(_untrained(name, dataset, d), dataset)
    features = dataset.features_of(dataset.split("train")[: 16 if name == "tpgn_literal" else 340])
    beam = rate(Job(lambda: decode(features), len(features)), repeats)
    results = {"train_captions_per_s": {name: train}, "beam_captions_per_s": {name: beam}}
    if name == "tpgn":
        left, right = tf.random.normal([2, _MATRIX_SIDE, _MATRIX_SIDE])
        product = Job(lambda: (left @ right).numpy(), 2e-9 * _MATRIX_SIDE**3)
        each = 1e-9 * _flops_per_caption(dataset, d)
        useful = Spread(*(value * each for value in train))
        results["gflops"] = {"tpgn_useful": useful, "matmul": rate(product, 2 * repeats)}
    return results


def training(name: str, data_dir: Path, d: int) -> Job:
    """The literal form is so slow that it gets only the batch of median length."""
    dataset = Dataset.open(data_dir)
    count = 1 if name == "tpgn_literal" else _BATCHES
    return _training(_untrained(name, dataset, d), dataset, TrainConfig.batch_size, count)


def one_photo(names: Sequence[str], data_dir: Path, repeats: int, d: int) -> dict[str, Spread]:
    """Beam 3 on one photo at a time. It is brief and easily disturbed, so the models take turns."""
    dataset = Dataset.open(data_dir)
    few = dataset.features_of(dataset.split("train")[:8])[:, None]

    def job(name: str) -> Job:
        decode = _decoder(_untrained(name, dataset, d), dataset)
        return Job(lambda: list(map(decode, few)), len(few))

    return alternate({name: job(name).per_second for name in names}, _ROUNDS_A_REPEAT * repeats)


def trees(data_dir: Path, repeats: int) -> dict[str, Spread]:
    """R-RNN's training in batches, and on one tree at a time as in its paper."""
    dataset = Dataset.open(data_dir)
    grammar = Grammar.from_trees(trees_of(dataset.split("train")))
    if not grammar.rules:
        return {}
    config, width = registry.config({"architecture": "rrnn"}), dataset.features.shape[1]
    model = storage.create(
        ModelSpec(config, dataset.vocabulary, dataset.backbone, width, None, grammar)
    )
    return {
        "batched": rate(_training(model, dataset, TrainConfig.batch_size, _BATCHES), repeats),
        "one_at_a_time": rate(_training(model, dataset, 1, 64), repeats),
    }


def backbone(name: str, repeats: int) -> dict[str, Spread]:
    """Photos a second from the bytes of 640×480 JPEGs: to features, and SigLIP's to captions."""
    photos, spec, bfloat16 = _photos(), catalogue.resolve(name), runtime.uses_bfloat16("auto")

    def features(bfloat16: bool) -> Spread:
        network = Backbone(spec, None, bfloat16)
        return rate(Job(lambda: list(network.extract(photos)), len(photos)), repeats)

    results = {name: features(bfloat16)}
    if name == "siglip":
        if bfloat16:
            results["siglip_float32"] = features(False)
        results["siglip_to_captions"] = rate(captioning(), repeats)
    return results


def captioning() -> Job:
    model, photos = tpgn_tf.load(), _photos()
    return Job(lambda: model.caption_all(photos), len(photos))


def _untrained(name: str, dataset: Dataset, d: int) -> Any:
    settings: dict[str, Any] = {"architecture": name.removesuffix("_literal")}
    if name != "cnn_lstm":
        settings["d"] = d
    if name == "tpgn_literal":
        settings["cell"] = LiteralUnbind.__name__
    config, width = registry.config(settings), dataset.features.shape[1]
    return storage.create(ModelSpec(config, dataset.vocabulary, dataset.backbone, width, _VECTORS))


def _examples(dataset: Dataset) -> Examples:
    photos = dataset.split("train")[:SAMPLE_PHOTOS]
    return Examples.of_captions(dataset.features, photos, dataset.vocabulary)


def _flops_per_caption(dataset: Dataset, d: int) -> float:
    captions = _examples(dataset).words
    batches = spread_batches(captions.lengths, TrainConfig.batch_size, _BATCHES)
    words = [padded[padded != PAD] for padded in map(captions.padded, batches)]
    counts = sum(map(len, words)), sum(len(np.unique(batch)) for batch in words)
    total = step_flops(d, _VECTORS.width, len(dataset.vocabulary), *counts)
    return total / sum(map(len, batches)) + 4 * dataset.features.shape[1] * d**2


def _decoder(model: Any, dataset: Dataset) -> Callable[[np.ndarray], object]:
    """An untrained model would stop at once or never, so every caption gets the mean length."""
    model.readout.bias.assign(-1e4 * (np.arange(len(dataset.vocabulary)) == END))
    length = round(_examples(dataset).words.lengths.mean())
    return functools.partial(Decoder(model).best, options=DecodingOptions(max_length=length))


def _training(model: Any, dataset: Dataset, batch_size: int, count: int) -> Job:
    examples = model.examples(dataset.features, dataset.split("train")[:SAMPLE_PHOTOS])
    batches = spread_batches(examples.words.lengths, batch_size, count)
    words = examples.words.lengths.mean() * len(batches[0])
    step = TrainStep(model, TrainConfig(), tf.distribute.get_strategy(), words)

    def work() -> None:
        for batch in batches:
            step(examples.batch, batch)

    return Job(work, sum(map(len, batches)))


def _photos() -> list[bytes]:
    return [noise_jpeg(4, 90)] * 32
