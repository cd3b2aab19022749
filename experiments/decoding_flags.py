"""The flags that say how to search for a caption."""

from absl import flags

from tpgn_tf.decoding.options import FROM_MODEL, DecodingOptions
from tpgn_tf.experiments import setting_flags


def beam_search() -> list[str]:
    """Defines the flags of plain and diverse beam search, and gives their names."""
    flags.DEFINE_enum("decoder", "beam", ["beam", "diverse_beam"], "The search.")
    return ["decoder", *_define([*FROM_MODEL, "groups", "diversity"])]


def stored() -> list[str]:
    """Only those that a model stores as its own."""
    return _define(list(FROM_MODEL))


def every_decoder() -> list[str]:
    """The same, with the flags of the other searches."""
    return _define(list(DecodingOptions.fields()))


def _define(names: list[str]) -> list[str]:
    for name in names:
        own = name in FROM_MODEL
        field = DecodingOptions.fields()[name]
        setting_flags.define(field, "(default: the model's own)" * own, not own)
    return names
