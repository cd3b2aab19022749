"""The record of a model's word vectors."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class WordVectors:
    """Where a TPGN's frozen tables came from, so that a model that starts from it can extend them.

    Attributes:
      width: Of a whole vector, whose last `context_width` values are not GloVe's.
      source: The GloVe file's name, or None if the vectors were fitted on the captions.
      digest: Identifies the vectors that the file gave for the model's words.
      seed: The seed of the de-embedding's code and rotation.
    """

    width: int
    source: str | None = None
    digest: str = ""
    seed: int = 0
    context_width: int = 0
