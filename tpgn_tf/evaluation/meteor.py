"""METEOR 1.5 for English, from pycocoevalcap's jar.

Java aligns each caption with its references and gives counts. A corpus's score is a function of
the summed counts, not the mean of its captions' scores.
"""

from collections.abc import Sequence

import numpy as np
from pycocoevalcap.meteor.meteor import METEOR_JAR

from tpgn_tf.evaluation import java

# The columns of the counts. A pair is the candidate's count, then the reference's.
_LENGTHS, _FUNCTION_WORDS, _STAGES = slice(0, 2), slice(2, 4), slice(4, 20)
_CHUNKS, _MATCHED = 20, slice(21, 23)
_COLUMNS = 23

# The jar's parameters for English, and its weights of exact, stem, synonym and paraphrase matches.
_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_STAGE_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])


class Meteor(java.JavaProcess):
    """One Java process for any number of captions. Text comes tokenized, with spaces between."""

    def __init__(self) -> None:
        jar = java.jar("meteor", METEOR_JAR)
        super().__init__("METEOR", ["-Xmx2G", "-jar", jar, "-", "-", "-stdio", "-l", "en", "-norm"])

    def counts(self, candidates: Sequence[str], references: Sequence[Sequence[str]]) -> np.ndarray:
        """Each candidate's alignment with its best reference, as counts that can be summed."""
        lines = [
            " ||| ".join(text.replace("|||", " ") for text in ["SCORE", *texts, candidate])
            for candidate, texts in zip(candidates, references, strict=True)
        ]
        counts = self._numbers(self.ask(lines, len(lines)), _COLUMNS)
        # The jar adds no chunk to a corpus for a caption that matches whole and in order.
        whole = (counts[:, _MATCHED] == counts[:, _LENGTHS]).all(axis=1) & (counts[:, _CHUNKS] == 1)
        counts[whole, _CHUNKS] = 0
        return counts

    def corpus_score(self, counts: np.ndarray) -> float:
        """The jar's own score for these rows of counts."""
        line = " ||| ".join(["EVAL", *(" ".join(map(str, row)) for row in counts.tolist())])
        return float(self._numbers(self.ask([line], len(counts) + 1), 1)[-1, 0])

    def _numbers(self, lines: list[str], columns: int) -> np.ndarray:
        try:
            return np.array([line.split() for line in lines], float).reshape(len(lines), columns)
        except ValueError:
            self.fail(f"printed {lines[0][:80]!r} where numbers were due")


def from_counts(counts: np.ndarray) -> np.ndarray:
    """The score of each row of counts, be it one caption's or a sum. [rows, 23] to [rows]."""
    kinds = np.array([_DELTA, 1 - _DELTA])  # Content words, function words.
    stages = counts[:, _STAGES].reshape(-1, 4, 2, 2)
    matches = np.einsum("rskc,s,k->rc", stages, _STAGE_WEIGHTS, kinds)
    function_words = counts[:, _FUNCTION_WORDS]
    lengths = _DELTA * (counts[:, _LENGTHS] - function_words) + (1 - _DELTA) * function_words
    with np.errstate(invalid="ignore", divide="ignore"):
        precision, recall = (matches / lengths).T
        mean = precision * recall / (_ALPHA * precision + (1 - _ALPHA) * recall)
        fragmentation = counts[:, _CHUNKS] / counts[:, _MATCHED].mean(axis=1)
    return np.nan_to_num(mean * (1 - _GAMMA * fragmentation**_BETA))
