"""Captions of a given shape: `pattern` and `like`."""

from typing import Any

import numpy as np
import tensorflow as tf

from tpgn_tf.decoding import tree_patterns
from tpgn_tf.decoding.base import LogitsProcessor
from tpgn_tf.decoding.pattern_text import allowed_tags
from tpgn_tf.decoding.processors import Draft, entry_at, lengths
from tpgn_tf.models.base import FORBIDDEN, Captioner
from tpgn_tf.models.role_captioner import RoleCaptioner
from tpgn_tf.text import tagger
from tpgn_tf.text.vocabulary import END


class RolePattern(LogitsProcessor):
    """Unbinds each word with the u of the class that is asked for.

    No word is masked. The end token alone is: it comes after the pattern's last word, with the
    model's own probability, so that the beam prefers a whole sentence.
    """

    order = 0

    def __init__(self, ids: Any, vectors: Any) -> None:
        self.ids, self.vectors = ids, vectors

    def __call__(self, scores: tf.Tensor, draft: Draft) -> tf.Tensor:
        pattern, model = draft.per_row(self.ids), draft.photos.model
        assert isinstance(model, RoleCaptioner)
        tag = entry_at(pattern, draft.length)

        def unbinding(own: tf.Tensor) -> tf.Tensor:
            return tf.ensure_shape(tf.gather(self.vectors, tf.maximum(tag - 1, 0)), own.shape)

        steered, _ = model.predict_action(draft.state, unbinding)
        within, is_end = (tag > 0)[:, None], tf.range(scores.shape[1]) == END
        allowed = (within != is_end) | (lengths(pattern) == 0)[:, None]
        return tf.where(allowed, tf.where(within, steered, scores), FORBIDDEN)


def pattern_tags(model: Captioner) -> tuple[str, ...]:
    """The tags that a pattern may have: none, for a model that follows no pattern."""
    return allowed_tags(model.spec.grammar, model.roles.classes if model.roles else None)


def tag_ids_of_words(model: Captioner) -> np.ndarray:
    """For each token, 1 + the place in `pattern_tags` of its tag when it stands alone."""
    if model.roles:
        return model.roles.of_word + 1
    tags, tokens = pattern_tags(model), model.spec.vocabulary.tokens
    return np.array([tags.index(tagger.tag([token])[0]) + 1 for token in tokens], np.int32)


def following(model: Captioner, ids: Any) -> LogitsProcessor:
    """The processor for `ids`, [photos, words]: 1 + each tag's place in `pattern_tags`, then 0."""
    if model.spec.grammar:
        return tree_patterns.TagPattern(model.spec.grammar, ids)
    assert model.roles is not None
    return RolePattern(ids, model.roles.vectors)
