"""Runs a search over a captioner, in batches, and turns its actions into captions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tpgn_tf.caption import Caption
from tpgn_tf.data.tokenizer import detokenize
from tpgn_tf.data.vocabulary import UNKNOWN
from tpgn_tf.decoding.beam_search import beam_search
from tpgn_tf.decoding.options import MAX_BEAM_SIZE, DecodingOptions
from tpgn_tf.decoding.sampling import sample
from tpgn_tf.decoding.search import NEVER, Hypotheses
from tpgn_tf.errors import TpgnError
from tpgn_tf.models.captioner import Captioner

_ROWS_PER_BATCH = 512  # Enough for large matrix products, and few enough for any memory.


class Decoder:
    """One model with one set of options, compiled once. It follows the weights as they train."""

    def __init__(self, model: Captioner, options: DecodingOptions) -> None:
        self.model, self.options = model, options
        self.steps = model.max_actions(options.max_length)
        features = tf.TensorSpec([None, model.spec.feature_width])
        self.compiled_search = tf.function(self.search, input_signature=[features], autograph=False)
        draws = tf.TensorSpec([None, self.steps])
        self.draw = tf.function(self._draw, input_signature=[features, draws], autograph=False)

    def search(self, features: Any) -> Hypotheses:
        """Beam search on features [photos, width], in graph operations."""
        options = self.options
        state = self.model.start(features, options.max_length)
        return beam_search(self.model, state, self.steps, options.beam_size, options.length_penalty)

    def _draw(self, features: Any, draws: Any) -> Hypotheses:
        options, state = self.options, self.model.start(features, self.options.max_length)
        if options.decoder == "top5_grammar":
            words = len(self.model.spec.vocabulary)
            return sample(self.model, state, draws, options.temperature, 5, greedy_below=words)
        return sample(self.model, state, draws, options.temperature, options.top_k)

    def best(self, features: np.ndarray) -> list[Caption]:
        """One caption for each row of features."""
        return [captions[0] for captions in self.n_best(features, 1)]

    def n_best(self, features: np.ndarray, n: int, first_photo: int = 0) -> list[list[Caption]]:
        """Up to n captions for each row of features: the best of the beam, or n samples.

        Args:
          first_photo: The first row's place in the whole job. Samples are seeded by that place.
        """
        options = self.options
        limit = options.beam_size if options.decoder == "beam" else MAX_BEAM_SIZE
        if not 1 <= n <= limit:
            mend = " Raise beam_size for more." if options.decoder == "beam" else ""
            raise TpgnError(f"n_best is {n}. It must be from 1 to {limit}.{mend}")
        size = _ROWS_PER_BATCH // (options.beam_size if options.decoder == "beam" else n)
        results = []
        for start in range(0, len(features), size):
            batch = np.asarray(features[start : start + size], np.float32)
            found = self._hypotheses(batch, n, first_photo + start)
            for actions, log_probs in zip(*found, strict=True):
                pairs = zip(actions[:n], log_probs[:n], strict=True)
                results.append([self._caption(a[a > 0].tolist(), p) for a, p in pairs if p > NEVER])
        if not all(results):
            raise TpgnError("The model's scores are not finite. Check its features and weights.")
        return results

    def _hypotheses(self, features: np.ndarray, n: int, first: int) -> list[np.ndarray]:
        if self.options.decoder == "beam":
            return [part.numpy() for part in self.compiled_search(features)]
        seeds = ([self.options.seed, first + index] for index in range(len(features)))
        draws = [np.random.default_rng(seed).random((n, self.steps), np.float32) for seed in seeds]
        actions, log_probs = self.draw(features.repeat(n, axis=0), np.concatenate(draws))
        return [actions.numpy().reshape(-1, n, self.steps), log_probs.numpy().reshape(-1, n)]

    def _caption(self, actions: Sequence[int], log_prob: float) -> Caption:
        tokens = self.model.spec.vocabulary.tokens
        words = tuple(tokens[action] for action in actions if UNKNOWN < action < len(tokens))
        tree = self.model.tree(actions)
        return Caption(detokenize(words), float(log_prob), words, str(tree) if tree else None)
