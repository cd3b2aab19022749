"""Runs a search over a Keras captioner."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tpgn_tf.decoding import patterns, tree_patterns
from tpgn_tf.decoding.base import LogitsProcessor, as_processor
from tpgn_tf.decoding.beam_search import BeamSearch, DiverseBeamSearch
from tpgn_tf.decoding.captions import BaseDecoder, Written, search_settings
from tpgn_tf.decoding.compiling import Compiled, arrays_of, with_arrays
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.decoding.processors import Ban, NoRepeats, Photos, Prefix, Require
from tpgn_tf.decoding.sampling import Sampling
from tpgn_tf.decoding.search import Hypotheses, Search
from tpgn_tf.errors import UsageError
from tpgn_tf.models.base import Captioner, Edit
from tpgn_tf.text.vocabulary import PAD, UNKNOWN
from tpgn_tf.word_vectors.word_classes import WordClasses

_SEARCHES: dict[str, type[Search]] = {"beam": BeamSearch, "diverse_beam": DiverseBeamSearch}


class Decoder(BaseDecoder):
    """Decodes with one model, eagerly or as part of a graph. It follows the weights as they train.

    A search is compiled once for its sizes (`beam_size`, `groups` and `max_length`) and its kinds
    of processor. The other options are inputs of the graph.

    Args:
      edit: Changes the model's values at each step. Nothing is then compiled.

    Attributes:
      nouns: The table of open nouns, of a decoder that names things.
    """

    nouns: Any = None

    def __init__(self, model: Captioner, edit: Edit | None = None) -> None:
        self.model, self.spec, self.tokens = model, model.spec, model.spec.vocabulary.tokens
        self._generator: Any = model.edited(edit) if edit else model
        self._compiled = Compiled(self._run)

    @property
    def roles(self) -> WordClasses | None:
        return self.model.roles.classes if self.model.roles else None

    def search(
        self,
        features: Any,
        options: DecodingOptions,
        draws: Any = None,
        processors: Sequence[LogitsProcessor] = (),
        first: int = 0,
    ) -> Hypotheses:
        """`write`, without the words and the confidence."""
        features = tf.cast(features, tf.float32)
        objects = [self.search_for(options, draws), *self.processors(options), *processors]
        if self._generator is self.model:
            return self._compiled(objects, features, first)
        return self._run([with_arrays(o, arrays_of(o)) for o in objects], features, first)

    def write(
        self,
        features: Any,
        options: DecodingOptions,
        draws: Any = None,
        processors: Sequence[LogitsProcessor] = (),
        first: int = 0,
    ) -> Written:
        return self._written(features, self.search(features, options, draws, processors, first))

    def decode(
        self, search: Search, photos: Photos, processors: Sequence[LogitsProcessor]
    ) -> Written:
        """`write` within a graph, with this search and no other processors than these."""
        return self._written(photos.features, search(self._generator, photos, processors))

    def max_actions(self, max_length: int) -> int:
        return self.model.max_actions(max_length)

    def options(self, n: int, **given: Any) -> DecodingOptions:
        options = DecodingOptions.for_n_best(self.spec, n, **given)
        self.processors(options)
        return options

    def processors(self, options: DecodingOptions) -> list[LogitsProcessor]:
        """Those that the options ask for. With `allow_repeats` alone, there are none."""
        if (options.pattern or options.like) and self._generator is not self.model:
            raise UsageError("`intervene` and a pattern would both set u. Give one.")
        given = self.constraints(options)
        found: list[LogitsProcessor] = [] if options.allow_repeats else [NoRepeats()]
        if given.tags.any() and self.spec.grammar:
            option, ids = "pattern" if options.pattern else "like", tuple(given.tags[0].tolist())
            found.append(tree_patterns.one_pattern(self.spec.grammar, ids, option))
        elif given.tags.any():
            found.append(patterns.following(self.model, given.tags))
        kinds = tree_patterns.Derivation, Prefix, Ban, Require
        arrays = given.derivation, given.prefix, given.ban, given.require
        found += [kind(ids) for kind, ids in zip(kinds, arrays, strict=True) if ids.any()]
        return found + list(map(as_processor, options.processors))

    def search_for(self, options: DecodingOptions, draws: Any) -> Search:
        settings = search_settings(options, self.spec)
        if options.has_beam:
            return _SEARCHES[options.decoder](options.max_length, **settings)
        return Sampling(options.max_length, draws=draws, **settings)

    def banks(self, options: DecodingOptions, processors: Sequence[LogitsProcessor]) -> int:
        required = (np.shape(p.ids) for p in processors if isinstance(p, Require))
        return super().banks(options, ()) + sum(phrases * words for _, phrases, words in required)

    def words_of(self, found: Hypotheses) -> tf.Tensor:
        """The actions that are words, with 0 for any other."""
        is_word = (found.actions > UNKNOWN) & (found.actions < len(self.spec.vocabulary))
        return tf.where(is_word, found.actions, PAD)

    def confidence(self, features: Any, found: Hypotheses | Written) -> tf.Tensor:
        """[photos, candidates], from each candidate's log-probability for one action."""
        actions = tf.math.count_nonzero(found.actions, -1, dtype="float32")
        return self.model.confidence_in(features, found.log_probs / tf.maximum(actions, 1))

    def _run(self, objects: Sequence[Any], features: Any, first: Any) -> Hypotheses:
        search, *processors = objects
        return search(self._generator, Photos(self.model, features, first), processors)

    def _written(self, features: Any, found: Hypotheses) -> Written:
        confidence = self.confidence(features, found)
        return Written(*found, self.words_of(found), confidence, tf.convert_to_tensor(features))
