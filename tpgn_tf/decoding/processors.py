"""The built-in logits processors.

Their arrays hold word ids, padded with 0. The first axis is the photo, or has size 1 for all.
LiteRT converts `x[:, None]` only where one size at most is unknown, so others use `tf.expand_dims`.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tpgn_tf.decoding.base import LogitsProcessor
from tpgn_tf.grammar.rules import EOP
from tpgn_tf.models.base import FORBIDDEN, Captioner, clipped
from tpgn_tf.models.rrnn.tree_stack import tables
from tpgn_tf.text.vocabulary import END, PAD, UNKNOWN, Vocabulary

# A caption may say "on a" twice, but not "a man".
_FUNCTION_WORDS = "a an the its his her their some and of in on at to with by near next is are 's ,"
_TRACKED_PHRASES = 4  # Each subset of this many required phrases has a bank of its own.


class Photos(NamedTuple):
    """What is being captioned. `first` is the place of `features[0]` in a processor's arrays."""

    model: Captioner
    features: tf.Tensor
    first: Any = 0


@dataclasses.dataclass(frozen=True)
class Draft:
    """The candidates as they stand before the next action, one in each row.

    Attributes:
      words: [rows, max_length]. The ids of the words so far, then zeros.
      length: [rows]. How many words that is.
      step: How many actions each row has taken, which for an R-RNN counts its rules too.
      log_probs: [rows, actions]. The model's own for the next action, before any processor.
      state: The model's state, from which it predicted those.
      photo: [rows]. The row of `photos.features` that each candidate describes.
    """

    words: tf.Tensor
    length: tf.Tensor
    step: tf.Tensor
    log_probs: tf.Tensor
    state: Any
    photo: tf.Tensor
    photos: Photos

    @property
    def vocabulary(self) -> Vocabulary:
        return self.photos.model.spec.vocabulary

    @property
    def features(self) -> tf.Tensor:
        """[rows, width]."""
        return tf.gather(self.photos.features, self.photo)

    def index_in(self, values: Any) -> tf.Tensor:
        """[rows]. Each row's place in an array with one entry for each photo, or one for all."""
        return tf.where(tf.shape(values)[0] == 1, 0, self.photos.first + self.photo)

    def per_row(self, values: Any) -> tf.Tensor:
        """Each row's entry of such an array."""
        return tf.gather(values, self.index_in(values))


def process(processors: Sequence[LogitsProcessor], draft: Draft) -> tf.Tensor:
    """The scores that the processors leave, [rows, actions]. None can allow what the model bars."""
    scores = draft.log_probs
    for processor in sorted(processors, key=lambda processor: processor.order):
        scores = _apply(processor, scores, draft)
    if all(processor.only_forbids for processor in processors):
        return scores
    return tf.where(draft.log_probs > FORBIDDEN, scores, FORBIDDEN)


def _apply(processor: LogitsProcessor, scores: tf.Tensor, draft: Draft) -> tf.Tensor:
    def run() -> tf.Tensor:
        words = len(draft.vocabulary)
        if processor.sees_rules or scores.shape[1] == words:
            return processor(scores, draft)
        return tf.concat([processor(scores[:, :words], draft), scores[:, words:]], 1)

    result = run() if processor.runs_if is None else tf.cond(processor.runs_if, run, lambda: scores)
    return tf.ensure_shape(result, draft.log_probs.shape)


def forbid(scores: tf.Tensor, words: tf.Tensor, where: tf.Tensor) -> tf.Tensor:
    """Forbids those of each row's `words`, [rows, n], at which `where` holds."""
    places = tf.cast(tf.where(where), tf.int32)
    indices = tf.stack([places[:, 0], tf.gather_nd(words, places)], 1)
    return tf.tensor_scatter_nd_update(scores, indices, tf.fill(tf.shape(places)[:1], FORBIDDEN))


def entry_at(values: tf.Tensor, place: tf.Tensor) -> tf.Tensor:
    """values[…, place] along the last axis, or 0 where `place` is outside it."""
    at_place = tf.range(tf.shape(values)[-1]) == tf.expand_dims(place, -1)
    return tf.reduce_sum(tf.where(at_place, values, 0), -1)


