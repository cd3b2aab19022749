"""What every grader does."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np


class Grader(Protocol):
    """Judges descriptions of photos."""

    def passes(self, photos: Sequence[int], answers: Sequence[str]) -> np.ndarray:
        """Whether each answer describes its photo, which is an index into the pool."""
        ...
