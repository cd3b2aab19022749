"""Captions of a given shape: `pattern` and `like`."""

import difflib
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tpgn_tf.decoding import tree_patterns
from tpgn_tf.decoding.base import LogitsProcessor
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.decoding.processors import Draft, entry_at, lengths
from tpgn_tf.errors import UsageError
from tpgn_tf.models.base import FORBIDDEN, Captioner
from tpgn_tf.models.role_captioner import RoleCaptioner
from tpgn_tf.text import tagger
from tpgn_tf.text.tokenizer import tokenize
from tpgn_tf.text.vocabulary import END


class RolePattern(LogitsProcessor):
    """Unbinds each word with the mean u of the class that is asked for.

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
    if model.spec.grammar:
        return tree_patterns.tags_of(model.spec.grammar)
    return model.roles.names[:-1] if model.roles else ()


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


def from_options(model: Captioner, options: DecodingOptions) -> LogitsProcessor:
    """The processor for `pattern` or `like`, or an error that says why the model cannot follow."""
    name, text = ("pattern", options.pattern) if options.pattern else ("like", options.like)
    spec, tags = model.spec, pattern_tags(model)
    if not tags:
        raise UsageError(
            f"`{name}` needs an R-RNN, or one model with trained roles, such as coco_tpgn_siglip. "
            "An ensemble has none, and a TPGN gets them from training with `interchange=0.3`."
        )
    if text.lstrip().startswith("("):
        if not spec.grammar:
            raise UsageError(f"`{name}` is a tree, which only an R-RNN can follow.")
        tree = tree_patterns.read_tree(name, text)
        options.require_room(spec, name, len(tree.words()))
        return tree_patterns.Derivation.of(spec, tree, name, keep_words=name == "pattern")

    wanted = text.upper().split() if name == "pattern" else tokenize(text, spec.vocabulary)
    options.require_room(spec, name, len(wanted))
    if name == "like":
        wanted = _tags_of(model, wanted)
    for tag in wanted:
        if tag not in tags:
            close = difflib.get_close_matches(tag, tags, n=1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise UsageError(
                f"`pattern` has the unknown tag {tag[:40]}.{hint} This model has: {' '.join(tags)}."
            )
    ids = tuple(tags.index(tag) + 1 for tag in wanted)
    if not spec.grammar:
        return following(model, np.array([ids]))
    if (found := tree_patterns.one_pattern(spec.grammar, ids)) is None:
        raise UsageError(f"`{name}`: the model's grammar has no tree for {' '.join(wanted)}.")
    return found


def _tags_of(model: Captioner, words: Sequence[str]) -> list[str]:
    """A word that the model knows has the class that it was trained with."""
    if not model.roles:
        return tagger.tag(words)
    vocabulary, roles = model.spec.vocabulary, model.roles
    tags = [roles.names[roles.of_word[word]] for word in vocabulary.encode(words)]
    if not (unknown := [word for word in words if word not in vocabulary]):
        return tags
    if not roles.classes.are_tags:
        raise UsageError(f"`like` has words that the model does not know: {', '.join(unknown)}.")
    guesses = zip(words, tags, tagger.tag(words), strict=True)
    return [tag if word in vocabulary else guess for word, tag, guess in guesses]
