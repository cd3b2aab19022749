"""Has a model read given captions of one photo: for their scores, or for a trace."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tpgn_tf.data import order
from tpgn_tf.data.dataset import MAX_WORDS, Photo
from tpgn_tf.errors import TpgnError
from tpgn_tf.grammar.brackets import parse_tree
from tpgn_tf.grammar.tree import Tree
from tpgn_tf.grammar.tree_file import normalise
from tpgn_tf.models.base import Captioner, Edit
from tpgn_tf.models.examples import Examples
from tpgn_tf.results import Caption, Score, Trace
from tpgn_tf.text.tokenizer import tokenize
from tpgn_tf.text.vocabulary import END

Given = str | Caption
_Read = tuple[tuple[str, ...], Tree | None]  # A caption's words, and for an R-RNN its tree.

_BATCH_SIZE = 256


def scores(
    model: Captioner, features: np.ndarray, captions: Sequence[Given], edit: Edit | None = None
) -> list[Score]:
    """Scores each caption against one photo's features, [width]."""
    read, found = [_read(model, caption) for caption in captions], []
    if edit:
        log_probs = [_edited_log_probs(model, features, words, edit) for words, _ in read]
    else:
        log_probs = _log_probs(model, features, read)
    for caption, (words, _), own in zip(captions, read, log_probs, strict=True):
        total = float(sum(values.sum() for values in own.values()))
        each = tuple(own["words"][: len(words)].tolist())
        unknown = tuple(dict.fromkeys(word for word in words if word not in model.spec.vocabulary))
        found.append(Score(str(caption), total, words, each, unknown))
    return found


def trace(
    model: Captioner, features: np.ndarray, caption: Given, edit: Edit | None = None
) -> Trace:
    """The values behind one caption. Those of the end token's step are left out."""
    words, tree = _read(model, caption)
    if edit:
        _, values = _read_edited(model, features, model.spec.vocabulary.encode(words), edit)
    else:
        batch = _examples(model, features, [(words, tree)]).batch(np.arange(1))
        values = model.trace(batch | {"words": batch["words"][:, : len(words)]})
    arrays = {name: np.array(value) for name, value in values.items()}
    nodes = tuple(node.label for node in tree.preorder()) if tree else ()
    return Trace(words, arrays, model.spec.vocabulary.tokens, nodes)


def _log_probs(
    model: Captioner, features: np.ndarray, read: Sequence[_Read]
) -> list[dict[str, np.ndarray]]:
    """For each caption, those of its "words" and of any "rules"."""
    examples = _examples(model, features, read)
    found: list[dict[str, np.ndarray]] = [{} for _ in read]
    for batch in order.by_length(examples.words.lengths, _BATCH_SIZE, np.arange(len(read))):
        for kind, part in model.cross_entropy(examples.batch(batch)).items():
            values, rows = -part.values.numpy().astype(float), part.rows.numpy()
            for row, index in enumerate(batch):
                found[index][kind] = values[rows == row]
    return found


def _edited_log_probs(
    model: Captioner, features: np.ndarray, words: Sequence[str], edit: Edit
) -> dict[str, np.ndarray]:
    ids = [*model.spec.vocabulary.encode(words), END]
    log_probs, _ = _read_edited(model, features, ids, edit)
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


def _read(model: Captioner, caption: Given) -> _Read:
    if not isinstance(caption, str | Caption):
        raise TypeError(f"A caption is text or a Caption, not {type(caption).__name__}.")
    tree = None
    if model.spec.grammar:
        brackets = (caption.tree or "") if isinstance(caption, Caption) else caption
        if not brackets.lstrip().startswith("("):
            raise TpgnError(
                f"An R-RNN reads a caption with its tree, and {str(caption)[:60]!r} has none. Give "
                "Penn brackets, as `tpgn parse` makes them."
            )
        tree = normalise(parse_tree(brackets))
        words = tuple(tree.words())
    else:
        own = isinstance(caption, Caption) and caption.words
        words = own or tuple(tokenize(str(caption), model.spec.vocabulary))
    if not 0 < len(words) <= MAX_WORDS:
        raise TpgnError(
            f"{str(caption)[:60]!r} has {len(words)} words. Give a caption of 1 to {MAX_WORDS}."
        )
    return words, tree


def _examples(model: Captioner, features: np.ndarray, read: Sequence[_Read]) -> Examples:
    tokens, trees = [" ".join(w) for w, _ in read], [str(t) if t else None for _, t in read]
    return model.examples(features[None], [Photo("", "", None, "test", 0, tokens, tokens, trees)])
