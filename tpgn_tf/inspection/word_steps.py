"""Each word of a caption, beside the others that the model thought of. Imports no TensorFlow."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tpgn_tf.decoding.pattern_text import derivation
from tpgn_tf.decoding.reading import Reading, read
from tpgn_tf.results import Caption
from tpgn_tf.text.vocabulary import END, UNKNOWN, Vocabulary

if TYPE_CHECKING:
    from tpgn_tf.litert.decoder import LiteRTDecoder

_RUNNERS_UP = 3
_NAMES = {END: "(the end)", UNKNOWN: "(a rare word)"}


def word_steps(
    vocabulary: Vocabulary, reading: Reading, probabilities: np.ndarray
) -> list[dict[str, Any]]:
    """Each has "word", "probability" and "runners_up", from probabilities [words, vocabulary]."""
    ids, steps = vocabulary.encode(reading.own_words), []
    for word, own, chances in zip(reading.words, ids, probabilities, strict=True):
        others = [i for i in np.argsort(-chances)[: _RUNNERS_UP + 1] if i != own][:_RUNNERS_UP]
        runners_up = [(_NAMES.get(i, vocabulary.tokens[i]), chances[i]) for i in others]
        steps.append({"word": word, "probability": chances[own], "runners_up": runners_up})
    return steps


def litert_steps(
    decoder: "LiteRTDecoder", features: np.ndarray, caption: Caption
) -> list[dict[str, Any]]:
    """The same, from a LiteRT export."""
    spec = decoder.spec
    reading = read(spec, features, caption, decoder)
    actions = ids = spec.vocabulary.encode(reading.own_words)
    if reading.tree:
        leaves = iter(ids)
        actions = [a or next(leaves) for a in derivation(spec, reading.tree, "tree", False)]
    return word_steps(
        spec.vocabulary, reading, decoder.word_probabilities(reading.features, actions)
    )
