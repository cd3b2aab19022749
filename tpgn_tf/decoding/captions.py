"""What happens on either side of a search: options become ids, and its ids become captions.

Imports no TensorFlow, since a LiteRT export's decoder is built on it too.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tpgn_tf.decoding.base import LogitsProcessor
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.decoding.pattern_text import allowed_tags, read_pattern
from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.models.config import MAX_BEAM_SIZE
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.results import Caption
from tpgn_tf.text.tokenizer import detokenize
from tpgn_tf.text.vocabulary import PAD
from tpgn_tf.word_vectors.word_classes import WordClasses

NEVER = -1e29  # Below this, a score stands for something that is not allowed.


class Constraints(NamedTuple):
    """The options that hold words or tags, as int32 ids. A lone 0 asks for nothing.

    Attributes:
      prefix: [1, words].
      ban, require: [1, phrases, words], padded with 0.
      tags: [1, words]. 1 + each tag's place in `pattern_tags`.
      derivation: [steps]. An R-RNN's actions, with 0 for any word.
      noun: [1]. The token of an open noun that the caption must have.
    """

    prefix: Any
    ban: Any
    require: Any
    tags: Any
    derivation: Any
    noun: Any


class Written(NamedTuple):
    """Each photo's candidates, best first.

    Attributes:
      actions: [photos, candidates, steps], padded with 0.
      log_probs: [photos, candidates], the model's own; below NEVER where there are too few.
      words: [photos, candidates, steps]. Each action's place in `tokens`, or 0 if it is no word.
        A named thing has its own noun here, and its stand-in among the actions.
      confidence: [photos, candidates].
      features: [photos, width]. Those that the model wrote from.
    """

    actions: Any
    log_probs: Any
    words: Any
    confidence: Any
    features: Any


class BaseDecoder:
    """A subclass runs the search, in `write`.

    Attributes:
      tokens: The words that it can write.
      open_nouns: The `OpenNouns` of a decoder that names things.
    """

    spec: ModelSpec
    tokens: Sequence[str]
    open_nouns: Any = None
    rows_per_batch = 512  # Enough for large matrix products, and few enough for any memory.

    def write(
        self,
        features: Any,
        options: DecodingOptions,
        draws: Any = None,
        processors: Sequence[LogitsProcessor] = (),
        first: int = 0,
    ) -> Written:
        """Decodes features [photos, width].

        Args:
          draws: For sampling: uniform numbers, [photos × samples, max_actions].
          processors: More than those of the options.
          first: The place of `features[0]` in the processors' arrays.
        """
        raise NotImplementedError

    def max_actions(self, max_length: int) -> int:
        """How many actions a caption of `max_length` words can take."""
        raise NotImplementedError

    def read(self, tokens: Any, features: Any) -> tuple[Any, Any]:
        """The words and features that give the model a caption of `tokens`, [photos, words]."""
        return tokens, features

    def tags(self, features: Any, n: int) -> tuple[Any, Any]:
        """The places of the n best of `open_nouns`, and their scores: [photos, n]."""
        raise NotImplementedError

    @property
    def roles(self) -> WordClasses | None:
        """The classes of words, if the model has trained roles."""
        raise NotImplementedError

    @property
    def pattern_tags(self) -> tuple[str, ...]:
        return allowed_tags(self.spec.grammar, self.roles)

    def encode(self, tokens: Sequence[str]) -> list[int]:
        """Each one's place in `tokens`, or UNKNOWN."""
        return (self.open_nouns or self.spec.vocabulary).encode(tokens)

    def joined(self, words: Sequence[str]) -> tuple[str, ...]:
        """A caption's words, with one token for each open noun of several."""
        return self.open_nouns.joined(words) if self.open_nouns else tuple(words)

    def options(self, n: int, **given: Any) -> DecodingOptions:
        """Those of a search for n captions. Whatever it could not follow is refused here."""
        options = DecodingOptions.for_n_best(self.spec, n, **given)
        self.constraints(options)
        return options

    def constraints(self, options: DecodingOptions) -> Constraints:
        noun = PAD
        if self.open_nouns and options.naming:
            noun, options = self.open_nouns.required(options)
        prefix, ban, require = options.word_ids(self.spec)
        tags, derivation = read_pattern(self.spec, self.roles, options)
        return Constraints(
            prefix=_padded([prefix]),
            ban=_padded(ban)[None],
            require=_padded(require)[None],
            tags=_padded([tags]),
            derivation=_padded([derivation])[0],
            noun=np.array([noun], np.int32),
        )

    def best(self, features: np.ndarray, options: DecodingOptions | None = None) -> list[Caption]:
        """One caption for each row of features, by default with the model's own options."""
        return [captions[0] for captions in self.n_best(features, options or self.options(1), 1)]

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
          processors: As for `write`. Their arrays may have an entry for each row of features.
        """
        limit = options.beam_size if options.has_beam else MAX_BEAM_SIZE
        if not 1 <= n <= limit:
            fix = " Raise `beam_size` for more." if options.has_beam else ""
            raise UsageError(f"`n_best` is {n}. It must be from 1 to {limit}.{fix}")
        rows = (options.beam_size if options.has_beam else n) * self.banks(options, processors)
        size, results = max(1, self.rows_per_batch // rows), []
        for start in range(0, len(features), size):
            batch = np.asarray(features[start : start + size], np.float32)
            draws = self._draws(options, first_photo + start, len(batch), n)
            results += self.captions(self.write(batch, options, draws, processors, start), n)
        return results

    def banks(self, options: DecodingOptions, processors: Sequence[LogitsProcessor]) -> int:
        """About how many times its beam the required words make a search keep."""
        return 1 + int(np.count_nonzero(self.constraints(options).require))

    def captions(self, written: Written, n: int) -> list[list[Caption]]:
        """Each photo's first n, of those that the search found."""
        photos = zip(*(np.asarray(values)[:, :n] for values in written[:4]), strict=True)
        each = (zip(*photo, strict=True) for photo in photos)
        return [[self._caption(*c) for c in candidates if c[1] > NEVER] for candidates in each]

    def _draws(self, options: DecodingOptions, first: int, photos: int, n: int) -> Any:
        if options.has_beam:
            return None
        shape = n, self.max_actions(options.max_length)
        seeds = ([options.seed, first + index] for index in range(photos))
        return np.concatenate([np.random.default_rng(s).random(shape, np.float32) for s in seeds])

    def _caption(
        self, actions: np.ndarray, log_prob: float, tokens: np.ndarray, confidence: float
    ) -> Caption:
        words = tuple(self.tokens[token] for token in tokens[tokens != PAD])
        tree = self.spec.tree(actions[actions != PAD].tolist())
        tree = tree and tree.with_words(word.split(" ") for word in words)
        brackets = str(tree) if tree else None
        return Caption(detokenize(words), float(log_prob), words, brackets, float(confidence))