def lengths(ids: tf.Tensor) -> tf.Tensor:
    """How much of the last axis is not padding."""
    return tf.reduce_sum(tf.cast(ids != PAD, tf.int32), -1)


class NoRepeats(LogitsProcessor):
    """No word follows itself, no three stand together twice, and most pairs do not.

    A pair may return if it ends in a function word ("on a"), or leads to another content word each
    time ("a tennis ball on a tennis court"). A tree may end at any leaf, so it has only the first.
    """

    order, sees_rules, only_forbids = 1, True, True

    def __call__(self, scores: tf.Tensor, draft: Draft) -> tf.Tensor:
        is_content = np.ones(scores.shape[1], bool)
        is_content[: UNKNOWN + 1] = False
        is_content[draft.vocabulary.encode(_FUNCTION_WORDS.split())] = False
        words, padded = draft.words, tf.pad(draft.words, [[0, 0], [2, 1]])
        last_two = tf.gather(padded, draft.length[:, None] + tf.range(2), batch_dims=1)
        # For each word so far: would it, if it came next, repeat its own pair or its own triple?
        pair = (padded[:, 1:-2] == last_two[:, 1:]) & (words != PAD)
        triple = pair & (padded[:, :-3] == last_two[:, :1])
        is_last = tf.range(words.shape[1]) == draft.length[:, None] - 1
        content = tf.gather(is_content, padded)
        pair &= content[:, 2:-1]
        if draft.photos.model.spec.grammar:
            return forbid(scores, words, is_last | triple | pair)

        scores = forbid(scores, words, is_last | triple | (pair & ~content[:, 3:]))
        just_repeated = tf.reduce_any(triple & content[:, 1:-2], 1, keepdims=True)
        endings = tf.tile([np.flatnonzero(~is_content).tolist()], [tf.shape(words)[0], 1])
        return forbid(scores, endings, just_repeated & (endings > PAD))


class Prefix(LogitsProcessor):
    """Begins with `ids`, [photos, words]. They count as the model scores them, and may repeat."""

    order = 2

    def __init__(self, ids: Any) -> None:
        self.ids = ids

    def __call__(self, scores: tf.Tensor, draft: Draft) -> tf.Tensor:
        word, size = entry_at(draft.per_row(self.ids), draft.length)[:, None], scores.shape[1]
        forced = tf.where(tf.range(size) == word, draft.log_probs[:, :size], FORBIDDEN)
        return tf.where(word == PAD, scores, forced)


class Bias(LogitsProcessor):
    """Adds `values`, [photos, vocabulary], at every step."""

    def __init__(self, values: Any) -> None:
        self.values = values

    def __call__(self, scores: tf.Tensor, draft: Draft) -> tf.Tensor:
        return scores + draft.per_row(self.values)


class Ban(LogitsProcessor):
    """Never completes a phrase of `ids`, [photos, phrases, words]."""

    sees_rules, only_forbids = True, True

    def __init__(self, ids: Any) -> None:
        self.ids = ids

    def __call__(self, scores: tf.Tensor, draft: Draft) -> tf.Tensor:
        phrases = draft.per_row(self.ids)
        last, places = lengths(phrases) - 1, tf.range(tf.shape(phrases)[2])
        # The words that would stand at the phrase's places, if its last word came next.
        at = tf.expand_dims(draft.length[:, None] - last, 2) + places
        padded = tf.pad(draft.words, [[0, 0], [1, 0]])
        written = tf.gather(padded, clipped(at + 1, padded.shape[1]), batch_dims=1)
        begun = tf.reduce_all((written == phrases) | (places >= tf.expand_dims(last, 2)), 2)
        return forbid(scores, entry_at(phrases, last), begun & (last >= 0))


