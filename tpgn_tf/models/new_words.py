"""Gives a trained captioner further words, before any step of training.

A new word starts as a blend of the words that the model expected in its place: "twiga" as
"giraffe". Its row of the output layer then leans towards the states in which it was due, which is
the imprinting of Qi, Brown and Lowe ("Low-Shot Learning with Imprinted Weights"). Last, its bias is
set so that the model expects it just as often as the captions have it, and no more.
"""

from typing import Any

import numpy as np
import scipy.special

from tpgn_tf.models import weights
from tpgn_tf.models.examples import Examples
from tpgn_tf.models.word_captioner import WordCaptioner
from tpgn_tf.text.vocabulary import PAD, UNKNOWN

_LEAN = 0.1  # As a share of the usual length of a row.
_SHARPNESS = 2  # The blend's weights are the probabilities, to this power.
_SCALING_STEPS = 20
# These bound the time and the memory on a large data set.
_WORDS_AT_ONCE, _CAPTIONS_FOR_A_WORD, _OTHER_CAPTIONS, _BATCH_SIZE = 256, 8, 500, 128


def place(model: WordCaptioner, parent: WordCaptioner, examples: Examples, blend: bool) -> None:
    """Sets the weights of the words that `model` has after those of `parent`.

    Args:
      blend: Off, it keeps their vectors, which came from a file, and sets only their biases.
    """
    known, size = len(parent.spec.vocabulary), len(model.spec.vocabulary)
    words = np.intersect1d(np.arange(known, size), examples.words.values)
    if (bias := getattr(model.readout, "bias", None)) is not None:
        bias.assign(np.where(np.arange(size) < known, bias, np.min(bias.numpy()[:known])))
    for start in range(0, len(words), _WORDS_AT_ONCE):
        group = words[start : start + _WORDS_AT_ONCE]
        sample = _captions_with(group, examples)
        if blend:
            _blend(model, parent, group, *_states(parent, examples, sample))
        if bias is not None:
            _match_counts(model.readout, group, *_states(model, examples, sample))


def _captions_with(words: np.ndarray, examples: Examples) -> np.ndarray:
    values, random = examples.words.values, np.random.default_rng(0)
    places = np.flatnonzero(np.isin(values, words))
    captions = np.searchsorted(examples.words.starts, places, "right") - 1
    chosen = [captions[values[places] == word][:_CAPTIONS_FOR_A_WORD] for word in words]
    return np.unique(np.concatenate([*chosen, random.permutation(len(examples))[:_OTHER_CAPTIONS]]))


def _states(model: WordCaptioner, examples: Examples, sample: np.ndarray) -> list[np.ndarray]:
    """What the model predicts each word of these captions from, and that word."""
    outputs, targets = [], []
    for start in range(0, len(sample), _BATCH_SIZE):
        batch = examples.batch(sample[start : start + _BATCH_SIZE])
        words = batch["words"]
        read = np.where(words < len(model.spec.vocabulary), words, UNKNOWN)
        outputs.append(model.outputs(batch["features"], read))
        targets.append(words[words != PAD])
    return [np.concatenate(outputs), np.concatenate(targets)]


def _blend(
    model: WordCaptioner,
    parent: WordCaptioner,
    words: np.ndarray,
    states: np.ndarray,
    targets: np.ndarray,
) -> None:
    due = [states[targets == word] for word in words]
    expected = np.array([_expected(parent.readout, each) for each in due]) ** _SHARPNESS
    expected /= expected.sum(axis=1, keepdims=True)
    lean = np.array([each.mean(axis=0) for each in due]) - states.mean(axis=0)
    lean /= np.linalg.norm(lean, axis=1, keepdims=True) + 1e-12

    old, of_readout = weights.values(parent), set(map(id, model.readout.weights))
    for name, weight in weights.named(model).items():
        if name not in old or len(old[name].shape) != len(weight.shape):
            continue
        for axis in np.flatnonzero(np.not_equal(old[name].shape, weight.shape)):
            value, rows = np.array(weight.numpy()), np.moveaxis(old[name], axis, 0)
            if len(rows) != expected.shape[1]:
                continue
            new = np.tensordot(expected, rows, 1)
            if id(weight) in of_readout and new.shape == lean.shape:
                new += _LEAN * np.linalg.norm(rows, axis=1).mean() * lean
            np.moveaxis(value, axis, 0)[words] = new
            weight.assign(value)


def _expected(readout: Any, states: np.ndarray) -> np.ndarray:
    """The mean probability of each real word."""
    logits = np.array(readout.call(states))
    logits[:, : UNKNOWN + 1] = -np.inf
    return scipy.special.softmax(logits, axis=1).mean(axis=0)


def _match_counts(readout: Any, words: np.ndarray, states: np.ndarray, targets: np.ndarray) -> None:
    """Iterative scaling of these words' biases."""
    parts = []
    for block in np.array_split(states, len(states) // 2048 + 1):
        logits = np.asarray(readout.call(block), np.float64)
        others = scipy.special.logsumexp(np.delete(logits, words, axis=1), axis=1, keepdims=True)
        parts.append(np.exp(logits[:, words] - others))
    odds, factors = np.concatenate(parts), np.ones(len(words))
    counts = np.bincount(targets, minlength=words.max() + 1)[words]
    for _ in range(_SCALING_STEPS):
        factors = counts / ((1 / (1 + odds @ factors)) @ odds)
    bias = np.array(readout.bias.numpy())
    bias[words] += np.log(factors)
    readout.bias.assign(bias)
