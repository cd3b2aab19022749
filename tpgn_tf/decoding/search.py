"""The loop that every search shares, in graph operations, for words and derivations alike."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import tensorflow as tf

from tpgn_tf.decoding.base import LogitsProcessor
from tpgn_tf.decoding.captions import NEVER
from tpgn_tf.decoding.processors import Draft, Photos, Require, forbid, process
from tpgn_tf.models.base import FORBIDDEN
from tpgn_tf.text.vocabulary import PAD, UNKNOWN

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
    beam_size: Any = 1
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
        count, steps = tf.shape(photos.features)[0], photos.model.max_actions(self.max_length)
        each = self.beams(count)
        required = [processor for processor in processors if isinstance(processor, Require)]
        require = Require.all_of(required) if required else None

        def advance(step: tf.Tensor, live: Live, ended: Ended) -> tuple[tf.Tensor, Live, Ended]:
            log_probs, state = generator.predict_action(live.state)
            photo = live.beam // each
            draft = Draft(live.words, live.length, step, log_probs, live.state, photo, photos)
            scores = process(processors, draft)
            if all(processor.only_forbids for processor in processors):
                log_probs = scores  # They agree on what is allowed, and it saves a copy.
            extensions = self._extensions(scores, draft, require, live, ended)
            chosen = select_rows(extensions, self.choose(extensions, draft))
            parent, action = chosen.parent, chosen.action

            log_prob, actions, state = select_rows((live.log_prob, live.actions, state), parent)
            log_prob += tf.gather_nd(log_probs, tf.stack([parent, action], 1))
            actions = tf.where(tf.range(steps) == step, action[:, None], actions)
            state, finished = generator.take_action(state, action)
            words, length = _words_after(draft, parent, action)
            live = Live(chosen.beam, chosen.total, log_prob, actions, words, length, state)

            cost = tf.where(finished, 0.0, _UNFINISHED)
            score = live.total / tf.cast(step + 1, tf.float32) ** self.length_penalty
            ends = finished | (step == steps - 1)
            new = Ended(live.beam, live.total + cost, score + cost, log_prob, actions)
            ended = self._merged(ended, select_rows(new, tf.where(ends & (chosen.bank == 0))[:, 0]))
            return step + 1, select_rows(live, tf.where(~ends)[:, 0]), ended

        beam = tf.range(count * each)
        state = select_rows(generator.start(photos.features, self.max_length), beam // each)
        start = self._start(beam, state, steps)
        any_rows = tf.nest.map_structure(lambda t: tf.TensorShape([None, *t.shape[1:]]), start)
        *_, ended = tf.while_loop(
            lambda step, live, ended: tf.size(live.beam) > 0,
            advance,
            (tf.constant(0), *start),
            shape_invariants=(tf.TensorShape([]), *any_rows),
        )
        shape = [count, each * self.beam_size]
        return self.collect(Ended(*(tf.reshape(t, [*shape, *t.shape[1:]]) for t in ended)))

    def _start(self, beam: tf.Tensor, state: Any, steps: int) -> tuple[Live, Ended]:
        """One empty candidate in each beam, and none ended."""
        zeros, blank = tf.zeros_like(beam, tf.float32), tf.zeros([tf.size(beam), steps], tf.int32)
        words, length = blank[:, : self.max_length], tf.zeros_like(beam)
        nothing = zeros + FORBIDDEN
        places = tf.range(tf.size(beam) * self.beam_size) // self.beam_size
        ended = select_rows(Ended(beam, nothing, nothing, nothing, blank), places)
        return Live(beam, zeros, zeros, blank, words, length, state), ended

    def _extensions(
        self, scores: tf.Tensor, draft: Draft, require: Require | None, live: Live, ended: Ended
    ) -> Extensions:
        """Those of the proposed actions that are allowed, in one flat list."""
        wanted = require.wanted(draft) if require else None
        actions, gains = self.propose(scores, wanted, draft, live.beam)
        totals = live.total[:, None] + gains
        allowed = tf.cast(tf.where(totals > NEVER), tf.int32)
        parent = allowed[:, 0]
        action, total = tf.gather_nd(actions, allowed), tf.gather_nd(totals, allowed)
        beam, bank = tf.gather(live.beam, parent), tf.zeros_like(parent)
        to_beat = NEVER  # An ended candidate takes a place if its total is above this.
        if require:
            words, length = _words_after(draft, parent, action)
            photo = tf.gather(draft.photo, parent)
            after = dataclasses.replace(draft, words=words, length=length, photo=photo)
            bank = require.bank(after)
            has_phrases = tf.reduce_any(after.per_row(require.ids) != PAD, [1, 2])
            to_beat = tf.where(has_phrases, total, NEVER)[:, None]
        taken = tf.gather(tf.reshape(ended.total, [-1, self.beam_size]), beam) > to_beat
        room = self.beam_size - tf.reduce_sum(tf.cast(taken, tf.int32), 1)
        return Extensions(parent, action, total, beam, bank, room)

    def _merged(self, ended: Ended, new: Ended) -> Ended:
        both = Ended(*(tf.concat(pair, 0) for pair in zip(ended, new, strict=True)))
        return select_rows(both, _best_in_groups(both.total, both.beam, self.beam_size))


def _words_after(draft: Draft, parent: tf.Tensor, action: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The `words` and the `length` of these rows, once they have taken these actions."""
    words, length = select_rows((draft.words, draft.length), parent)
    is_word = (action > UNKNOWN) & (action < len(draft.vocabulary))
    here = tf.range(words.shape[1]) == tf.where(is_word, length, -1)[:, None]
    return tf.where(here, action[:, None], words), length + tf.cast(is_word, tf.int32)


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
    earlier = tf.range(size) - tf.gather(room + tf.zeros_like(group), order)
    fits = (earlier < 0) | (tf.gather(groups, tf.maximum(earlier, 0)) != groups)
    return tf.gather(order, tf.where(fits)[:, 0])


def set_apart(scores: tf.Tensor, wanted: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The scores without the wanted words, and those words' own."""
    own = tf.where(wanted != PAD, tf.gather(scores, wanted, batch_dims=1), FORBIDDEN)
    return forbid(scores, wanted, wanted != PAD), own


def select_rows(nest: Any, rows: tf.Tensor) -> Any:
    """Keeps these rows of every tensor, in this order."""
    return tf.nest.map_structure(lambda tensor: tf.gather(tensor, rows), nest)
