"""Keeps a sentence about a named thing to what the photo supports.

The model has never seen the thing, so left alone it would furnish the sentence from memory. It
still chooses every word, but from a small grammar: the thing, a person and a setting.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tpgn_tf.decoding.base import LogitsProcessor
from tpgn_tf.decoding.processors import Draft, entry_at
from tpgn_tf.models.base import FORBIDDEN
from tpgn_tf.naming import kinds
from tpgn_tf.naming.kinds import KINDS, SETTINGS
from tpgn_tf.naming.lexicon import Lexicon
from tpgn_tf.text.vocabulary import PAD

UNSAFE = -100.0  # Not forbidden, so that a caption is found whatever the model's words are.
DISCOURAGED = -1.0  # In its place, in a sentence whose words or shape the user has given.
SUPPORTED = 0.042  # What a setting needs of its cue.
PLAIN_CAPTION = 0.008  # What it counts for, that the plain caption has the word too.
NATS_PER_COSINE = 100.0  # What a setting pays for having less support than the best.

_VERBS = " ".join(kind.verbs for kind in KINDS.values())
_SETTINGS = " ".join(SETTINGS)
_PLACING = "in on near with next"
# Each class of words, and what may follow it. The thing may follow any class before "age".
_GRAMMAR = {
    "start": ("<pad>", f"a an {kinds.NUMBERS} people"),
    "link": (kinds.LINKS, f"a an the {kinds.NO_ARTICLE}"),
    "article": (
        "a an the",
        f"close view picture bunch group {kinds.COLOURS} {kinds.AGES} {kinds.PEOPLE} {_SETTINGS}",
    ),
    "modifier": (f"two three {kinds.COLOURS}", kinds.PEOPLE),
    "age": (kinds.AGES, kinds.PEOPLE),
    "person": (kinds.PEOPLE, f"{_PLACING} playing wearing {kinds.ACTIONS}"),
    "thing": ("", f"</s> {_PLACING} {_VERBS}"),
    "setting": (_SETTINGS, "</s> with"),
    "container": (kinds.CONTAINERS, "</s> with of"),
    "hand": ("hand", "</s> holding"),
    "verb": (f"standing walking {_VERBS}", _PLACING),
    "close": ("close", "up"),
    "amount": ("up view picture bunch group", "of"),
    "next": ("next", "to"),
}
_CLASS = {name: place for place, name in enumerate(_GRAMMAR)}
_LINKS = ["<pad>", *kinds.LINKS.split()]  # The first stands for the start of the sentence.


class Plan(NamedTuple):
    """What to say of each photo.

    Attributes:
      noun: [photos]. The place of the thing's noun in the table.
      token: [photos]. Its singular or its plural, or 0 if this photo is not to be named.
      plain: [photos, vocabulary]. The words of the caption that the model wrote by itself.
    """

    noun: tf.Tensor
    token: tf.Tensor
    plain: tf.Tensor


class Grammar:
    """`_GRAMMAR` and `kinds` as arrays over one model's words."""

    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon, mask, size = lexicon, lexicon.mask, len(lexicon.vocabulary)
        is_noun = lexicon.noun_of[:size] >= 0
        self.class_of = np.where(is_noun, _CLASS["setting"], _CLASS["article"]).astype(np.int32)
        for place, (members, _) in enumerate(_GRAMMAR.values()):
            self.class_of[mask(members)] = place
        self.after = np.array([mask(following) for _, following in _GRAMMAR.values()])
        self.articles = lexicon.articles[:size]
        self.has_openings = all(word in lexicon.vocabulary for word in ("picture", "view", "of"))
        self.people, self.settings = mask(kinds.PEOPLE), mask(list(SETTINGS))
        self.links = np.array([mask(link) for link in _LINKS])
        self.link_of = np.argmax(self.links, 0).astype(np.int32)
        self.links[_LINKS.index("to")] |= mask("next")
        # The people and settings that each link may lead to, and the links to each kind.
        self.leads_to = np.array([mask(_led_to_by(link)) for link in _LINKS])
        each = [("<pad>", "of", *kind.links.split()) for kind in KINDS.values()]
        self.links_to_kind = np.array([np.isin(_LINKS, links) for links in each])
        self.verbs_of_kind = np.array([mask(kind.verbs) for kind in KINDS.values()])
        self.settings_of_kind = np.array([mask(kind.settings) for kind in KINDS.values()])
        self.is_large = np.isin(list(KINDS), kinds.LARGE)
        places = {name: place for place, name in enumerate(KINDS)}
        entries = lexicon.nouns.entries
        self.kind_of = np.array([places.get(n.kind, places["object"]) for n in entries], np.int32)
        self.is_counted = np.array([noun.use == "count" for noun in entries])
        colour = re.compile(kinds.COLOURS.replace(" ", "|"))  # No "red red panda".
        self.has_colour = np.array([bool(colour.match(noun.text)) for noun in entries])

    def processor(self, plan: Plan, features: Any, penalty: Any) -> "SafeWords":
        lexicon, mask = self.lexicon, self.lexicon.mask
        kind, word = tf.gather(self.kind_of, plan.noun), tf.gather(lexicon.own, plan.token)
        is_one = tf.gather(self.is_counted, plan.noun)
        is_one &= plan.token == tf.gather(lexicon.forms[:, 0], plan.noun)
        nouns, photos = lexicon.nouns, tf.math.l2_normalize(features, 1)
        cues, centred = nouns.cues, photos - nouns.mean_photo
        thing = nouns.vectors_of(plan.noun) - nouns.vectors.mean(axis=0)
        support = self._spread(cues.support(centred, thing), list(SETTINGS))
        support += tf.where(plan.plain, PLAIN_CAPTION, 0.0)
        people = self.people & plan.plain & cues.has_person(photos)
        settings = tf.gather(self.settings_of_kind, kind) & (support > SUPPORTED)
        settings &= plan.plain | ~mask(kinds.ALIKE)
        alone = ~tf.reduce_any(people, 1, keepdims=True)
        settings &= alone | ~mask(f"{kinds.SURFACES} {kinds.CONTAINERS}")
        best = tf.reduce_max(tf.where(settings, support, 0.0), 1, keepdims=True)
        # With nothing else to say, the sentence may open with "a close up of" or "a view of".
        bare = alone & ~tf.reduce_any(settings & ~mask("hand"), 1, keepdims=True)
        is_large = tf.gather(self.is_large, kind)[:, None]
        is_close = cues.is_close(photos) & ~is_large
        colour = self._spread(cues.colour(centred), kinds.COLOURS.split()) > 0
        safe = (
            mask(f"a an the up next {kinds.LINKS}") & ~mask(kinds.ACTIONS)
            | mask(kinds.ACTIONS) & plan.plain
            | mask(kinds.AGES) & plan.plain & ~alone
            | mask("close") & is_close & (bare | plan.plain)
            | tf.where(is_large, mask("view"), mask("picture")) & bare
            | mask(kinds.NUMBERS) & plan.plain & (~is_one[:, None] | ~alone)
            | colour & alone & ~tf.gather(self.has_colour, plan.noun)[:, None]
            | people
            | settings
        )
        costs = tf.where(settings, NATS_PER_COSINE * (support - best), 0.0)
        return SafeWords(self, word, kind, is_one, safe, costs, penalty)

    def _spread(self, values: tf.Tensor, words: Sequence[str]) -> tf.Tensor:
        """Moves values [photos, words] to those words' places in the vocabulary, among zeros."""
        column = {word: place for place, word in enumerate(words, start=1)}
        columns = [column.get(token, 0) for token in self.lexicon.vocabulary.tokens]
        return tf.gather(tf.pad(values, [[0, 0], [1, 0]]), columns, axis=1)


