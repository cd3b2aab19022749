"""The words of some captions, one a row, with their parts of speech."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tpgn_tf.text import tagger
from tpgn_tf.text.tokenizer import detokenize


@dataclasses.dataclass(frozen=True)
class Words:
    """Every word of some sentences, in reading order. The arrays are [words].

    Attributes:
      sentence_photos: For each sentence, the index of its photo.
      sentence: The index of the word's sentence.
      position: From 1.
      part: An index into `tagger.TAGS`.
    """

    sentences: Sequence[Sequence[str]]
    sentence_photos: np.ndarray
    word: np.ndarray
    sentence: np.ndarray
    position: np.ndarray
    part: np.ndarray

    @classmethod
    def of(cls, sentences: Sequence[Sequence[str]], photos: Sequence[int]) -> "Words":
        lengths = [len(sentence) for sentence in sentences]
        return cls(
            sentences,
            np.array(photos),
            np.array([word for sentence in sentences for word in sentence], object),
            np.repeat(np.arange(len(sentences)), lengths),
            np.concatenate([np.arange(1, length + 1) for length in lengths]),
            np.array([tagger.TAGS.index(tag) for words in sentences for tag in tagger.tag(words)]),
        )

    def __len__(self) -> int:
        return len(self.word)

    @property
    def photo(self) -> np.ndarray:
        """The index of each word's photo."""
        return self.sentence_photos[self.sentence]

    @property
    def previous_word(self) -> np.ndarray:
        return np.where(self.position == 1, "", np.roll(self.word, 1))

    @property
    def caption(self) -> np.ndarray:
        """The text that each word stands in."""
        return np.array(list(map(detokenize, self.sentences)), object)[self.sentence]
