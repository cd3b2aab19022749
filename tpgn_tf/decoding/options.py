"""How to decode. Imports no TensorFlow."""

import dataclasses
from typing import Any

from tpgn_tf.errors import UsageError
from tpgn_tf.models.config import MAX_BEAM_SIZE, MAX_LENGTH
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.settings import Settings, require_known, seed_setting, setting

FROM_MODEL = ("beam_size", "length_penalty", "max_length")


@dataclasses.dataclass(frozen=True)
class DecodingOptions(Settings):
    """The keyword arguments of `Pipeline.caption`."""

    decoder: str = setting(
        "beam",
        "top5_grammar is R-RNN's paper's: rules drawn from the five likeliest, greedy words.",
        choices=("beam", "sample", "top5_grammar"),
    )
    beam_size: int = setting(3, "Candidates kept in beam search; 1 is greedy.", 1, MAX_BEAM_SIZE)
    length_penalty: float = setting(
        0.0, "Rank finished captions by log-probability / length ** this; more is longer.", -5, 5
    )
    max_length: int = setting(30, "The most words in a caption.", 1, MAX_LENGTH)
    temperature: float = setting(1.0, "Sampling: below 1 is safer, above 1 is wilder.", 0, 100)
    top_k: int = setting(0, "Sampling: draw from this many likeliest; 0 is all.")
    seed: int = setting(0, seed_setting().metadata["description"])

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.temperature:
            raise UsageError("`temperature` is 0. For the likeliest word each time, use `top_k=1`.")

    @classmethod
    def for_model(cls, spec: ModelSpec, **changes: Any) -> "DecodingOptions":
        """The model's own defaults, with those `changes` that are not None."""
        require_known(changes, cls.fields())
        own = {name: getattr(spec.config, name) for name in FROM_MODEL}
        options = cls(**own | {k: v for k, v in changes.items() if v is not None})
        if options.decoder == "top5_grammar" and not spec.grammar:
            raise UsageError("`decoder=top5_grammar` needs an R-RNN. Use beam or sample.")
        return options
