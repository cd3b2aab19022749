"""Writes a caption, and writes it again if it misses what SigLIP sees."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tpgn_tf.decoding.base import LogitsProcessor
from tpgn_tf.decoding.captions import NEVER, Written
from tpgn_tf.decoding.compiling import Compiled
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.decoding.patterns import RolePattern
from tpgn_tf.decoding.processors import Photos, Prefix, Require
from tpgn_tf.decoding.search import Search
from tpgn_tf.decoding.tree_patterns import Derivation, TagPattern
from tpgn_tf.models.base import FORBIDDEN, Captioner
from tpgn_tf.models.confidence import of_rewritten, with_gap
from tpgn_tf.naming import kinds
from tpgn_tf.naming.lexicon import Lexicon
from tpgn_tf.naming.nouns import Nouns, Words
from tpgn_tf.naming.open_nouns import needs_siglip
from tpgn_tf.naming.safe_words import DISCOURAGED, UNSAFE, Grammar, Plan
from tpgn_tf.naming.simple_trees import SimpleTrees, TreeTables
from tpgn_tf.text.vocabulary import PAD
from tpgn_tf.vision import catalogue

# A noun is named if its score beats the plain caption's best by this margin. The margin is wider
# for a caption of full confidence, and narrower for a noun with all of the tags' softmax.
MARGIN, PER_CONFIDENCE, PER_SHARE = 0.04, 0.06, -0.02
MIN_SHARE = 0.1  # Below it, the best noun is a guess.
# A caption below this confidence is also written again if it has a thing beyond so many best tags.
DOUBTFUL, SEEN = 0.25, 150
SCENE_COST = 0.02  # A thing is named before its scene, which plain captions mostly have right.

_SHAPES = (RolePattern, TagPattern, Derivation)


def open_decoder(
    model: Captioner, words: Words | None = None, backbone_path: Path | None = None
) -> Decoder:
    """One that names things, if the model reads SigLIP's features. `words` are the user's nouns."""
    is_siglip = model.backbones == [catalogue.BUILT_IN["siglip"]]
    if is_siglip and model.spec.feature_width == catalogue.SIGLIP_WIDTH:
        nouns = Nouns.bundled()
        return NamingDecoder(model, nouns.with_words(words, backbone_path) if words else nouns)
    if words:
        raise needs_siglip("words", model.backbones)
    return Decoder(model)


@dataclasses.dataclass(frozen=True)
class Wishes:
    """What the user asks of naming. Each has a row for every photo of the batch, or one for all.

    Attributes:
      token: [photos]. The place in `tokens` of a noun that the caption must have, or 0.
      banned: [photos, nouns]. True for a noun that is not to be named.
    """

    token: Any
    banned: Any


class NamingDecoder(Decoder):
    """Decodes as any decoder does, and compares the caption's nouns with the photo's best noun.

    Where that wins by `MARGIN`, or the caption seems made up, a second search must say it. A known
    word of its kind stands in, in the sentence and in the features, and the other words are held
    to `SafeWords`.
    """

    def __init__(self, model: Captioner, nouns: Nouns) -> None:
        super().__init__(model)
        self.nouns, self._lexicon = nouns, Lexicon(nouns, model.spec.vocabulary)
        self.tokens, self._grammar = self._lexicon.tokens, Grammar(self._lexicon)
        self._trees = model.spec.grammar and TreeTables(self._lexicon, model.spec.grammar)
        is_thing = np.array([noun.kind in kinds.KINDS for noun in nouns.entries])
        is_scene = np.array([noun.kind in kinds.SCENES for noun in nouns.entries])
        can_name = is_thing & (self._lexicon.forms[:, 0] != PAD)
        self._preference = np.where(can_name, -SCENE_COST * is_scene, -np.inf).astype(np.float32)
        self.open_nouns = self._lexicon.open_nouns
        # Apart, so that the second search is compiled only once a photo needs it.
        self._stages = Compiled(self._first_search), Compiled(self._second_search)

    def tags(self, features: Any, n: Any) -> tuple[tf.Tensor, tf.Tensor]:
        return self.nouns.tags(features, n)

    def read(self, tokens: Any, features: Any) -> tuple[tf.Tensor, tf.Tensor]:
        return self._lexicon.read(tf.convert_to_tensor(tokens), features)

    def write(
        self,
        features: Any,
        options: DecodingOptions,
        draws: Any = None,
        processors: Sequence[LogitsProcessor] = (),
        first: int = 0,
        *,
        name: Any = None,
        banned: Any = None,
    ) -> Written:
        """See `BaseDecoder.write`.

        Args:
          name: [photos]. The place in `tokens` of a noun that the caption must have, or 0.
          banned: [photos, n]. The places of nouns that are not to be named, padded with -1.
        """
        if not options.naming:
            return super().write(features, options, draws, processors, first)
        token, unwanted = self.constraints(options).noun, self.open_nouns.banned(options)
        if name is not None:
            token = tf.where(name != PAD, name, token)
        if banned is not None:
            hits = tf.expand_dims(banned, 2) == tf.range(unwanted.size)
            unwanted = tf.reduce_any(hits, 1) | unwanted
        search, every = self.search_for(options, draws), [*self.processors(options), *processors]
        photos = Photos(self.model, tf.cast(features, tf.float32), first)
        return self.decode_naming(search, photos, every, Wishes(token, unwanted))

    def decode_naming(
        self, search: Search, photos: Photos, processors: Sequence[LogitsProcessor], wishes: Wishes
    ) -> Written:
        """`decode`, with naming. A LiteRT export is converted from this."""
        first_search, second_search = self._stages
        objects = [search, wishes, *processors]
        plain, sureness, plan = first_search(objects, photos.features, photos.first)
        return tf.cond(
            tf.reduce_any(plan.token != PAD),
            lambda: second_search(objects, photos.first, plain, sureness, plan),
            lambda: plain,
        )

    def _first_search(
        self, objects: Sequence[Any], features: tf.Tensor, first: tf.Tensor
    ) -> tuple[Written, tf.Tensor, Plan]:
        """The plain captions, the best one's confidence before the tags' say, and what to name."""
        search, wishes, *processors = objects
        photos = Photos(self.model, features, first)
        plain = self.decode(search, photos, processors)
        lexicon, scores = self._lexicon, self.nouns.scores(self.nouns.cosines(features))
        has_words, has_shape = _steering(processors, first, tf.shape(scores)[0])
        free = plain
        if any(isinstance(processor, _SHAPES) for processor in processors):
            # A pattern may leave no room for a thing that the model does know.
            others = [processor for processor in processors if not isinstance(processor, _SHAPES)]
            write = functools.partial(self.decode, search, photos, others)
            free = tf.cond(tf.reduce_any(has_shape), write, lambda: plain)
        preference = tf.where(wishes.banned, -np.inf, self._preference)
        plan = self._plan(free, scores, preference, search.max_length)
        asked = tf.zeros_like(plan.token) + wishes.token
        is_asked = asked != PAD
        plan = Plan(
            tf.where(is_asked, tf.gather(lexicon.noun_of, asked), plan.noun),
            tf.where(is_asked | has_words, asked, plan.token),
            plan.plain,
        )
        words = _packed(plain.words)[0][:, :, : search.max_length]
        gap = self.nouns.gap(scores, lexicon.best_noun(scores, words))
        judged = tf.where(
            lexicon.can_judge(words), with_gap(plain.confidence, gap), plain.confidence
        )
        return plain._replace(confidence=judged), plain.confidence[:, :1], plan

    def _second_search(
        self, objects: Sequence[Any], first: tf.Tensor, plain: Written, sureness: Any, plan: Plan
    ) -> Written:
        """The captions that follow the plan, and the plain ones where there are none."""
        search, wishes, *processors = objects
        lexicon, features = self._lexicon, plain.features
        scores = self.nouns.scores(self.nouns.cosines(features))
        has_words, has_shape = _steering(processors, first, tf.shape(features)[0])
        is_asked = wishes.token != PAD
        # A tree that cannot be filled safely is given up, unless its noun was asked for.
        penalty = tf.where(is_asked | (self._trees is None), UNSAFE, FORBIDDEN)
        penalty = tf.where(has_words | has_shape, DISCOURAGED, penalty)
        more = [*processors, *self._guides(plan, penalty, features, first)]
        moved = Photos(self.model, lexicon.moved(features, plan.token), first)
        found = search(self.model, moved, more)
        packed, places = _packed(self.words_of(found))
        packed = lexicon.spell(packed, plan.token)
        gap = self.nouns.gap(scores, lexicon.best_noun(scores, packed[:, :, : search.max_length]))
        words = tf.gather(packed, places, batch_dims=2)
        confidence = of_rewritten(sureness, gap)
        written = Written(found.actions, found.log_probs, words, confidence, moved.features)
        is_named = is_asked | (found.log_probs[:, 0] > NEVER)
        return tf.nest.map_structure(functools.partial(_by_photo, is_named), written, plain)

    def _plan(self, plain: Written, scores: tf.Tensor, preference: Any, max_length: int) -> Plan:
        """Each photo's best noun, with a token if the plain caption should give way to it."""
        lexicon, words = self._lexicon, _packed(plain.words)[0][:, 0, :max_length]
        best, noun = (values[:, 0] for values in tf.math.top_k(scores + preference))
        share = tf.gather(self.nouns.shares(scores), noun, batch_dims=1)
        sureness = plain.confidence[:, 0]
        margin = MARGIN + PER_CONFIDENCE * sureness + PER_SHARE * share
        wins = best - lexicon.best_noun(scores, words[:, None])[:, 0] > margin
        unseen = scores < tf.math.top_k(scores, min(SEEN, scores.shape[1])).values[:, -1:]
        invents = (sureness < DOUBTFUL) & lexicon.has_thing(unseen, words)
        wins = (wins & (share > MIN_SHARE) | invents) & lexicon.can_judge(words)
        has = tf.reduce_any(words[:, :, None] == tf.range(len(lexicon.vocabulary)), 1)
        # "two giraffes" counts the things, and "two men" does not.
        several = tf.reduce_any(tf.gather(lexicon.mask(kinds.NUMBERS), words[:, :2]), 1)
        several &= ~tf.reduce_any(has & self._grammar.people, 1)
        several &= self.nouns.cues.has_several(tf.math.l2_normalize(plain.features, 1))[:, 0]
        token = tf.gather_nd(lexicon.forms, tf.stack([noun, tf.cast(several, tf.int32)], 1))
        return Plan(noun, tf.where(wins, token, PAD), has)

    def _guides(
        self, plan: Plan, penalty: tf.Tensor, features: Any, first: Any
    ) -> list[LogitsProcessor]:
        """The processors of the second search."""
        words = self._grammar.processor(plan, features, penalty)
        guides = [Require(tf.pad(words.word, [[first, 0]])[:, None, None]), words]
        return [*guides, SimpleTrees(self._trees, words)] if self._trees else guides


