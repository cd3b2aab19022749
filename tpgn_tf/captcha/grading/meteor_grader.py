"""The paper's grader: an answer passes if its METEOR against the references is above γ2."""

import threading
from collections.abc import Sequence
from typing import Self

import numpy as np

from tpgn_tf.errors import TpgnError
from tpgn_tf.evaluation import meteor
from tpgn_tf.text.cleaning import clean_caption
from tpgn_tf.text.tokenizer import tokenize

GAMMA2 = 0.5
_TIMEOUT_SECONDS = 15.0  # Once Java has started, a caption takes it milliseconds.


class SentenceMeteor:
    """Scores single captions on one long-lived Java process, and starts another if that fails."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._java: meteor.Meteor | None = None

    def scores(self, captions: Sequence[str], references: Sequence[Sequence[str]]) -> np.ndarray:
        """The METEOR of each caption against its own references.

        Raises:
          TpgnError: Java is missing, died or hung.
        """
        with self._lock:
            try:
                counts = self._running().counts(
                    list(map(_plain, captions)), [list(map(_plain, texts)) for texts in references]
                )
            except TpgnError:
                self._java = None
                raise
        return meteor.from_counts(counts)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._java:
            self._java.close()

    def _running(self) -> meteor.Meteor:
        if not self._java:
            self._java = meteor.Meteor()
            self._java.counts(["ready"], [["ready"]])
            self._java.timeout = _TIMEOUT_SECONDS
        return self._java


class MeteorGrader:
    """Section 2.2's rule."""

    def __init__(
        self, references: Sequence[Sequence[str]], scorer: SentenceMeteor, gamma2: float = GAMMA2
    ) -> None:
        self._references, self._scorer, self._gamma2 = references, scorer, gamma2

    def passes(self, photos: Sequence[int], answers: Sequence[str]) -> np.ndarray:
        """Whether each answer describes its photo."""
        return self._scorer.scores(answers, [self._references[i] for i in photos]) > self._gamma2


def _plain(text: str) -> str:
    """Words as the PTB tokenizer would give them, without starting Java for each answer."""
    return " ".join(
        token for token in tokenize(clean_caption(text)) if any(map(str.isalnum, token))
    )