def search_settings(options: DecodingOptions, spec: ModelSpec) -> dict[str, Any]:
    """The fields of the `Search` that the options ask for, but its `max_length` and `draws`."""
    if not options.has_beam:
        top_k, greedy_below = min(options.top_k, 2**31 - 1), 0
        if options.decoder == "top5_grammar":
            top_k, greedy_below = 5, len(spec.vocabulary)
        return {
            "temperature": np.float32(options.temperature),
            "top_k": np.int32(top_k),
            "greedy_below": np.int32(greedy_below),
        }
    beam = {"beam_size": options.beam_size, "length_penalty": np.float32(options.length_penalty)}
    if options.decoder == "beam":
        return beam
    groups, diversity = options.groups or options.beam_size, np.float32(options.diversity)
    return beam | {
        "beam_size": options.beam_size // groups,
        "groups": groups,
        "diversity": diversity,
    }


def no_caption(options: DecodingOptions) -> TpgnError:
    """The error for a photo whose search found nothing."""
    if names := options.constraints():
        return TpgnError(
            f"The search found no caption that meets {' and '.join(f'`{n}`' for n in names)}. "
            "Ask for less, or search with a larger `beam_size`."
        )
    return TpgnError("The model's scores are not finite. Check its features and weights.")


def _padded(rows: Sequence[Sequence[int]]) -> np.ndarray:
    """With at least one row and one column."""
    array = np.zeros((max(1, len(rows)), max([1, *map(len, rows)])), np.int32)
    for index, row in enumerate(rows):
        array[index, : len(row)] = row
    return array
