"""The loop that every search shares, in graph operations, for words and derivations alike."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import tensorflow as tf

from tpgn_tf.decoding.base import LogitsProcessor
from tpgn_tf.decoding.processors import Draft, Photos, Require, forbid, process
from tpgn_tf.models.base import FORBIDDEN
from tpgn_tf.text.vocabulary import PAD, UNKNOWN

NEVER = -1e29  # Below this, a score stands for something that is not allowed.
_UNFINISHED = -1e4  # Ranks a candidate that was cut off after every one that finished.


class Generator(Protocol):
    """The methods of a `Captioner` that write."""

    def start(self, features: Any, max_length: int) -> Any: ...

    def predict_action(self, state: Any) -> tuple[tf.Tensor, Any]: ...

    def take_action(self, state: Any, action: Any) -> tuple[Any, tf.Tensor]: ...


class Hypotheses(NamedTuple):
    """Each photo's candidates, best first.

    Attributes:
      actions: [photos, candidates, steps], padded with 0.
      log_probs: [photos, candidates], the model's own; below NEVER where there are too few.
    """

    actions: tf.Tensor
    log_probs: tf.Tensor


class Live(NamedTuple):
    """One row for each candidate that is still growing. `total` is the sum of its scores."""

    beam: tf.Tensor
    total: tf.Tensor
    log_prob: tf.Tensor
    actions: tf.Tensor
    words: tf.Tensor
    length: tf.Tensor
    state: Any


class Ended(NamedTuple):
    """The candidates that have ended: `beam_size` rows for each beam, some of them empty."""

    beam: tf.Tensor
    total: tf.Tensor
    score: tf.Tensor
    log_prob: tf.Tensor
    actions: tf.Tensor


class Extensions(NamedTuple):
    """The live row `parent` with one more action. It must be among its bank's `room` best."""

    parent: tf.Tensor
    action: tf.Tensor
    total: tf.Tensor
    beam: tf.Tensor
    bank: tf.Tensor
    room: tf.Tensor


