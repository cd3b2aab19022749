"""One model whose weights are the mean of several (Wortsman et al., "Model Soups")."""

from collections.abc import Mapping, Sequence

import numpy as np

from tpgn_tf.errors import TpgnError
from tpgn_tf.models import storage, weights
from tpgn_tf.models.base import SentenceModel

_LEAST_LIKENESS = 0.5
_FLOAT16_MAX = float(np.finfo(np.float16).max)


def average(names: Sequence[str]) -> SentenceModel:
    """The mean of models that differ only in what they learned, with the first one's settings."""
    first = storage.load(names[0])
    totals = {key: value.astype(np.float64) for key, value in weights.values(first).items()}
    for name in names[1:]:
        other = storage.load(name)
        if difference := _difference(first, other):
            raise TpgnError(
                f"{name}: differs from {names[0]} in its {difference}. "
                "Average runs that were trained with `init_from` one model, on the same data."
            )
        values = weights.values(other)
        if _likeness(first, values) < _LEAST_LIKENESS:
            raise TpgnError(
                f"{name}: has no start in common with {names[0]}, so their mean would be useless. "
                "Average runs that were trained with `init_from` one trained model, or give "
                "`model` several times to `tpgn caption`, for an ensemble."
            )
        for key, value in values.items():
            totals[key] += value
    weights.assign(first, {key: total / len(names) for key, total in totals.items()})
    if len(names) > 1:
        first.set_fits({})  # They were fitted to other weights.
    return first


def round_to_float16(model: SentenceModel) -> None:
    """Rounds the matrices, so that `storage.save` writes them in half the room."""
    for weight in model.weights:
        if len(weight.shape) > 1 and np.abs(values := weight.numpy()).max() < _FLOAT16_MAX:
            weight.assign(values.astype(np.float16))


def _likeness(model: SentenceModel, other: Mapping[str, np.ndarray]) -> float:
    """The median correlation between the two models' trained matrices. By chance it is about 0."""
    matrices = {n: w for n, w in weights.named(model).items() if w.trainable and len(w.shape) == 2}
    pairs = [(weight.numpy().ravel(), other[name].ravel()) for name, weight in matrices.items()]
    return float(np.median([np.corrcoef(a, b)[0, 1] for a, b in pairs if a.std() and b.std()]))


def _difference(first: SentenceModel, other: SentenceModel) -> str | None:
    """Names what keeps the weights of two models from meaning the same, if anything does."""
    ours, theirs = _makeup(first), _makeup(other)
    return next((part for part in ours if ours[part] != theirs[part]), None)


def _makeup(model: SentenceModel) -> dict[str, object]:
    spec = model.spec.to_json()
    return {
        "architecture": model.spec.config.architecture,
        "cell": spec["config"].get("cell"),
        "backbone": spec["backbone"],
        "vocabulary": spec["words"],
        "rules": spec["rules"],
        "word vectors": (spec["word_vectors"], spec["config"].get("deembedding")),
        "sizes": {key: tuple(weight.shape) for key, weight in weights.named(model).items()},
    }