class Require(LogitsProcessor):
    """Ends no caption before it has every phrase of `ids`, [photos, phrases, words].

    The search does the rest, as in Anderson et al., "Guided Open Vocabulary Image Captioning with
    Constrained Beam Search". At each step it tries the `wanted` words too, and a candidate competes
    only within its `bank`. So a phrase is tried at every place, and stays where it fits best.
    """

    sees_rules, only_forbids = True, True

    def __init__(self, ids: Any) -> None:
        self.ids = ids

    def __call__(self, scores: tf.Tensor, draft: Draft) -> tf.Tensor:
        phrases = draft.per_row(self.ids)
        matched, sizes = _matched(phrases, draft.words, draft.length), lengths(phrases)
        unmet = tf.reduce_sum(tf.where(matched < sizes, sizes, 0), 1, keepdims=True)
        if not (grammar := draft.photos.model.spec.grammar):
            return tf.where((unmet > 0) & (tf.range(scores.shape[1]) == END), FORBIDDEN, scores)
        # A tree ends when its leaves run out, so it must keep enough of them.
        leaves, words = tables(grammar).most_words(draft.state.stack), len(draft.vocabulary)
        begun = tf.reduce_max(tf.where(matched < sizes, matched, 0), 1, keepdims=True)
        wanted = entry_at(phrases, matched)
        is_wanted = forbid(tf.zeros_like(scores[:, :words]), wanted, wanted != PAD) < 0
        fits = [is_wanted | (leaves[:, EOP, None] > unmet), leaves >= unmet - begun]
        return tf.where(tf.concat(fits, 1), scores, FORBIDDEN)

    def wanted(self, draft: Draft) -> tf.Tensor:
        """The next word of each phrase, or 0 if it is whole or shares it: [rows, phrases]."""
        phrases = draft.per_row(self.ids)
        words = entry_at(phrases, _matched(phrases, draft.words, draft.length))
        places = tf.range(tf.shape(words)[1])
        same = (tf.expand_dims(words, 2) == tf.expand_dims(words, 1)) & (places[:, None] > places)
        return tf.where(tf.reduce_any(same, 2), PAD, words)

    def bank(self, draft: Draft) -> tf.Tensor:
        """[rows]. The same for rows that lack as many words of the same phrases; 0 for none."""
        phrases = draft.per_row(self.ids)
        matched, sizes = _matched(phrases, draft.words, draft.length), lengths(phrases)
        unmet = tf.cast(matched < sizes, tf.int32)
        lacking = tf.reduce_sum(unmet * sizes, 1) - tf.reduce_max(unmet * matched, 1)
        number = tf.cumsum(tf.minimum(sizes, 1), axis=1, exclusive=True)  # Skips empty phrases.
        bits = tf.where(number < _TRACKED_PHRASES, 2 ** tf.minimum(number, _TRACKED_PHRASES), 0)
        return lacking * 2**_TRACKED_PHRASES + tf.reduce_sum(unmet * bits, 1)

    @classmethod
    def all_of(cls, parts: Sequence["Require"]) -> "Require":
        """One that has the phrases of them all, and at least one that may be empty."""
        photos, _, words = tf.unstack(tf.reduce_max([tf.shape(part.ids) for part in parts], 0))
        arrays = [tf.zeros([photos, 1, words], tf.int32)]
        for part in parts:
            padded = tf.pad(part.ids, [[0, 0], [0, 0], [0, words - tf.shape(part.ids)[2]]])
            arrays.append(tf.broadcast_to(padded, [photos, tf.shape(padded)[1], words]))
        return cls(tf.concat(arrays, 1))


def _matched(phrases: tf.Tensor, words: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    """[rows, phrases]. A phrase's length if `words` have it, or how much of it they end with."""
    starts, width = tf.range(words.shape[1] + 1), tf.shape(phrases)[2]
    padded = tf.pad(words, [[0, 0], [0, width]])
    windows = tf.gather(padded, starts[:, None] + tf.range(width), axis=1)
    windows, sought = tf.expand_dims(windows, 1), tf.expand_dims(phrases, 2)
    agree = tf.reduce_all((windows == sought) | (windows == PAD) | (sought == PAD), 3)
    extent = tf.minimum((length[:, None] - starts)[:, None], tf.expand_dims(lengths(phrases), 2))
    return tf.reduce_max(tf.where(agree, extent, 0), 2)
