"""Runs a search over a captioner, in batches, and turns its actions into captions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tpgn_tf.decoding import patterns
from tpgn_tf.decoding.base import LogitsProcessor, as_processor
from tpgn_tf.decoding.beam_search import BeamSearch, DiverseBeamSearch
from tpgn_tf.decoding.compiling import Compiled, arrays_of, with_arrays
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.decoding.processors import Ban, NoRepeats, Photos, Prefix, Require
from tpgn_tf.decoding.sampling import Sampling
from tpgn_tf.decoding.search import NEVER, Hypotheses, Search
from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.models.base import Captioner, Edit
from tpgn_tf.models.config import MAX_BEAM_SIZE
from tpgn_tf.results import Caption
from tpgn_tf.text.tokenizer import detokenize
from tpgn_tf.text.vocabulary import PAD, UNKNOWN

_ROWS_PER_BATCH = 512  # Enough for large matrix products, and few enough for any memory.


class Written(NamedTuple):
    """Each photo's candidates, best first.

    Attributes:
      actions, log_probs: As in `Hypotheses`.
      words: [photos, candidates, steps]. Each action's place in `Decoder.tokens`, or 0 if it is no
        word. A named thing has its own noun here, and its stand-in among the actions.
      confidence: [photos, candidates].
      features: [photos, width]. Those that the model wrote from.
    """

    actions: tf.Tensor
    log_probs: tf.Tensor
    words: tf.Tensor
    confidence: tf.Tensor
    features: tf.Tensor


class Decoder:
    """Decodes with one model. It follows the weights as they train.

    A search is compiled once for its sizes (`beam_size`, `groups` and `max_length`) and its kinds
    of processor. The other options are inputs of the graph.

    Args:
      edit: Changes the model's values at each step. Nothing is then compiled.

    Attributes:
      tokens: The words that it can write.
      nouns: The open nouns, of a decoder that names things.
    """

    nouns: Any = None

    def __init__(self, model: Captioner, edit: Edit | None = None) -> None:
        self.model, self.tokens = model, model.spec.vocabulary.tokens
        self._generator: Any = model.edited(edit) if edit else model
        signature = tf.TensorSpec([None, model.spec.feature_width]), tf.TensorSpec([], tf.int32)
        self._compiled = Compiled(self._run, signature)

    def search(
        self,
        features: Any,
        options: DecodingOptions,
        draws: Any = None,
        processors: Sequence[LogitsProcessor] = (),
    ) -> Hypotheses:
        """Decodes features [photos, width], eagerly or as part of a graph.

        Args:
          draws: For sampling: uniform numbers, [photos × samples, max_actions].
          processors: More than those of the options. With `allow_repeats` alone, there are none.
        """
        return self._search(features, options, draws, [*self.processors(options), *processors], 0)

    def write(
        self,
        features: Any,
        options: DecodingOptions,
        draws: Any = None,
        processors: Sequence[LogitsProcessor] = (),
        first: int = 0,
    ) -> Written:
        """`search`, with each candidate's words and confidence.

        Args:
          first: The place of `features[0]` in the processors' arrays.
        """
        every = [*self.processors(options), *processors]
        found = self._search(features, options, draws, every, first)
        is_word = (found.actions > UNKNOWN) & (found.actions < len(self.model.spec.vocabulary))
        words, confidence = tf.where(is_word, found.actions, PAD), self.confidence(features, found)
        return Written(*found, words, confidence, tf.convert_to_tensor(features))

    def encode(self, tokens: Sequence[str]) -> list[int]:
        """Each one's place in `tokens`, or UNKNOWN."""
        return self.model.spec.vocabulary.encode(tokens)

    def joined(self, words: Sequence[str]) -> tuple[str, ...]:
        """A caption's words, with one token for each open noun of several."""
        return tuple(words)

    def read(self, tokens: Any, features: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """The words and features that give the model a caption of `tokens`, [photos, words]."""
        return tf.convert_to_tensor(tokens), tf.convert_to_tensor(features)

    def processors(self, options: DecodingOptions) -> list[LogitsProcessor]:
        """Those that the options ask for."""
        prefix, ban, require = options.word_ids(self.model.spec)
        found: list[LogitsProcessor] = [] if options.allow_repeats else [NoRepeats()]
        if options.pattern or options.like:
            if self._generator is not self.model:
                raise UsageError("`intervene` and a pattern would both set u. Give one.")
            found.append(patterns.from_options(self.model, options))
        if prefix:
            found.append(Prefix(np.array([prefix])))
        if ban:
            found.append(Ban(_padded(ban)[None]))
        if require:
            found.append(Require(_padded(require)[None]))
        return found + list(map(as_processor, options.processors))

    def confidence(self, features: Any, found: Hypotheses | Written) -> tf.Tensor:
        """[photos, candidates], from each candidate's log-probability for one action."""
        actions = tf.math.count_nonzero(found.actions, -1, dtype="float32")
        return self.model.confidence_in(features, found.log_probs / tf.maximum(actions, 1))

    def best(self, features: np.ndarray, options: DecodingOptions | None = None) -> list[Caption]:
        """One caption for each row of features, by default with the model's own options."""
        options = options or DecodingOptions.for_model(self.model.spec)
        return [captions[0] for captions in self.n_best(features, options, 1)]

    def n_best(
        self,
        features: np.ndarray,
        options: DecodingOptions,
        n: int,
        first_photo: int = 0,
        processors: Sequence[LogitsProcessor] = (),
    ) -> list[list[Caption]]:
        """As `candidates`, but a photo without any is an error."""
        results = self.candidates(features, options, n, first_photo, processors)
        if not all(results):
            raise no_caption(options)
        return results

    def candidates(
        self,
        features: np.ndarray,
        options: DecodingOptions,
        n: int,
        first_photo: int = 0,
        processors: Sequence[LogitsProcessor] = (),
    ) -> list[list[Caption]]:
        """Up to n captions for each row of features: the best of the beam, or n samples.

        Args:
          first_photo: The first row's place in the whole job. Samples are seeded by that place.
          processors: As for `search`. Their arrays may have an entry for each row of features.
        """
        limit = options.beam_size if options.has_beam else MAX_BEAM_SIZE
        if not 1 <= n <= limit:
            fix = " Raise `beam_size` for more." if options.has_beam else ""
            raise UsageError(f"`n_best` is {n}. It must be from 1 to {limit}.{fix}")
        processors = [with_arrays(p, arrays_of(p)) for p in processors]
        required = [p for p in (*self.processors(options), *processors) if isinstance(p, Require)]
        banks = 1 + sum(p.ids.shape[1] * p.ids.shape[2] for p in required)
        size = max(1, _ROWS_PER_BATCH // (options.beam_size if options.has_beam else n) // banks)
        results = []
        for start in range(0, len(features), size):
            batch = np.asarray(features[start : start + size], np.float32)
            draws = self._draws(options, first_photo + start, len(batch), n)
            written = self.write(batch, options, draws, processors, start)
            arrays = [np.asarray(values)[:, :n] for values in written[:4]]
            for photo in zip(*arrays, strict=True):
                candidates = zip(*photo, strict=True)
                results.append([self._caption(*c) for c in candidates if c[1] > NEVER])
        return results

    def _draws(self, options: DecodingOptions, first: int, photos: int, n: int) -> Any:
        if options.has_beam:
            return None
        shape = n, self.model.max_actions(options.max_length)
        seeds = ([options.seed, first + index] for index in range(photos))
        return np.concatenate([np.random.default_rng(s).random(shape, np.float32) for s in seeds])

    def _search(
        self, features: Any, options: DecodingOptions, draws: Any, processors: Any, first: int
    ) -> Hypotheses:
        objects = [self._search_for(options, draws), *processors]
        if self._generator is self.model:
            return self._compiled(objects, features, np.int32(first))
        return self._run([with_arrays(o, arrays_of(o)) for o in objects], features, first)

    def _run(self, objects: Sequence[Any], features: Any, first: Any) -> Hypotheses:
        search, *processors = objects
        return search(self._generator, Photos(self.model, features, first), processors)

    def _search_for(self, options: DecodingOptions, draws: Any) -> Search:
        length, penalty = options.max_length, np.float32(options.length_penalty)
        if options.decoder == "beam":
            return BeamSearch(length, options.beam_size, penalty)
        if options.decoder == "diverse_beam":
            groups, diversity = options.groups or options.beam_size, np.float32(options.diversity)
            return DiverseBeamSearch(
                length, options.beam_size // groups, penalty, groups, diversity
            )
        top_k, greedy_below = min(options.top_k, 2**31 - 1), 0
        if options.decoder == "top5_grammar":
            top_k, greedy_below = 5, len(self.model.spec.vocabulary)
        return Sampling(
            length,
            draws=draws,
            temperature=np.float32(options.temperature),
            top_k=np.int32(top_k),
            greedy_below=greedy_below,
        )

    def _caption(
        self, actions: np.ndarray, log_prob: float, tokens: np.ndarray, confidence: float
    ) -> Caption:
        words = tuple(self.tokens[token] for token in tokens[tokens != PAD])
        tree = self.model.tree(actions[actions != PAD].tolist())
        tree = tree and tree.with_words(word.split(" ") for word in words)
        brackets = str(tree) if tree else None
        return Caption(detokenize(words), float(log_prob), words, brackets, float(confidence))


def no_caption(options: DecodingOptions) -> TpgnError:
    """The error for a photo whose search found nothing."""
    if names := options.constraints():
        return TpgnError(
            f"The search found no caption that meets {' and '.join(f'`{n}`' for n in names)}. "
            "Ask for less, or search with a larger `beam_size`."
        )
    return TpgnError("The model's scores are not finite. Check its features and weights.")


def _padded(phrases: Sequence[Sequence[int]]) -> np.ndarray:
    width = max(map(len, phrases))
    return np.array([[*phrase, *[0] * (width - len(phrase))] for phrase in phrases])
