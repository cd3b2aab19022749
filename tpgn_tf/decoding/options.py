"""How to decode. Imports no TensorFlow."""

import dataclasses
import math
from typing import Any

from tpgn_tf.errors import UsageError
from tpgn_tf.models.config import MAX_BEAM_SIZE, MAX_LENGTH
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.settings import Settings, checked, require_known, seed_setting, setting
from tpgn_tf.text.tokenizer import tokenize
from tpgn_tf.text.vocabulary import UNKNOWN

FROM_MODEL = ("beam_size", "length_penalty", "max_length")


@dataclasses.dataclass(frozen=True)
class DecodingOptions(Settings):
    """The keyword arguments of `Pipeline.caption`."""

    decoder: str = setting(
        "beam",
        "top5_grammar is R-RNN's paper's: rules drawn from the five likeliest, greedy words.",
        choices=("beam", "diverse_beam", "sample", "top5_grammar"),
    )
    beam_size: int = setting(3, "Candidates kept in beam search; 1 is greedy.", 1, MAX_BEAM_SIZE)
    length_penalty: float = setting(
        0.0, "Rank finished captions by log-probability / length ** this; more is longer.", -5, 5
    )
    max_length: int = setting(30, "The most words in a caption.", 1, MAX_LENGTH)
    groups: int = setting(
        0, "diverse_beam: the parts of the beam; 0 gives each candidate its own.", 0, MAX_BEAM_SIZE
    )
    diversity: float = setting(
        0.5, "diverse_beam: what a group pays for the word that an earlier one took.", 0, 1000
    )
    prefix: str = setting("", "The words that every caption must begin with.")
    temperature: float = setting(1.0, "Sampling: below 1 is safer, above 1 is wilder.", 0, 100)
    top_k: int = setting(0, "Sampling: draw from this many likeliest; 0 is all.")
    seed: int = setting(0, seed_setting().metadata["description"])

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.temperature:
            raise UsageError("`temperature` is 0. For the likeliest word each time, use `top_k=1`.")

    @property
    def has_beam(self) -> bool:
        return self.decoder in ("beam", "diverse_beam")

    def prefix_ids(self, spec: ModelSpec) -> list[int]:
        """The prefix as this model's actions."""
        words = tokenize(self.prefix, spec.vocabulary)
        ids = spec.vocabulary.encode(words)
        if words and spec.grammar:
            raise UsageError("`prefix` is not for an R-RNN, which chooses rules before words.")
        if UNKNOWN in ids:
            unknown = ", ".join(w for w, i in zip(words, ids, strict=True) if i == UNKNOWN)
            raise UsageError(f"`prefix` has words that the model does not know: {unknown}.")
        if len(ids) > self.max_length:
            raise UsageError(f"`prefix` has {len(ids)} words. Raise `max_length`, or shorten it.")
        return ids

    @classmethod
    def for_model(cls, spec: ModelSpec, **changes: Any) -> "DecodingOptions":
        """The model's own defaults, with those `changes` that are not None."""
        require_known(changes, cls.fields())
        own = {name: getattr(spec.config, name) for name in FROM_MODEL}
        options = cls(**own | {k: v for k, v in changes.items() if v is not None})
        if options.decoder == "top5_grammar" and not spec.grammar:
            raise UsageError("`decoder=top5_grammar` needs an R-RNN. Use beam or sample.")
        if options.decoder == "diverse_beam" and options.beam_size % (options.groups or 1):
            raise UsageError(f"`groups` must divide `beam_size`, which is {options.beam_size}.")
        options.prefix_ids(spec)
        return options

    @classmethod
    def for_n_best(cls, spec: ModelSpec, n: int, **changes: Any) -> "DecodingOptions":
        """The same. Unless a `beam_size` is given, the beam has room for n and suits the groups."""
        if changes.get("beam_size") is None:
            groups = checked(cls.fields()["groups"], changes.get("groups") or 1)
            changes["beam_size"] = math.ceil(max(n, spec.config.beam_size) / groups) * groups
        return cls.for_model(spec, **changes)
