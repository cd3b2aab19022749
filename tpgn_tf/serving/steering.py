"""Reads `pattern`, `like`, `ban` and `require` in graph operations, for the search of `Pipeline`.

Each is a string for each photo. What `DecodingOptions` would refuse becomes that row's error.
"""

import collections
import itertools
from typing import Any

import numpy as np
import tensorflow as tf

from tpgn_tf.decoding import patterns
from tpgn_tf.decoding.captions import Written
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import MAX_REQUIRED, DecodingOptions
from tpgn_tf.decoding.processors import Ban, Require, lengths
from tpgn_tf.serving import text
from tpgn_tf.serving.contract import MAX_BANNED
from tpgn_tf.text import tagger
from tpgn_tf.text.vocabulary import UNKNOWN


class Steering:
    """Errors are strings [photos], empty for a good row. A row that has one is not steered."""

    def __init__(self, decoder: Decoder, options: DecodingOptions, words: text.Words) -> None:
        self._decoder, self._options, self._words = decoder, options, words
        self._model, self._vocabulary = decoder.model, decoder.model.spec.vocabulary
        self._tags = decoder.pattern_tags
        self._names_things = bool(decoder.nouns and options.naming)

    def write(
        self, features: Any, pattern: Any, like: Any, ban: Any, require: Any
    ) -> tuple[Written, tf.Tensor]:
        """Searches, and gives each row's error too."""
        tags, pattern_error = self._pattern(pattern, like)
        banned_phrases, ban_error = _phrases("ban", ban, MAX_BANNED)
        required_phrases, require_error = _phrases("require", require, MAX_REQUIRED)
        banned = self._banned_words(banned_phrases)
        required, noun, noun_error = self._required(required_phrases)
        errors = text.first_error(pattern_error, ban_error, require_error, noun_error)

        naming = {}
        if self._names_things:
            places, hits_the_noun = self._banned_nouns(banned_phrases, noun)
            errors = text.first_error(errors, _error(hits_the_noun, "`ban` rules out `require`"))
            naming = {"name": text.where(errors == "", noun), "banned": places}
        processors = [Ban(_trimmed(banned, errors)), Require(_trimmed(required, errors))]
        if self._tags:
            processors.append(patterns.following(self._model, _trimmed(tags, errors)))
        return self._decoder.write(features, self._options, None, processors, **naming), errors

    def _pattern(self, pattern: Any, like: Any) -> tuple[Any, tf.Tensor]:
        """Tag ids [photos, max_length]."""
        has_pattern, has_like = (tf.strings.strip(texts) != "" for texts in (pattern, like))
        if not self._tags:
            needs = "`pattern` and `like` need an R-RNN, or one model with trained roles"
            return None, _error(has_pattern | has_like, needs)
        limit = self._options.max_length
        names = tf.strings.split(tf.strings.upper(text.shortened(pattern)))
        names = names.to_tensor("", shape=[None, limit + 1])
        words = text.tokenize(like).to_tensor("", shape=[None, limit + 1])
        given, borrowed = text.indices(["", *self._tags], names, -1), self._tags_of(words)
        tags = tf.where(has_pattern[:, None], given, borrowed)
        too_long = (tags[:, limit] != 0) | ~text.is_short(pattern) | ~text.is_short(like)
        is_tree = tf.strings.regex_full_match(pattern + like, r"(?s)\s*\(.*")
        return tags[:, :limit], text.first_error(
            _error(has_pattern & has_like, "give `pattern` or `like`, and not both"),
            _error(is_tree, "an export follows tags or a sentence, and not a tree"),
            _listing(given < 0, names, f"a pattern's tags are {' '.join(self._tags)}, and not "),
            _listing(borrowed < 0, words, "`like` has words that the model does not know: "),
            _error(too_long, f"the pattern is too long: a caption has up to {limit} words"),
            _error(has_like & (tags[:, 0] == 0), "`like` has no words"),
        )

    def _tags_of(self, words: Any) -> tf.Tensor:
        """As `read_pattern` tags them, but that a word in no dictionary is a noun."""
        roles = self._model.roles
        if roles and not roles.classes.are_tags:
            ids = text.indices(["", *self._vocabulary.words], words, -1)
            classes = [-1, 0, *patterns.tag_ids_of_words(self._model)[UNKNOWN + 1 :]]
            return tf.gather(np.array(classes, np.int32), ids + 1)

        # The tagger goes by the word, and by whether a noun is expected after the word before.
        # So a word has its tag, its tag where a noun is expected, and whether it expects one.
        number = {tag: place for place, tag in enumerate(self._tags, start=1)}
        noun, entries = number["NOUN"], {"": (0, 0, 0)}
        for word in dict.fromkeys([*self._vocabulary.words, *tagger.dictionary()]):
            alone, after, _, expected = tagger.tag([word, "go", "the", word])
            if roles and word in self._vocabulary:
                alone = expected = roles.names[roles.of_word[self._vocabulary.encode([word])[0]]]
            if (alone, after) != ("NOUN", "VERB"):
                entries[word] = (number[alone], number[expected], int(after == "NOUN"))
        table = np.array([*entries.values(), (noun, noun, 0)], np.int32)
        rows = tf.gather(table, text.indices(list(entries), words, len(entries)))
        expects_noun = tf.pad(rows[:, :-1, 2], [[0, 0], [1, 0]]) == 1
        return tf.where(expects_noun, rows[:, :, 1], rows[:, :, 0])

    def _banned_words(self, phrases: tf.RaggedTensor) -> tf.Tensor:
        """Ids [photos, phrases, words]. A phrase that the model cannot say is dropped."""
        limit = self._options.max_length
        ids = self._words.ids(phrases.to_tensor("", shape=[None, None, limit + 1]))
        known = (ids != UNKNOWN) & (ids < len(self._vocabulary))
        return text.where(tf.reduce_all(known, 2) & (ids[:, :, limit] == 0), ids)

    def _banned_nouns(self, phrases: tf.RaggedTensor, noun: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """The places of the nouns that have a banned phrase in them, and whether `noun` is one."""
        nouns, containing = self._decoder.nouns, collections.defaultdict(set)
        for place, entry in enumerate(nouns.entries):
            for words in (entry.text.split(), entry.plural.split()):
                for start, end in itertools.combinations(range(len(words) + 1), 2):
                    containing[" ".join(words[start:end])].add(place)
        lists = [*map(sorted, containing.values()), []]
        table = tf.RaggedTensor.from_row_lengths(
            np.fromiter(itertools.chain(*lists), np.int32), np.fromiter(map(len, lists), np.int64)
        )
        joined = tf.strings.reduce_join(phrases.values, 1, separator=" ")
        hits = tf.gather(table, text.indices(list(containing), joined, len(containing)))
        places = phrases.with_values(hits).merge_dims(1, 2).to_tensor(-1)
        place_of = np.array(
            [nouns.index.get(token, -1) for token in self._decoder.tokens], np.int32
        )
        own = tf.gather(place_of, noun)[:, None]
        return places, tf.reduce_any((places == own) & (own >= 0), 1)

    def _required(self, phrases: tf.RaggedTensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Ids [photos, phrases, words]; the token of an open noun, or 0; and the errors."""
        limit, size = self._options.max_length, len(self._vocabulary)
        tokens = phrases.with_values(self._words.joined(phrases.values))
        tokens = tokens.to_tensor("", shape=[None, MAX_REQUIRED, limit + 1])
        ids = self._words.ids(tokens)
        is_noun = (ids[:, :, 0] >= size) & (lengths(ids) == 1) & self._names_things
        nouns, others = text.where(is_noun, ids[:, :, 0]), text.where(~is_noun, ids)
        noun = tf.reduce_max(nouns, 1)
        stand_in = self._decoder.read(noun[:, None], tf.ones([1, self._model.spec.feature_width]))[
            0
        ]
        is_unknown = (others == UNKNOWN) | (others >= size)
        clashes = tf.reduce_any(is_noun & (nouns != noun[:, None]), 1)
        clashes |= (noun != 0) & tf.reduce_any(others == stand_in[:, :, None], [1, 2])
        errors = text.first_error(
            _listing(is_unknown, tokens, "`require` has words that the model does not know: "),
            _error(tf.reduce_sum(lengths(ids), 1) > limit, f"`require` has over {limit} words"),
            _error(clashes, "the model cannot name these things in one caption; require only one"),
        )
        return others, noun, errors


def _phrases(name: str, texts: Any, limit: int) -> tuple[tf.RaggedTensor, tf.Tensor]:
    """Splits at commas, into words [photos, phrases, words]."""
    parts = tf.strings.split(text.shortened(texts), ",")
    words = text.tokenize(parts.values)
    kept = words.row_lengths() > 0
    phrases = tf.ragged.boolean_mask(parts.with_values(words), parts.with_values(kept))
    too_many = (phrases.row_lengths() > limit) | ~text.is_short(texts)
    return phrases[:, :limit], _error(too_many, f"`{name}` takes up to {limit} words or phrases")


def _trimmed(ids: Any, errors: Any) -> tf.Tensor:
    """Empties the rows with errors, and cuts the padding, with which a search's time grows."""
    ids = text.where(errors == "", ids)
    used = tf.cast(tf.where(ids != 0), tf.int32)
    sizes = tf.maximum(tf.reduce_max(used[:, 1:], 0), 0) + 1
    ids = tf.pad(ids, [[0, 0]] + [[0, 1]] * (ids.shape.rank - 1))
    return ids[(slice(None), *map(slice, tf.unstack(sizes)))]


def _error(fails: Any, message: Any) -> tf.Tensor:
    return tf.where(fails, message, "")


def _listing(is_wrong: Any, texts: Any, message: str) -> tf.Tensor:
    """The message and each row's wrong texts, for a row that has any."""
    rows = tf.shape(texts)[0]
    wrong = tf.ragged.boolean_mask(*(tf.reshape(x, [rows, -1]) for x in (texts, is_wrong)))
    listed = tf.strings.reduce_join(wrong, 1, separator=", ")
    return _error(listed != "", message + listed)
