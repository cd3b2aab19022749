"""A frozen vector for every token of a TPGN's vocabulary: GloVe's, and then its contexts."""

import dataclasses
import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from keras.utils import normalize

from tpgn_tf import progress
from tpgn_tf.data.context_vectors import context_vectors
from tpgn_tf.data.dataset import Photo
from tpgn_tf.data.glove import read_glove
from tpgn_tf.data.glove_fitting import fit_glove
from tpgn_tf.data.vocabulary import END, START, Vocabulary
from tpgn_tf.errors import TpgnError
from tpgn_tf.models.spec import ModelConfig, WordVectors

FITTED_WIDTH = 50
_GLOVE_LENGTH = 0.7  # Beside a length of 1 for each side's contexts.
_DEVIATION = 0.6  # Of the joined vectors' values. It is about that of GloVe 6B's.


def from_file(
    path: Path, vocabulary: Vocabulary, config: ModelConfig, seed: int, parent: Vocabulary | None
) -> tuple[np.ndarray, WordVectors, str]:
    """Reads vectors [tokens, width]. A token that the file lacks gets a random one of like scale.

    Returns:
      The vectors, their record, and the digest that the `parent` vocabulary alone would have.
    """
    found = read_glove(path, vocabulary.words)
    known = np.stack(list(found.values()))
    width = known.shape[1]
    if width > config.d**2:
        raise TpgnError(
            f"{path}: its vectors have {width} values, and the fillers only d² = {config.d**2}. "
            f"Raise --d to {int(np.ceil(np.sqrt(width)))} or more, or use narrower vectors."
        )
    noise = np.random.default_rng(seed).standard_normal((len(vocabulary), width))
    vectors = known.mean(axis=0) + _spread(known) * noise
    vectors[vocabulary.encode(found)] = known

    def digest(words: Sequence[str]) -> str:
        return hashlib.sha1(b"".join(found[w].tobytes() for w in words if w in found)).hexdigest()

    record = WordVectors(width, path.name, digest(vocabulary.words), seed)
    return vectors, record, digest(parent.words if parent else ())


def from_captions(
    photos: Sequence[Photo], vocabulary: Vocabulary, config: ModelConfig, seed: int
) -> tuple[np.ndarray, WordVectors]:
    """Fits vectors on the training captions: d² wide when tied, and at most half that otherwise."""
    width = config.d**2 if config.deembedding == "tied" else min(FITTED_WIDTH, config.d**2 // 2)
    progress.say(f"Fitting {width}-wide GloVe vectors on the training captions.")
    vectors = fit_glove(_sentences(photos, vocabulary), len(vocabulary), width, seed)
    return vectors, WordVectors(width, seed=seed)


def context_width(config: ModelConfig, glove_width: int) -> int:
    """An even number, which leaves the de-embedding's code half of what GloVe does not fill."""
    if config.deembedding == "tied":
        return 0
    return min(config.context_width, (config.d**2 - glove_width) // 2) // 2 * 2


def with_contexts(
    glove: np.ndarray,
    record: WordVectors,
    photos: Sequence[Photo],
    vocabulary: Vocabulary,
    width: int,
) -> tuple[np.ndarray, WordVectors]:
    """Appends `width` values to each GloVe vector, from the word's neighbours in these captions."""
    if not width:
        return glove, record
    sides = context_vectors(_sentences(photos, vocabulary), len(vocabulary), width // 2)
    parts = [_GLOVE_LENGTH * normalize(glove - glove.mean(axis=0)), *map(normalize, sides)]
    vectors = np.hstack(parts)
    vectors *= _DEVIATION / _spread(vectors)
    return vectors, dataclasses.replace(record, width=record.width + width, context_width=width)


def grown(table: np.ndarray, glove: np.ndarray) -> np.ndarray:
    """Gives a table with contexts a row for each further GloVe vector.

    The captions that the contexts came from are gone. So a new word takes those of the known word
    whose GloVe vector is nearest.
    """
    known, width = len(table), glove.shape[1]
    directions = normalize(glove - glove[:known].mean(axis=0))
    nearest = [np.argmax(directions[:known] @ new) for new in directions[known:]]
    rows = table[nearest]
    rows[:, :width] = directions[known:] * np.linalg.norm(table[:, :width], axis=1).mean()
    return np.vstack([table, rows])


def stand_ins(table: np.ndarray, size: int, seed: int) -> np.ndarray:
    """Extends a table to `size` rows with random vectors of its own mean and scale."""
    noise = np.random.default_rng(seed).standard_normal((size - len(table), table.shape[1]))
    return np.vstack([table, table.mean(axis=0) + _spread(table) * noise])


def _spread(vectors: np.ndarray) -> float:
    return float(np.sqrt(vectors.var(axis=0).mean()) or np.abs(vectors).mean())


def _sentences(photos: Sequence[Photo], vocabulary: Vocabulary) -> list[list[int]]:
    captions = (tokens.split(" ") for photo in photos for tokens in photo.tokens)
    return [[START, *vocabulary.encode(words), END] for words in captions]
