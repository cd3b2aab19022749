"""Joins the open nouns to one model's vocabulary, through known words that stand in for them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tpgn_tf.naming.kinds import KINDS, SETTINGS, article
from tpgn_tf.naming.nouns import Noun, Nouns
from tpgn_tf.naming.open_nouns import OpenNouns
from tpgn_tf.text.vocabulary import PAD, UNKNOWN, Vocabulary

SHIFT = 0.25  # Of the features' length. It about swaps the cosines of the thing and its stand-in.


class Lexicon:
    """A model writes "a bear", where the caption will say "a panda". All in graph operations.

    A *token* is one of the model's words or, after those, a form of an open noun.

    Attributes:
      tokens: Their texts. A noun of several words is one token.
      forms: [nouns, 2]. Each noun's tokens for one and for several; 0 if no word can stand in.
      own: [tokens]. The word that the model reads and writes for each.
      noun_of: [tokens]. The place of the noun that it is a form of, or -1.
    """

    def __init__(self, nouns: Nouns, vocabulary: Vocabulary) -> None:
        self.nouns, self.vocabulary = nouns, vocabulary
        ids = {token: place for place, token in enumerate(vocabulary.tokens)}
        own, self.forms = list(ids.values()), np.zeros((len(nouns.entries), 2), np.int32)
        for place, noun in enumerate(nouns.entries):
            for number, text in enumerate([nouns.names[place], noun.plural or noun.text]):
                if text not in ids and (stand_in := self._stand_in(noun, text)):
                    ids[text] = len(own)
                    own.append(ids[stand_in])
                self.forms[place, number] = ids.get(text, PAD)
        self.ids, self.tokens, self.own = ids, tuple(ids), np.array(own, np.int32)
        texts = [(noun.text, noun.plural) for noun in nouns.entries]
        self.open_nouns = OpenNouns(vocabulary, self.tokens, own, nouns.names, texts)
        self.noun_of = np.array([nouns.index.get(token, -1) for token in ids], np.int32)
        self.articles = np.array([ids.get(article(token), PAD) for token in ids], np.int32)
        things = [noun.kind in KINDS and noun.text not in SETTINGS for noun in nouns.entries]
        self._is_thing = np.array(things)
        ordinary = {*nouns.ordinary_words, *nouns.index}
        self._is_strange = np.array([token not in ordinary for token in ids])
        self._is_strange[: UNKNOWN + 1] = False
        # The nouns of two known words, such as "fire hydrant", after a row that matches nothing.
        encoded = ((vocabulary.encode(text.split()), place) for text, place in nouns.index.items())
        pairs = [
            [*words, place] for words, place in encoded if len(words) == 2 and UNKNOWN not in words
        ]
        self._pairs = np.array([[-1, -1, -1], *pairs], np.int32)

    def _stand_in(self, noun: Noun, text: str) -> str | None:
        kind, index = KINDS.get(noun.kind, KINDS["object"]), self.nouns.index
        if noun.use == "mass":
            choices = f"{kind.mass_stand_ins} food".split()
        else:
            choices = [word for word in kind.stand_ins.split() if word in index]
            if noun.use == "plural" or text != noun.text:
                choices = [self.nouns.entries[index[word]].plural for word in choices]
        return next((word for word in choices if word in self.vocabulary and word in index), None)

    def mask(self, words: str | Sequence[str]) -> np.ndarray:
        """[vocabulary]. Which of the model's words are among these."""
        found = np.zeros(len(self.vocabulary), bool)
        found[self.vocabulary.encode(words.split() if isinstance(words, str) else words)] = True
        found[UNKNOWN] = False
        return found

    def best_noun(self, scores: tf.Tensor, tokens: tf.Tensor) -> tf.Tensor:
        """The best of `scores` [photos, nouns] among each caption's nouns, and at least 0.

        `tokens` are [photos, captions, words]. Two words in a row may be one noun.
        """
        padded = tf.pad(scores, [[0, 0], [1, 0]])
        single = tf.gather(padded, tf.gather(self.noun_of, tokens) + 1, batch_dims=1)
        doubles = tf.gather(padded, self._pairs[:, 2] + 1, axis=1)[:, None]
        double = tf.where(tf.reduce_any(self._pairs_in(tokens), 2), doubles, 0.0)
        return tf.reduce_max(tf.concat([single, double], 2), 2)

    def has_thing(self, among: tf.Tensor, tokens: tf.Tensor) -> tf.Tensor:
        """Whether tokens [photos, words] name a thing that is marked in `among`, [photos, nouns].

        A setting is no thing, and nor is the dog of "hot dog".
        """
        among = tf.cast(among & self._is_thing, tf.int32)
        pairs = self._pairs_in(tf.expand_dims(tokens, 1))[:, 0]
        doubles = tf.gather(among, np.maximum(self._pairs[:, 2], 0), axis=1) > 0
        starts = tf.cast(tf.reduce_any(pairs, 2), tf.int32)
        in_pair = tf.pad(starts, [[0, 0], [0, 1]]) + tf.pad(starts, [[0, 0], [1, 0]]) > 0
        noun = tf.gather(self.noun_of, tokens)
        singles = (tf.gather(among, tf.maximum(noun, 0), batch_dims=1) > 0) & (noun >= 0) & ~in_pair
        return tf.reduce_any(singles, 1) | tf.reduce_any(tf.reduce_any(pairs, 1) & doubles, 1)

    def _pairs_in(self, tokens: tf.Tensor) -> tf.Tensor:
        """[photos, captions, words - 1, pairs]. Where each noun of two words starts."""
        each = tf.expand_dims(tokens, 3)
        return (each[:, :, :-1] == self._pairs[:, 0]) & (each[:, :, 1:] == self._pairs[:, 1])

    def can_judge(self, tokens: tf.Tensor) -> tf.Tensor:
        """False for a caption with a word that may be a noun which the table lacks."""
        return ~tf.reduce_any(tf.gather(self._is_strange, tokens), -1)

    def spell(self, words: tf.Tensor, name: tf.Tensor) -> tf.Tensor:
        """Puts each photo's token `name` for its stand-in, in words [photos, captions, words]."""
        name = name[:, None, None]
        there = (words == tf.gather(self.own, name)) & (name != PAD)
        there &= tf.cumsum(tf.cast(there, tf.int32), -1) == 1
        return self._replaced(words, there, name + tf.zeros_like(words))

    def read(self, tokens: Any, features: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """The inverse, for tokens [photos, words]: the model's own words, and its features."""
        is_open = tokens >= len(self.vocabulary)
        first = tf.argmax(tf.cast(is_open, tf.int32), 1)
        name = tf.gather(tf.where(is_open, tokens, PAD), first, batch_dims=1)
        words = self._replaced(tokens, is_open, tf.gather(self.own, tokens))
        return words, self.moved(features, name)

    def moved(self, features: Any, name: Any) -> tf.Tensor:
        """The features as if they showed the stand-in for each photo's token `name`, or for 0."""
        ends = tf.maximum(tf.gather(self.noun_of, [name, tf.gather(self.own, name)]), 0)
        thing, stand_in = tf.unstack(self.nouns.vectors_of(ends))
        return features + SHIFT * tf.norm(features, axis=1, keepdims=True) * (stand_in - thing)

    def _replaced(self, tokens: Any, there: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
        """Also makes "a" or "an" agree with what now follows it."""
        fitting = tf.where(there & (new != tokens), tf.gather(self.articles, new), PAD)
        fitting = tf.concat([fitting[..., 1:], tf.zeros_like(fitting[..., :1])], -1)
        is_article = (tokens == self.ids.get("a", -1)) | (tokens == self.ids.get("an", -1))
        return tf.where(there, new, tf.where(is_article & (fitting != PAD), fitting, tokens))
