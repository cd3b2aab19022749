"""The figures of a study of roles, and what follows from them. Imports no TensorFlow."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np

# The rows of "Interventions".
GRAMMAR = "Another's u: its parts of speech"
DONORS_NOUNS = "Another's u: its nouns"
OWN_NOUNS = "Another's u: own nouns"
NOUN_FOR_VERB = "A noun's u at a verb: a noun"
MEAN_U = "The mean u: CIDEr"
# The rows of "Patterns".
FREE, STEERED, MASKED = "No pattern", "Through u", "Masking the vocabulary"

# An edit's effect is the share of the way from the random edit's figure to 100% that it goes.
_LARGE_EFFECT, _SMALL_EFFECT = 0.5, 0.15
_RESAMPLES = 1000


class Estimate(TypedDict):
    """A value, and half its 95% interval."""

    value: float
    margin: float


Table = dict[str, dict[str, Estimate]]


def resampled(totals: np.ndarray, counts: np.ndarray, seed: int) -> Estimate:
    """Σ totals / Σ counts, from totals [repeats, photos]. A resample takes one of the repeats."""
    random = np.random.default_rng(seed)
    photos = random.integers(len(counts), size=(_RESAMPLES, len(counts)))
    repeats = random.integers(len(totals), size=(_RESAMPLES, 1))
    low, high = np.percentile(totals[repeats, photos].sum(1) / counts[photos].sum(1), [2.5, 97.5])
    value = totals.mean(axis=0).sum() / counts.sum()
    return {"value": float(value), "margin": float(high - low) / 2}


def matches(tags: Sequence[str], wanted: Sequence[str]) -> int:
    """At how many places two patterns agree."""
    return sum(a == b for a, b in zip(tags, wanted, strict=False))


def cider_left(edits: Mapping[str, Mapping[str, Estimate]], arm: str = "edited") -> float | None:
    """The share of the greedy CIDEr that is left with the mean u, if there was any."""
    whole = edits[MEAN_U]["unedited"]["value"]
    return edits[MEAN_U][arm]["value"] / whole if whole else None


def conclusion(edits: Mapping[str, Mapping[str, Estimate]]) -> str:
    """One sentence on whether u decides the part of speech, with the figures that say so."""
    clauses = {
        GRAMMAR: "another caption's u brings {:.0%} of its parts of speech (a random edit, {:.0%})",
        NOUN_FOR_VERB: "a noun's u turns {:.0%} of verbs into nouns (a random edit, {:.0%})",
    }
    evidence, effects = [], []
    for name in filter(edits.__contains__, clauses):
        edited, random, gain = (
            edits[name][a] for a in ("edited", "random edit", "edited − random")
        )
        evidence.append(clauses[name].format(edited["value"], random["value"]))
        beyond_noise = gain["value"] > gain["margin"]
        effects.append(gain["value"] / (1 - random["value"]) if beyond_noise else 0)
    if (left := cider_left(edits)) is not None:
        evidence.append(f"one fixed u leaves {left:.0%} of the CIDEr")

    if min(effects) >= _LARGE_EFFECT:
        verdict = "In this model, u decides the part of speech"
    elif max(effects) >= _SMALL_EFFECT:
        verdict = "In this model, u partly decides the part of speech"
    elif max(effects):
        verdict = "In this model, u hardly decides the part of speech"
    else:
        verdict = "These photos show no effect of u on the part of speech"
    *first, last = evidence
    return f"{verdict}: {', '.join([*first, f'and {last}']) if first else last}."
