"""The loss terms that a run can add to the cross-entropy, by name. Imports no TensorFlow."""

import math
import pkgutil
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from tpgn_tf.errors import UsageError

# Maps the model, its `Prediction` of a batch's words and a seed [2] to a loss for each word.
LossTerm = Callable[[Any, Any, Any], Any]
Term = TypeVar("Term", bound=LossTerm)

TOTAL, CROSS_ENTROPY, REGULARIZATION = "loss", "cross_entropy", "regularization"
INTERCHANGE = "interchange"

_TERMS: dict[str, LossTerm] = {}


def register_loss(name: str) -> Callable[[Term], Term]:
    """A decorator, after which `loss=name:weight` adds a function to the loss of a run.

    It is called as `term(model, prediction, seed)`, in a graph, and gives a loss for each word, or
    their sum. Like the cross-entropy, that is divided by the number of words in an average batch.
    """

    def register(term: Term) -> Term:
        if name in (TOTAL, CROSS_ENTROPY, REGULARIZATION, INTERCHANGE):
            raise UsageError(f"The loss term {name} is built in. Give yours another name.")
        _TERMS[name] = term
        return term

    return register


def terms(chosen: Iterable[str], interchange: float = 0) -> dict[str, tuple[LossTerm, float]]:
    """Each term with its weight, from texts such as "name:0.1". A name alone weighs 1."""
    found = {}
    if interchange:
        found[INTERCHANGE] = pkgutil.resolve_name(f"{__package__}.interchange:loss"), interchange
    for text in chosen:
        name, _, number = text.partition(":")
        if name not in _TERMS:
            fix = "Load the module that registers it with `import`"
            if name == INTERCHANGE:
                fix = "The interchange loss has a setting of its own, `interchange`"
            raise UsageError(f"`loss={text}` is no registered loss term. {fix}.")
        try:
            weight = float(number or 1)
        except ValueError:
            weight = math.nan
        if not math.isfinite(weight) or name in found:
            raise UsageError(f"`loss={text}`: give each term once, as in `loss={name}:0.1`.")
        found[name] = _TERMS[name], weight
    return found
