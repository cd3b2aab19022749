"""The public result types: a caption, its score, and the values behind it."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class Caption:
    """One generated caption.

    Attributes:
      text: The caption as a person would write it.
      log_prob: The natural logarithm of the model's probability for it, whatever steered the
        search; from an R-RNN, jointly with its tree.
      words: The tokens that the model produced.
      tree: From a tree generator, the constituency tree in Penn brackets.
      confidence: From 0 to 1: about the share of validation photos of which the model was less
        sure. A model without that fit gives the geometric mean of its choices' probabilities.
    """

    text: str
    log_prob: float
    words: tuple[str, ...] = ()
    tree: str | None = None
    confidence: float = 1.0

    def __str__(self) -> str:
        return self.text


@dataclasses.dataclass(frozen=True)
class Score:
    """How likely a caption is for a photo, in natural logarithms.

    Attributes:
      log_prob: Of the whole: its words, and the end token or an R-RNN's rules.
      word_log_probs: One for each of `words`, given those before it.
      unknown: The words outside the vocabulary. Each was scored as the unknown token, which stands
        for all such words together, so it flatters the caption.
    """

    text: str
    log_prob: float
    words: tuple[str, ...]
    word_log_probs: tuple[float, ...]
    unknown: tuple[str, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Trace:
    """The values from which each word was predicted. `trace.u` is `trace.values["u"]`.

    Attributes:
      values: Arrays with a row for each word, under their names in the paper. "x" always holds the
        probabilities of the whole vocabulary.
      nodes: From an R-RNN, the tags of the tree in pre-order. Its "h" and "s" have a row for each.
    """

    words: tuple[str, ...]
    values: dict[str, np.ndarray] = dataclasses.field(repr=False)
    vocabulary: tuple[str, ...] = dataclasses.field(repr=False)
    nodes: tuple[str, ...] = ()

    def __getattr__(self, name: str) -> np.ndarray:
        values = vars(self).get("values", {})
        if name not in values:
            raise AttributeError(f"This trace has no {name}. It has {', '.join(values)}.")
        return values[name]