def _led_to_by(link: str) -> list[str]:
    words = [setting for setting, links in SETTINGS.items() if link in links.split()]
    if link in ("<pad>", "of"):
        words += f"hand room kitchen bathroom {kinds.CONTAINERS}".split()
    return words + kinds.PEOPLE.split() if link in ("<pad>", "of") else words


class SafeWords(LogitsProcessor):
    """Charges `penalty`, [photos], for any word but those that `grammar` allows next.

    Attributes:
      word: [photos]. What the model writes for the thing. With 0, the photo gets no caption.
      is_one: [photos]. Whether the thing takes "a".
      safe: [photos, vocabulary]. The words that the photo supports.
      costs: [photos, vocabulary]. Added to their scores.
    """

    def __init__(
        self,
        grammar: Grammar,
        word: Any,
        kind: Any,
        is_one: Any,
        safe: Any,
        costs: Any,
        penalty: Any,
    ) -> None:
        self.grammar, self.word, self.kind, self.is_one = grammar, word, kind, is_one
        self.safe, self.costs, self.penalty = safe, costs, penalty

    def most_nouns(self) -> tf.Tensor:
        """[photos]. The thing, and one each for a person, a setting and a word such as "view"."""
        grammar = self.grammar
        others = grammar.people, grammar.settings, grammar.lexicon.mask("view picture group bunch")
        return 1 + sum(tf.cast(tf.reduce_any(self.safe & words, 1), tf.int32) for words in others)

    def __call__(self, scores: tf.Tensor, draft: Draft) -> tf.Tensor:
        grammar, mask, words = self.grammar, self.grammar.lexicon.mask, draft.words
        arrays = self.word, self.kind, self.is_one, self.safe, self.costs, self.penalty
        word, kind, is_one, safe, costs, penalty = (tf.gather(a, draft.photo) for a in arrays)
        is_thing = tf.range(scores.shape[1]) == word[:, None]
        is_other = words != word[:, None]
        unnamed = tf.reduce_all(is_other, 1)
        last = entry_at(words, draft.length - 1)
        state = tf.where(last == word, _CLASS["thing"], tf.gather(grammar.class_of, last))
        links = tf.gather(grammar.link_of, words)
        link = entry_at(links, tf.reduce_max(tf.where(links > 0, tf.range(words.shape[1]), 0), 1))

        def written(members: np.ndarray) -> tf.Tensor:
            found = tf.cast(tf.gather(members, words) & is_other, tf.int32)
            return tf.reduce_sum(found, 1, keepdims=True)

        # The nouns that may still come, and the links that lead to one of them.
        people = grammar.people & (written(grammar.people) < 1) & unnamed[:, None]
        settings = grammar.settings & (written(grammar.settings) < 1)
        nouns = safe & (people | settings) & ~is_thing
        nouns &= ~(mask(kinds.CONTAINERS) & (is_one & unnamed)[:, None])  # "a plate of a pie"
        links_to_thing = tf.gather(grammar.links_to_kind, kind) & unnamed[:, None]
        open_links = _any_of(nouns, grammar.leads_to.T) | links_to_thing
        thing_is_due = tf.gather(links_to_thing, link, batch_dims=1)

        # One thing follows "a" or "an", and rice or several things follow no article.
        has_article = state == _CLASS["article"]
        fits = tf.where(is_one, last == tf.gather(grammar.lexicon.articles, word), ~has_article)
        fits |= (state == _CLASS["modifier"]) & (tf.gather(mask(kinds.COLOURS), last) == is_one)
        thing_is_next = thing_is_due & fits & (state < _CLASS["age"])
        # "a scooter" is no sentence: a link leads to the thing, or from it.
        is_sentence = (link > 0) | (not grammar.has_openings)
        thing_is_next &= is_sentence | tf.reduce_any(nouns & grammar.settings & ~mask("hand"), 1)
        after_a = tf.gather(mask("a an"), last)
        takes_no_a = mask(kinds.NO_ARTICLE) & after_a[:, None]
        is_subject = (state == _CLASS["thing"]) & (written(grammar.people)[:, 0] == 0)
        can_go_on = is_subject & tf.reduce_any(nouns, 1)
        allowed = (
            mask("a an the up") & safe
            | mask("</s>") & (~unnamed & is_sentence)[:, None]
            | mask(f"close view picture {kinds.NUMBERS} {kinds.AGES}") & safe & (link == 0)[:, None]
            | mask(kinds.COLOURS) & safe & (thing_is_due & is_one & after_a)[:, None]
            | mask("standing sitting walking") & safe & (state == _CLASS["person"])[:, None]
            | tf.gather(grammar.verbs_of_kind, kind) & can_go_on[:, None]
            | _any_of(open_links, grammar.links) & safe
            | tf.gather(grammar.leads_to, link) & nouns & ~takes_no_a
        )
        allowed &= ~after_a[:, None] | (grammar.articles == last[:, None])
        allowed = tf.where(
            is_thing, thing_is_next[:, None], allowed & tf.gather(grammar.after, state)
        )
        scores += tf.where(allowed, costs, penalty[:, None])
        return tf.where((word == PAD)[:, None], FORBIDDEN, scores)


def _any_of(chosen: tf.Tensor, table: np.ndarray) -> tf.Tensor:
    """The union of the rows of `table`, [n, m], that `chosen` [rows, n] picks."""
    return tf.cast(chosen, tf.float32) @ table.astype(np.float32) > 0
