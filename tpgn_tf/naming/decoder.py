"""Writes a caption, and writes it again if it misses what SigLIP sees."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tpgn_tf.decoding.base import LogitsProcessor
from tpgn_tf.decoding.decoder import Decoder, Written
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.decoding.patterns import RolePattern
from tpgn_tf.decoding.processors import Prefix, Require
from tpgn_tf.decoding.search import NEVER
from tpgn_tf.decoding.tree_patterns import Derivation, TagPattern
from tpgn_tf.errors import UsageError
from tpgn_tf.models.base import FORBIDDEN, Captioner
from tpgn_tf.models.confidence import of_rewritten, with_gap
from tpgn_tf.naming import kinds
from tpgn_tf.naming.lexicon import Lexicon
from tpgn_tf.naming.nouns import Nouns, Words
from tpgn_tf.naming.safe_words import DISCOURAGED, UNSAFE, Grammar, Plan
from tpgn_tf.naming.simple_trees import SimpleTrees, TreeTables
from tpgn_tf.text.tokenizer import tokenize
from tpgn_tf.text.vocabulary import PAD, UNKNOWN
from tpgn_tf.vision import catalogue
from tpgn_tf.vision.siglip import WIDTH

# A noun is named if its score beats the plain caption's best by this margin. The margin is wider
# for a caption of full confidence, and narrower for a noun with all of the tags' softmax.
MARGIN, PER_CONFIDENCE, PER_SHARE = 0.03, 0.08, -0.02
MIN_SHARE = 0.1  # Below it, the best noun is a guess.
SCENE_COST = 0.02  # A thing is named before its scene, which plain captions mostly have right.

_SHAPES = (RolePattern, TagPattern, Derivation)


def open_decoder(
    model: Captioner, words: Words | None = None, backbone_path: Path | None = None
) -> Decoder:
    """One that names things, if the model reads SigLIP's features. `words` are the user's nouns."""
    if model.backbones == [catalogue.BUILT_IN["siglip"]] and model.spec.feature_width == WIDTH:
        nouns = Nouns.bundled()
        return NamingDecoder(model, nouns.with_words(words, backbone_path) if words else nouns)
    if words:
        raise needs_siglip("words", model)
    return Decoder(model)


def needs_siglip(option: str, model: Captioner) -> UsageError:
    sources = " and ".join(map(str, model.backbones))
    return UsageError(f"`{option}` needs a model on siglip's features. This one is on {sources}.")


class NamingDecoder(Decoder):
    """Decodes as any decoder does, and compares the caption's nouns with the photo's best noun.

    Where that wins by `MARGIN`, a second search must say it. A known word of its kind stands in,
    in the sentence and in the features, and the other words are held to `SafeWords`.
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

    def processors(self, options: DecodingOptions) -> list[LogitsProcessor]:
        return super().processors(self._required_token(options)[1])

    def encode(self, tokens: Sequence[str]) -> list[int]:
        return [self._lexicon.ids.get(token, UNKNOWN) for token in tokens]

    def joined(self, words: Sequence[str]) -> tuple[str, ...]:
        return self._lexicon.joined(words)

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
        """See `Decoder.write`.

        Args:
          name: [photos]. The place in `tokens` of a noun that the caption must have, or 0.
          banned: [photos, n]. The places of nouns that are not to be named, padded with -1.
        """
        plain = super().write(features, options, draws, processors, first)
        if not options.naming:
            return plain
        lexicon, cosines = self._lexicon, self.nouns.cosines(features)
        scores = self.nouns.scores(cosines)
        every = [*self.processors(options), *processors]
        has_words, has_shape = _steering(every, first, tf.shape(scores)[0])
        free = plain
        if any(isinstance(processor, _SHAPES) for processor in every):
            # A pattern may leave no room for a thing that the model does know.
            shapeless = dataclasses.replace(options, pattern="", like="")
            others = [processor for processor in processors if not isinstance(processor, _SHAPES)]
            write = functools.partial(super().write, features, shapeless, draws, others, first)
            free = tf.cond(tf.reduce_any(has_shape), write, lambda: plain)
        plan = self._plan(free, scores, self._preference_given(options, banned), options)
        asked = tf.zeros_like(plan.token) + self._required_token(options)[0]
        if name is not None:
            asked = tf.where(name != PAD, name, asked)
        is_asked = asked != PAD
        plan = Plan(
            tf.where(is_asked, tf.gather(lexicon.noun_of, asked), plan.noun),
            tf.where(is_asked | has_words, asked, plan.token),
            plan.plain,
        )

        def rewrite() -> tuple[Written, tf.Tensor]:
            # A tree that cannot be filled safely is given up, unless its noun was asked for.
            penalty = tf.where(is_asked | (self._trees is None), UNSAFE, FORBIDDEN)
            penalty = tf.where(has_words | has_shape, DISCOURAGED, penalty)
            more = [*processors, *self._guides(plan, penalty, features, cosines, first)]
            moved = lexicon.moved(features, plan.token)
            written = Decoder.write(self, moved, options, draws, more, first)
            words, places = _packed(written.words)
            words = tf.gather(lexicon.spell(words, plan.token), places, batch_dims=2)
            found = is_asked | (written.log_probs[:, 0] > NEVER)
            pick = functools.partial(_by_photo, found)
            return tf.nest.map_structure(pick, written._replace(words=words), plain), found

        any_named = tf.reduce_any(plan.token != PAD)
        written, is_named = tf.cond(any_named, rewrite, lambda: (plain, tf.zeros_like(is_asked)))
        words = _packed(written.words)[0][:, :, : options.max_length]
        gap = self.nouns.gap(scores, lexicon.best_noun(scores, words))
        judged = tf.where(
            lexicon.can_judge(words), with_gap(plain.confidence, gap), plain.confidence
        )
        rewritten = of_rewritten(plain.confidence[:, :1], gap)
        return written._replace(confidence=tf.where(is_named[:, None], rewritten, judged))

    def _plan(
        self, plain: Written, scores: tf.Tensor, preference: Any, options: DecodingOptions
    ) -> Plan:
        """Each photo's best noun, with a token if the plain caption should give way to it."""
        lexicon, words = self._lexicon, _packed(plain.words)[0][:, 0, : options.max_length]
        best, noun = (values[:, 0] for values in tf.math.top_k(scores + preference))
        share = tf.gather(self.nouns.shares(scores), noun, batch_dims=1)
        margin = MARGIN + PER_CONFIDENCE * plain.confidence[:, 0] + PER_SHARE * share
        wins = best - lexicon.best_noun(scores, words[:, None])[:, 0] > margin
        wins &= (share > MIN_SHARE) & lexicon.can_judge(words)
        has = tf.reduce_any(words[:, :, None] == tf.range(len(lexicon.vocabulary)), 1)
        # "two giraffes" counts the things, and "two men" does not.
        several = tf.reduce_any(tf.gather(lexicon.mask(kinds.NUMBERS), words[:, :2]), 1)
        several &= ~tf.reduce_any(has & self._grammar.people, 1)
        token = tf.gather_nd(lexicon.forms, tf.stack([noun, tf.cast(several, tf.int32)], 1))
        return Plan(noun, tf.where(wins, token, PAD), has)

    def _guides(
        self, plan: Plan, penalty: tf.Tensor, features: Any, cosines: tf.Tensor, first: int
    ) -> list[LogitsProcessor]:
        """The processors of the second search."""
        words = self._grammar.processor(plan, features, cosines, penalty)
        guides = [Require(tf.pad(words.word, [[first, 0]])[:, None, None]), words]
        return [*guides, SimpleTrees(self._trees, words)] if self._trees else guides

    def _preference_given(self, options: DecodingOptions, banned: Any) -> Any:
        """What is added to each noun's score in the choice: -inf if it is not to be named."""
        preference = self._preference.copy()
        for phrase in (f" {' '.join(tokenize(text))} " for text in options.ban):
            hits = [phrase in f" {noun.text} | {noun.plural} " for noun in self.nouns.entries]
            preference[hits] = -np.inf
        if banned is None:
            return preference
        hits = tf.reduce_any(tf.expand_dims(banned, 2) == tf.range(len(preference)), 1)
        return tf.where(hits, -np.inf, preference)

    def _required_token(self, options: DecodingOptions) -> tuple[int, DecodingOptions]:
        """The open noun in `require`, or 0, and the options without it."""
        lexicon, found, others = self._lexicon, {}, []
        for text in options.require if options.naming else ():
            tokens = lexicon.joined(tokenize(text))
            if len(tokens) == 1 and lexicon.is_open(tokens[0]):
                found[tokens[0]] = lexicon.ids[tokens[0]]
            else:
                others.append(text)
        if not found:
            return PAD, options
        if len(found) > 1:
            raise UsageError(
                f"`require` has {' and '.join(map(repr, found))}, which are beyond the model's own "
                "words. A caption can name one such noun."
            )
        [(noun, token)] = found.items()
        if any(f" {' '.join(tokenize(text))} " in f" {noun} " for text in options.ban):
            raise UsageError(f"`ban` rules out {noun!r}, which is asked for. Drop one.")
        stand_in = self.tokens[lexicon.own[token]]
        if any(stand_in in tokenize(text) for text in [options.prefix, *others, *options.ban]):
            raise UsageError(
                f"The model writes {stand_in!r} for {noun!r}, so the other options cannot have it."
            )
        return token, dataclasses.replace(options, require=tuple(others))


def _steering(
    processors: Sequence[LogitsProcessor], first: int, photos: tf.Tensor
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
            has_shape |= True
    return has_words, has_shape


def _packed(words: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Moves the zeros of [photos, captions, steps] to the end. Also gives where each step went."""
    order = tf.argsort(tf.cast(words == PAD, tf.int32), stable=True)
    return tf.gather(words, order, batch_dims=2), tf.argsort(order)


def _by_photo(use: tf.Tensor, new: tf.Tensor, old: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.reshape(use, [-1] + [1] * (new.shape.rank - 1)), new, old)
