"""Is a pattern followed? Steering through u, beside masking the vocabulary and beside neither.

The photos take the 20 commonest patterns of the validation captions in turn. The search is the
model's own, and the tagger judges each word that it wrote.
"""

import collections
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tpgn_tf.decoding.base import LogitsProcessor
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.evaluation.cider import CiderD
from tpgn_tf.inspection import findings
from tpgn_tf.inspection.findings import Table, resampled
from tpgn_tf.models.base import FORBIDDEN, Captioner
from tpgn_tf.text import tagger
from tpgn_tf.text.vocabulary import END

_PATTERNS = 20

Pattern = tuple[str, ...]


class _Mask(LogitsProcessor):
    """Allows only words of the tag that is due, and then only the end token."""

    def __init__(self, pattern: Pattern, token_tags: np.ndarray) -> None:
        ends = np.arange(len(token_tags)) == END
        self.allowed = np.array([*((token_tags == tag) & ~ends for tag in pattern), ends])

    def __call__(self, scores: tf.Tensor, draft: Any) -> tf.Tensor:
        due = tf.minimum(draft.length, tf.shape(self.allowed)[0] - 1)
        return tf.where(tf.gather(self.allowed, due), scores, FORBIDDEN)


def commonest_patterns(captions: Iterable[str], max_length: int) -> list[Pattern]:
    """Of tokenized captions."""
    counts = collections.Counter(tuple(tagger.tag(tokens.split(" "))) for tokens in captions)
    fitting = [pattern for pattern, _ in counts.most_common() if len(pattern) <= max_length]
    return fitting[:_PATTERNS]


def study(
    model: Captioner, features: np.ndarray, cider: CiderD, patterns: Sequence[Pattern], seed: int
) -> Table:
    """Gives "followed" and "CIDEr" for each way to decode. Only trained roles can steer by u."""
    decoder, asked = Decoder(model), [patterns[i % len(patterns)] for i in range(len(features))]
    token_tags = np.array([tagger.tag([token])[0] for token in model.spec.vocabulary.tokens])

    def captions(photos: np.ndarray, **options: Any) -> list[Sequence[str]]:
        found = decoder.candidates(photos, DecodingOptions.for_model(model.spec, **options), 1)
        return [best[0].words if best else () for best in found]

    def by_pattern(options: Callable[[Pattern], dict[str, Any]]) -> list[Sequence[str]]:
        said: list[Sequence[str]] = [()] * len(features)
        for index, pattern in enumerate(patterns):
            turn = slice(index, None, len(patterns))
            said[turn] = captions(features[turn], **options(pattern))
        return said

    arms = {findings.FREE: captions(features)}
    if model.roles and model.roles.classes.are_tags:
        arms[findings.STEERED] = by_pattern(lambda pattern: {"pattern": " ".join(pattern)})
    arms[findings.MASKED] = by_pattern(lambda pattern: {"processors": [_Mask(pattern, token_tags)]})

    results, lengths = {}, np.array(list(map(len, asked)))
    for arm, said in arms.items():
        hits = list(map(findings.matches, map(tagger.tag, said), asked))
        results[arm] = {
            "followed": resampled(np.array([hits]), lengths, seed),
            "CIDEr": resampled(np.array([cider.scores(said)]), np.ones(len(said)), seed),
        }
    return results
