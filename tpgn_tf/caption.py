"""What a model says about a photo."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Caption:
    """One generated caption.

    Attributes:
      text: The caption as a person would write it.
      log_prob: The natural logarithm of its probability; from an R-RNN, jointly with its tree.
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
