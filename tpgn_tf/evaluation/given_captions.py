"""Has a model read given captions of one photo: for their scores, or for a trace."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tpgn_tf.data import order
from tpgn_tf.data.dataset import Photo
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.reading import Given, Reading, read
from tpgn_tf.models.base import Captioner, Edit
from tpgn_tf.models.examples import Examples
from tpgn_tf.results import Score, Trace
from tpgn_tf.text.vocabulary import END

_BATCH_SIZE = 256


def scores(
    model: Captioner,
    features: np.ndarray,
    captions: Sequence[Given],
    edit: Edit | None = None,
    decoder: Decoder | None = None,
) -> list[Score]:
    """Scores each caption against one photo's features, [width]."""
    readings, found = [read(model.spec, features, caption, decoder) for caption in captions], []
    if edit:
        log_probs = [_edited_log_probs(model, reading, edit) for reading in readings]
    else:
        log_probs = _log_probs(model, readings)
    for caption, (words, own_words, *_), own in zip(captions, readings, log_probs, strict=True):
        total = float(sum(values.sum() for values in own.values()))
        each = tuple(own["words"][: len(words)].tolist())
        unknown = tuple(dict.fromkeys(w for w in own_words if w not in model.spec.vocabulary))
        found.append(Score(str(caption), total, words, each, unknown))
    return found


def trace(
    model: Captioner,
    features: np.ndarray,
    caption: Given,
    edit: Edit | None = None,
    decoder: Decoder | None = None,
) -> Trace:
    """The values behind one caption. Those of the end token's step are left out."""
    words, own_words, tree, features = reading = read(model.spec, features, caption, decoder)
    if edit:
        _, values = _read_edited(model, features, model.spec.vocabulary.encode(own_words), edit)
    else:
        batch = _examples(model, [reading]).batch(np.arange(1))
        values = model.trace(batch | {"words": batch["words"][:, : len(words)]})
    arrays = {name: np.array(value) for name, value in values.items()}
    nodes = tuple(node.label for node in tree.preorder()) if tree else ()
    return Trace(words, arrays, model.spec.vocabulary.tokens, nodes)


def _log_probs(model: Captioner, readings: Sequence[Reading]) -> list[dict[str, np.ndarray]]:
    """For each caption, those of its "words" and of any "rules"."""
    examples = _examples(model, readings)
    found: list[dict[str, np.ndarray]] = [{} for _ in readings]
    for batch in order.by_length(examples.words.lengths, _BATCH_SIZE, np.arange(len(found))):
        for kind, part in model.cross_entropy(examples.batch(batch)).items():
            values, rows = -part.values.numpy().astype(float), part.rows.numpy()
            for row, index in enumerate(batch):
                found[index][kind] = values[rows == row]
    return found


def _edited_log_probs(model: Captioner, reading: Reading, edit: Edit) -> dict[str, np.ndarray]:
    ids = [*model.spec.vocabulary.encode(reading.own_words), END]
    log_probs, _ = _read_edited(model, reading.features, ids, edit)
    return {"words": log_probs[range(len(ids)), ids].astype(float)}


def _read_edited(
    model: Any, features: np.ndarray, ids: Sequence[int], edit: Edit
) -> tuple[np.ndarray, dict[str, Any]]:
    """Each step's log-probabilities, [steps, vocabulary], and the values of a trace."""
    used: dict[str, np.ndarray] = {}

    def record(step: int, rows: np.ndarray, values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        used.update(values | edit(step, rows, values))
        return used

    edited, steps = model.edited(record), []
    state = edited.start(features[None], len(ids))
    for word in ids:
        _, state = edited.predict_action(state)
        memory, u = state.inner.memory, tf.constant(used["u"])
        output = model.emit(model.split(memory)[0], u)
        steps.append(model.named_values(output, memory) | {"u": u, "x": model.readout(output)})
        state, _ = edited.take_action(state, tf.constant([word]))
    values = {name: tf.concat([step[name] for step in steps], 0) for name in steps[0]}
    return tf.nn.log_softmax(values["x"]).numpy(), values | {"x": tf.nn.softmax(values["x"])}


def _examples(model: Captioner, readings: Sequence[Reading]) -> Examples:
    photos = []
    for row, (_, words, tree, _) in enumerate(readings):
        tokens = [" ".join(words)]
        photos.append(
            Photo("", "", None, "test", row, tokens, tokens, [str(tree) if tree else None])
        )
    return model.examples(np.array([reading.features for reading in readings]), photos)
