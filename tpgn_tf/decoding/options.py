"""How to decode. Imports no TensorFlow."""

import dataclasses
from typing import Any

from tpgn_tf.errors import TpgnError
from tpgn_tf.models.spec import TREE_MODELS, ModelConfig

DECODERS = ("beam", "sample", "top5_grammar")
MAX_BEAM_SIZE = 64
MAX_LENGTH = 100


@dataclasses.dataclass(frozen=True)
class DecodingOptions:
    """The keyword arguments of `Pipeline.caption`. `tpgn caption --help` explains each."""

    decoder: str = "beam"
    beam_size: int = 3
    length_penalty: float = 0.0
    max_length: int = 30
    temperature: float = 1.0
    top_k: int = 0
    seed: int = 0

    def __post_init__(self) -> None:
        for name, valid, demand in [
            ("decoder", self.decoder in DECODERS, f"one of {', '.join(DECODERS)}"),
            ("beam_size", 1 <= self.beam_size <= MAX_BEAM_SIZE, f"from 1 to {MAX_BEAM_SIZE}"),
            ("length_penalty", abs(self.length_penalty) <= 5, "from -5 to 5"),
            ("max_length", 1 <= self.max_length <= MAX_LENGTH, f"from 1 to {MAX_LENGTH}"),
            ("temperature", 0 < self.temperature <= 100, "above 0 and at most 100"),
            ("top_k", self.top_k >= 0, "0 or more"),
            ("seed", self.seed >= 0, "0 or more"),
        ]:
            if not valid:
                raise TpgnError(f"{name} is {getattr(self, name)!r}. It must be {demand}.")

    @classmethod
    def for_model(cls, config: ModelConfig, **changes: Any) -> "DecodingOptions":
        """The model's own defaults, with those `changes` that are not None."""
        own = cls("beam", config.beam_size, config.length_penalty, config.max_length)
        options = dataclasses.replace(own, **{k: v for k, v in changes.items() if v is not None})
        if options.decoder == "top5_grammar" and config.architecture not in TREE_MODELS:
            raise TpgnError("The top5_grammar decoder needs an R-RNN. Use beam or sample.")
        return options
