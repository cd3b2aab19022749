"""The flags that say how to search for a caption."""

from tpgn_tf.decoding.options import FROM_MODEL, DecodingOptions
from tpgn_tf.experiments import setting_flags


def beam_search() -> list[str]:
    """Defines the flags of beam search, and gives their names."""
    for name in FROM_MODEL:
        setting_flags.define(DecodingOptions.fields()[name], "(default: the model's own)", False)
    return list(FROM_MODEL)


def every_decoder() -> list[str]:
    """The same, with the flags of the other searches."""
    beam = beam_search()
    for name, field in DecodingOptions.fields().items():
        if name not in beam:
            setting_flags.define(field)
    return list(DecodingOptions.fields())
