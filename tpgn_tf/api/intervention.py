"""Turns a user's edit of one candidate into the edit of a batch, and checks what it returns."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tpgn_tf.errors import UsageError
from tpgn_tf.models.base import Edit

Intervention = Callable[[int, dict[str, np.ndarray]], Mapping[str, Any] | None]


def for_each_candidate(intervene: Intervention | None) -> Edit | None:
    if intervene is None:
        return None
    if not callable(intervene):
        raise UsageError("`intervene` must be a function of the step and a dict of S and u.")

    def edit(step: int, rows: np.ndarray, values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        for row in range(len(rows)):
            own = {name: array[row] for name, array in values.items()}
            returned = intervene(step, own)
            if not isinstance(returned, Mapping | None):
                raise UsageError("`intervene` must return a dict with S, u or both, or None.")
            for name, value in (own if returned is None else returned).items():
                if name not in values:
                    raise UsageError(f"`intervene` returned {name!r}. It can edit only S and u.")
                shape = values[name].shape[1:]
                if np.shape(value) != shape or not np.isfinite(value).all():
                    raise UsageError(
                        f"`intervene` must give a finite {name} of shape {shape}. At step {step} "
                        f"it gave one of shape {np.shape(value)}."
                    )
                values[name][row] = value
        return values

    return edit
