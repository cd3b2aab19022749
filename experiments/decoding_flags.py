"""The flags that say how to search for a caption."""

from typing import Any

from absl import flags

from tpgn_tf.decoding.options import DECODERS, MAX_LENGTH
from tpgn_tf.experiments import shared_flags


def beam_search() -> list[flags.FlagHolder]:
    """Defines the flags of beam search."""
    return [
        shared_flags.beam_size(),
        flags.DEFINE_float(
            "length_penalty",
            None,
            "Rank finished captions by log-probability / length ** this; more gives longer ones. "
            "(default: the model's own)",
            lower_bound=-5,
            upper_bound=5,
        ),
        flags.DEFINE_integer(
            "max_length",
            None,
            "The most words in a caption. (default: the model's own)",
            1,
            MAX_LENGTH,
        ),
    ]


def every_decoder() -> list[flags.FlagHolder]:
    """Defines those, and the flags of sampling."""
    return [
        flags.DEFINE_enum(
            "decoder",
            "beam",
            DECODERS,
            "top5_grammar is R-RNN's paper's: rules drawn from the five likeliest, greedy words.",
        ),
        *beam_search(),
        flags.DEFINE_float("temperature", 1.0, "Sampling: below 1 is safer, above 1 is wilder."),
        flags.DEFINE_integer("top_k", 0, "Sampling: draw from this many likeliest; 0 is all.", 0),
        shared_flags.seed(),
    ]


def given(holders: list[flags.FlagHolder]) -> dict[str, Any]:
    """The values of those flags that the user set."""
    return {holder.name: holder.value for holder in holders if holder.present}
