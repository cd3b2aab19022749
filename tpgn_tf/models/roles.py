"""What the interchange loss leaves in a model: an unbinding vector for each class of words."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping

import numpy as np

from tpgn_tf.text.vocabulary import END
from tpgn_tf.word_vectors.word_classes import NO_CLASS, WordClasses

_PATTERNS = 20
_VECTORS_KEY, _PATTERNS_KEY = "roles/vectors", "roles/patterns"


@dataclasses.dataclass(frozen=True, eq=False)
class Roles:
    """The roles by which a pattern steers a caption.

    Attributes:
      vectors: The u that asks for a word of each class, [classes, width].
      patterns: The commonest patterns of the validation captions, as "DET NOUN VERB".
    """

    classes: WordClasses
    vectors: np.ndarray
    patterns: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        """Those of the classes. The last is the end token's."""
        return tuple(self.classes.names)

    @property
    def of_word(self) -> np.ndarray:
        """Each token's index in `names`, or -1 for one that is never generated."""
        return np.array(self.classes.of_word, np.int32)

    @classmethod
    def fit(
        cls,
        classes: WordClasses,
        words: np.ndarray,
        unbinding: np.ndarray,
        sentences: Iterable[np.ndarray],
    ) -> "Roles":
        """Takes each class's mean u from words and their u, and patterns from sentences of ids.

        A class that none of the words is in gets the mean of them all.
        """
        of_word = np.array(classes.of_word)
        members = (unbinding[of_word[words] == index] for index in range(len(classes.names)))
        vectors = [(each if len(each) else unbinding).mean(axis=0) for each in members]
        counts = collections.Counter(
            " ".join(classes.names[of_word[word]] for word in sentence if word != END)
            for sentence in sentences
            if NO_CLASS not in of_word[sentence]
        )
        patterns = tuple(pattern for pattern, _ in counts.most_common(_PATTERNS))
        return cls(classes, np.array(vectors, np.float32), patterns)

    def arrays(self) -> dict[str, np.ndarray]:
        return {_VECTORS_KEY: self.vectors, _PATTERNS_KEY: np.array(self.patterns, str)}

    @classmethod
    def from_arrays(
        cls, classes: WordClasses | None, arrays: Mapping[str, np.ndarray]
    ) -> "Roles | None":
        if classes is None or _VECTORS_KEY not in arrays:
            return None
        return cls(classes, arrays[_VECTORS_KEY], tuple(arrays[_PATTERNS_KEY].tolist()))
