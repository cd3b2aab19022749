"""The texts of the open nouns, and what the options ask of them. Imports no TensorFlow."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.errors import UsageError
from tpgn_tf.text.tokenizer import detokenize, tokenize
from tpgn_tf.text.vocabulary import PAD, UNKNOWN, Vocabulary
from tpgn_tf.vision.backbone_spec import BackboneSpec

MAX_NOUN_WORDS = 5


@dataclasses.dataclass(eq=False)
class OpenNouns:
    """The part of a `Lexicon` that is text.

    Attributes:
      tokens: The model's words, and after those the forms of the open nouns.
      stand_ins: For each token, the id of the word that the model reads and writes for it.
      tags: Each noun as a tag.
      forms: Each noun's singular and plural.
    """

    vocabulary: Vocabulary
    tokens: Sequence[str]
    stand_ins: Sequence[int]
    tags: Sequence[str]
    forms: Sequence[Sequence[str]]

    def __post_init__(self) -> None:
        self._ids = {token: place for place, token in enumerate(self.tokens)}

    def encode(self, tokens: Sequence[str]) -> list[int]:
        return [self._ids.get(token, UNKNOWN) for token in tokens]

    def is_open(self, text: str) -> bool:
        return self._ids.get(text, PAD) >= len(self.vocabulary)

    def joined(self, words: Sequence[str]) -> tuple[str, ...]:
        """Makes one token of each open noun, unless the model knows every word of it."""
        tokens, start = [], 0
        while start < len(words):
            parts = (words[start : start + size] for size in range(MAX_NOUN_WORDS, 1, -1))
            known = self.vocabulary.encode
            nouns = (p for p in parts if UNKNOWN in known(p) and self.is_open(detokenize(p)))
            part = next(nouns, words[start : start + 1])
            tokens.append(detokenize(part) if len(part) > 1 else part[0])
            start += len(part)
        return tuple(tokens)

    def banned(self, options: DecodingOptions) -> np.ndarray:
        """[1, nouns]. Those that have a phrase of `ban` in them."""
        banned = np.zeros(len(self.forms), bool)
        for phrase in map(_phrase, options.ban):
            banned |= [phrase in f" {one} | {several} " for one, several in self.forms]
        return banned[None]

    def required(self, options: DecodingOptions) -> tuple[int, DecodingOptions]:
        """The token of the open noun in `require`, or 0, and the options without it."""
        found, others = {}, []
        for text in options.require:
            tokens = self.joined(tokenize(text))
            if len(tokens) == 1 and self.is_open(tokens[0]):
                found[tokens[0]] = self._ids[tokens[0]]
            else:
                others.append(text)
        if not found:
            return PAD, options
        if len(found) > 1:
            raise UsageError(
                f"`require` has {' and '.join(map(repr, found))}, which are beyond the model's own "
                "words. A caption can name one such noun."
            )
        [(noun, token)] = found.items()
        if any(_phrase(text) in f" {noun} " for text in options.ban):
            raise UsageError(f"`ban` rules out {noun!r}, which is asked for. Drop one.")
        stand_in = self.tokens[self.stand_ins[token]]
        if any(stand_in in tokenize(text) for text in [options.prefix, *others, *options.ban]):
            raise UsageError(
                f"The model writes {stand_in!r} for {noun!r}, so the other options cannot have it."
            )
        return token, dataclasses.replace(options, require=tuple(others))


def needs_siglip(option: str, backbones: Sequence[BackboneSpec]) -> UsageError:
    sources = " and ".join(map(str, backbones))
    return UsageError(f"`{option}` needs a model on siglip's features. This one is on {sources}.")


def _phrase(text: str) -> str:
    return f" {' '.join(tokenize(text))} "
