"""Runs a search over a captioner, in batches, and turns its actions into captions."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tpgn_tf.decoding.beam_search import BeamSearch
from tpgn_tf.decoding.diverse_beam_search import DiverseBeamSearch
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.decoding.prefix import Prefixed
from tpgn_tf.decoding.sampling import Sampling
from tpgn_tf.decoding.search import NEVER, Hypotheses
from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.models.base import Captioner, Edit
from tpgn_tf.models.config import MAX_BEAM_SIZE
from tpgn_tf.results import Caption
from tpgn_tf.text.tokenizer import detokenize
from tpgn_tf.text.vocabulary import UNKNOWN

_ROWS_PER_BATCH = 512  # Enough for large matrix products, and few enough for any memory.


class Decoder:
    """Decodes with one model. It follows the weights as they train.

    A search is compiled once, whatever the seed, the prefix and the options that it does not read.

    Args:
      edit: Changes the model's values at each step. Nothing is then compiled.
    """

    def __init__(self, model: Captioner, edit: Edit | None = None) -> None:
        self.model = model
        self._generator: Any = model.edited(edit) if edit else model
        self._compiled = functools.lru_cache(8)(self._compile)

    def search(self, features: Any, options: DecodingOptions, draws: Any = None) -> Hypotheses:
        """Decodes features [rows, width]. Sampling takes uniform `draws` [rows, max_actions]."""
        prefix = options.prefix_ids(self.model.spec)
        compiled = self._compiled(self._search_for(options), options.max_length, bool(prefix))
        draws = tf.zeros([0, 0]) if draws is None else draws
        return compiled(features, draws, tf.constant(prefix, tf.int32))

    def confidence(self, features: Any, found: Hypotheses) -> tf.Tensor:
        """[photos, candidates], from each candidate's log-probability for one action."""
        actions = tf.math.count_nonzero(found.actions, -1, dtype="float32")
        return self.model.confidence_in(features, found.log_probs / tf.maximum(actions, 1))

    def best(self, features: np.ndarray, options: DecodingOptions | None = None) -> list[Caption]:
        """One caption for each row of features, by default with the model's own options."""
        options = options or DecodingOptions.for_model(self.model.spec)
        return [captions[0] for captions in self.n_best(features, options, 1)]

    def n_best(
        self, features: np.ndarray, options: DecodingOptions, n: int, first_photo: int = 0
    ) -> list[list[Caption]]:
        """Up to n captions for each row of features: the best of the beam, or n samples.

        Args:
          first_photo: The first row's place in the whole job. Samples are seeded by that place.
        """
        limit = options.beam_size if options.has_beam else MAX_BEAM_SIZE
        if not 1 <= n <= limit:
            fix = " Raise `beam_size` for more." if options.has_beam else ""
            raise UsageError(f"`n_best` is {n}. It must be from 1 to {limit}.{fix}")
        size = _ROWS_PER_BATCH // (options.beam_size if options.has_beam else n)
        results = []
        for start in range(0, len(features), size):
            batch = np.asarray(features[start : start + size], np.float32)
            found = self._hypotheses(batch, options, n, first_photo + start)
            arrays = [np.asarray(a)[:, :n] for a in (*found, self.confidence(batch, found))]
            for photo in zip(*arrays, strict=True):
                candidates = zip(*photo, strict=True)
                results.append([self._caption(*c) for c in candidates if c[1] > NEVER])
        if not all(results):
            raise TpgnError("The model's scores are not finite. Check its features and weights.")
        return results

    def _search_for(self, options: DecodingOptions) -> BeamSearch | Sampling:
        if options.decoder == "beam":
            return BeamSearch(options.beam_size, options.length_penalty)
        if options.decoder == "diverse_beam":
            groups = options.groups or options.beam_size
            each = options.beam_size // groups
            return DiverseBeamSearch(each, options.length_penalty, groups, options.diversity)
        if options.decoder == "top5_grammar":
            return Sampling(options.temperature, 5, len(self.model.spec.vocabulary))
        return Sampling(options.temperature, options.top_k)

    def _compile(self, search: BeamSearch | Sampling, max_length: int, has_prefix: bool) -> Any:
        def run(features: Any, draws: Any, prefix: Any) -> Hypotheses:
            generator, state = self._generator, self._generator.start(features, max_length)
            if has_prefix:
                generator = Prefixed(generator, prefix)
                state = generator.start(state)
            return search(generator, state, self.model.max_actions(max_length), draws)

        if self._generator is not self.model:
            return run
        shapes = [None, self.model.spec.feature_width], [None, None]
        signature = [*map(tf.TensorSpec, shapes), tf.TensorSpec([None], tf.int32)]
        return tf.function(run, signature, autograph=False)

    def _hypotheses(
        self, features: np.ndarray, options: DecodingOptions, n: int, first: int
    ) -> Hypotheses:
        if options.has_beam:
            return self.search(features, options)
        steps = self.model.max_actions(options.max_length)
        seeds = ([options.seed, first + index] for index in range(len(features)))
        draws = [np.random.default_rng(seed).random((n, steps), np.float32) for seed in seeds]
        actions, log_probs = self.search(features.repeat(n, axis=0), options, np.concatenate(draws))
        return Hypotheses(tf.reshape(actions, [-1, n, steps]), tf.reshape(log_probs, [-1, n]))

    def _caption(self, padded: np.ndarray, log_prob: float, confidence: float) -> Caption:
        tokens = self.model.spec.vocabulary.tokens
        actions: Sequence[int] = padded[padded > 0].tolist()
        words = tuple(tokens[action] for action in actions if UNKNOWN < action < len(tokens))
        tree = self.model.tree(actions)
        brackets = str(tree) if tree else None
        return Caption(detokenize(words), float(log_prob), words, brackets, float(confidence))