@dataclasses.dataclass(frozen=True)
class Search:
    """Grows beams of candidates, one action at a time. A subclass says which actions to try.

    A candidate that ends leaves its beam, which narrows by one. Where words are required, it takes
    that place only from less likely candidates, or "a dog" would end the search for a dog. No
    beam depends on another photo's.

    Attributes:
      max_length: The most words in a candidate.
      beam_size: How many candidates a beam keeps, in each bank of `Require`.
      length_penalty: Ended candidates are ranked by their total / actions ** length_penalty.
    """

    max_length: int
    beam_size: int = 1
    length_penalty: Any = 0.0

    def beams(self, photos: tf.Tensor) -> Any:
        """How many beams each photo has."""
        return 1

    def propose(
        self, scores: tf.Tensor, wanted: tf.Tensor | None, draft: Draft, beam: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The actions to try for each row, [rows, n], and what each adds to its total.

        They include the `wanted` words, [rows, phrases].
        """
        raise NotImplementedError

    def choose(self, extensions: Extensions, draft: Draft) -> tf.Tensor:
        """The places of the extensions that go on."""
        return best_in_banks(extensions)

    def collect(self, ended: Ended) -> Hypotheses:
        """The result, from each photo's ended candidates, [photos, candidates, …]."""
        order = tf.math.top_k(ended.score, tf.shape(ended.score)[1]).indices
        found = ended.actions, ended.log_prob
        return Hypotheses(*(tf.gather(values, order, batch_dims=1) for values in found))

    def __call__(
        self, generator: Generator, photos: Photos, processors: Sequence[LogitsProcessor] = ()
    ) -> Hypotheses:
        max_length = self.max_length
        count, steps = tf.shape(photos.features)[0], photos.model.max_actions(max_length)
        each, vocabulary = self.beams(count), len(photos.model.spec.vocabulary)
        required = [processor for processor in processors if isinstance(processor, Require)]
        require = Require.all_of(required) if required else None

        def with_action(words: Any, length: Any, action: Any) -> tuple[tf.Tensor, tf.Tensor]:
            is_word = (action > UNKNOWN) & (action < vocabulary)
            here = tf.range(max_length) == tf.where(is_word, length, -1)[:, None]
            return tf.where(here, action[:, None], words), length + tf.cast(is_word, tf.int32)

        def extensions_of(live: Live, ended: Ended, draft: Draft, scores: Any) -> Extensions:
            wanted = require.wanted(draft) if require else None
            actions, gains = self.propose(scores, wanted, draft, live.beam)
            totals = live.total[:, None] + gains
            allowed = tf.cast(tf.where(totals > NEVER), tf.int32)
            parent = allowed[:, 0]
            action, total = tf.gather_nd(actions, allowed), tf.gather_nd(totals, allowed)
            beam, bank, rival = tf.gather(live.beam, parent), tf.zeros_like(parent), NEVER
            if require:
                words, length = with_action(*select_rows((live.words, live.length), parent), action)
                after = dataclasses.replace(draft, words=words, length=length, photo=beam // each)
                bank = require.bank(after)
                has_phrases = tf.reduce_any(after.per_row(require.ids) != PAD, [1, 2])
                rival = tf.where(has_phrases, total, NEVER)[:, None]
            taken = tf.gather(tf.reshape(ended.total, [-1, self.beam_size]), beam) > rival
            room = self.beam_size - tf.reduce_sum(tf.cast(taken, tf.int32), 1)
            return Extensions(parent, action, total, beam, bank, room)

        def advance(step: tf.Tensor, live: Live, ended: Ended) -> tuple[tf.Tensor, Live, Ended]:
            log_probs, state = generator.predict_action(live.state)
            photo = live.beam // each
            draft = Draft(live.words, live.length, step, log_probs, live.state, photo, photos)
            scores = process(processors, draft)
            if all(processor.only_forbids for processor in processors):
                log_probs = scores  # They agree on what is allowed, and it saves a copy.
            extensions = extensions_of(live, ended, draft, scores)
            kept = self.choose(extensions, draft)
            parent, action, total, beam, bank = select_rows(extensions[:5], kept)
            log_prob, actions, words, length, state = select_rows((*live[2:-1], state), parent)
            log_prob += tf.gather_nd(log_probs, tf.stack([parent, action], 1))
            actions = tf.where(tf.range(steps) == step, action[:, None], actions)
            state, finished = generator.take_action(state, action)
            live = Live(beam, total, log_prob, actions, *with_action(words, length, action), state)

            cost = tf.where(finished, 0.0, _UNFINISHED)
            score = total / tf.cast(step + 1, tf.float32) ** self.length_penalty
            ends = finished | (step == steps - 1)
            new = Ended(beam, total + cost, score + cost, log_prob, actions)
            ended = self._merged(ended, select_rows(new, tf.where(ends & (bank == 0))[:, 0]))
            return step + 1, select_rows(live, tf.where(~ends)[:, 0]), ended

        beam = tf.range(count * each)
        zeros, blank = tf.zeros_like(beam, tf.float32), tf.zeros([count * each, steps], tf.int32)
        state = select_rows(generator.start(photos.features, max_length), beam // each)
        live = Live(beam, zeros, zeros, blank, blank[:, :max_length], tf.zeros_like(beam), state)
        empty = Ended(beam, *[zeros + FORBIDDEN] * 3, blank)
        start = live, select_rows(empty, tf.range(count * each * self.beam_size) // self.beam_size)
        any_rows = tf.nest.map_structure(lambda t: tf.TensorShape([None, *t.shape[1:]]), start)
        *_, ended = tf.while_loop(
            lambda step, live, ended: tf.size(live.beam) > 0,
            advance,
            (tf.constant(0), *start),
            shape_invariants=(tf.TensorShape([]), *any_rows),
        )
        shape = [count, each * self.beam_size]
        return self.collect(Ended(*(tf.reshape(t, [*shape, *t.shape[1:]]) for t in ended)))

    def _merged(self, ended: Ended, new: Ended) -> Ended:
        both = Ended(*(tf.concat(pair, 0) for pair in zip(ended, new, strict=True)))
        return select_rows(both, _best_in_groups(both.total, both.beam, self.beam_size))


def best_in_banks(extensions: Extensions) -> tf.Tensor:
    """The places of the extensions with the best totals in their beam and bank."""
    banks = tf.reduce_max(tf.pad(extensions.bank, [[0, 1]])) + 1
    group = extensions.beam * banks + extensions.bank
    return _best_in_groups(extensions.total, group, extensions.room)


def _best_in_groups(values: tf.Tensor, group: tf.Tensor, room: Any) -> tf.Tensor:
    """The places of the values that are among the `room` highest of their group, in order."""
    size = tf.size(values)
    by_value = tf.math.top_k(values, size).indices
    groups, by_group = tf.math.top_k(-tf.gather(group, by_value), size)  # It is a stable sort.
    order = tf.gather(by_value, by_group)
    earlier = tf.range(size) - (room if isinstance(room, int) else tf.gather(room, order))
    fits = (earlier < 0) | (tf.gather(groups, tf.maximum(earlier, 0)) != groups)
    return tf.gather(order, tf.where(fits)[:, 0])


def set_apart(scores: tf.Tensor, wanted: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The scores without the wanted words, and those words' own."""
    own = tf.where(wanted != PAD, tf.gather(scores, wanted, batch_dims=1), FORBIDDEN)
    return forbid(scores, wanted, wanted != PAD), own


def select_rows(nest: Any, rows: tf.Tensor) -> Any:
    """Keeps these rows of every tensor, in this order."""
    return tf.nest.map_structure(lambda tensor: tf.gather(tensor, rows), nest)