def _steering(
    processors: Sequence[LogitsProcessor], first: Any, photos: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """For which photos the user has given words of the caption, and for which its shape."""
    has_words = has_shape = tf.zeros([photos], tf.bool)

    def nonzero(values: Any) -> tf.Tensor:
        given = tf.reduce_any(tf.not_equal(values, 0), tf.range(1, tf.rank(values)))
        return tf.gather(given, tf.minimum(first + tf.range(photos), tf.size(given) - 1))

    for processor in processors:
        if isinstance(processor, Prefix | Require):
            has_words |= nonzero(processor.ids)
        elif isinstance(processor, RolePattern):
            has_shape |= nonzero(processor.ids)
        elif isinstance(processor, TagPattern):
            has_shape |= nonzero(processor.size)
        elif isinstance(processor, Derivation):
            has_shape |= tf.reduce_any(processor.actions != 0)
    return has_words, has_shape


def _packed(words: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Moves the zeros of [photos, captions, steps] to the end. Also gives where each step went."""
    order = tf.argsort(tf.cast(words == PAD, tf.int32), stable=True)
    return tf.gather(words, order, batch_dims=2), tf.argsort(order)


def _by_photo(use: tf.Tensor, new: tf.Tensor, old: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.reshape(use, [-1] + [1] * (new.shape.rank - 1)), new, old)
