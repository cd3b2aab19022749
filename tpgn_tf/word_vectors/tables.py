"""A frozen vector for every token of a TPGN's vocabulary: GloVe's, and then its contexts."""

import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from keras.utils import normalize

from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress
from tpgn_tf.text.vocabulary import Vocabulary
from tpgn_tf.word_vectors.context_vectors import context_vectors
from tpgn_tf.word_vectors.glove import read_glove
from tpgn_tf.word_vectors.glove_fitting import fit_glove
from tpgn_tf.word_vectors.record import WordVectors

FITTED_WIDTH = 50
_GLOVE_LENGTH = 0.7  # Beside a length of 1 for each side's contexts.
_DEVIATION = 0.6  # Of the joined vectors' values. It is about that of GloVe 6B's.


def create(
    vocabulary: Vocabulary,
    sentences: Sequence[Sequence[int]],
    glove: Path | None,
    room: int,
    context_width: int | None,
    seed: int,
) -> tuple[np.ndarray, WordVectors]:
    """Vectors [tokens, at most `room`], from the file `glove` or else fitted on the sentences.

    Args:
      context_width: None leaves no room for anything but GloVe, as a tied de-embedding wants.
    """
    if glove:
        vectors, record, _ = _from_file(glove, vocabulary, room, seed, None)
    else:
        width = room if context_width is None else min(FITTED_WIDTH, room // 2)
        progress.say(f"Fitting {width}-wide GloVe vectors on the training captions.")
        vectors = fit_glove(sentences, len(vocabulary), width, seed)
        record = WordVectors(width, seed=seed)
    # An even number, which leaves the de-embedding's code half of what GloVe does not fill.
    width = min(context_width or 0, (room - record.width) // 2) // 2 * 2
    return _with_contexts(vectors, record, sentences, width)


def extend(
    table: np.ndarray,
    old: WordVectors,
    old_words: Vocabulary,
    words: Vocabulary,
    glove: Path | None,
    room: int,
    seed: int,
) -> tuple[np.ndarray, WordVectors]:
    """A trained model's table, with a row for each new word: from `glove`, or else at random."""
    table = table[:, : old.width]
    if not glove:
        noise = np.random.default_rng(seed).standard_normal((len(words) - len(table), old.width))
        return np.vstack([table, table.mean(axis=0) + _spread(table) * noise]), old
    vectors, record, old_digest = _from_file(glove, words, room, old.seed, old_words)
    if old_digest != old.digest:
        raise TpgnError(
            f"{glove}: `init_from` was trained with other word vectors "
            f"({old.source or 'fitted on its captions'}). Give the same `glove`, or none."
        )
    if old.context_width:
        return _extend_by_neighbours(table, vectors), dataclasses.replace(old, digest=record.digest)
    return vectors, record


def _from_file(
    path: Path, vocabulary: Vocabulary, room: int, seed: int, parent: Vocabulary | None
) -> tuple[np.ndarray, WordVectors, str]:
    """Reads vectors [tokens, width]. A token that the file lacks gets a random one of like scale.

    Returns:
      The vectors, their record, and the digest that the `parent` vocabulary alone would have.
    """
    found = read_glove(path, vocabulary.words)
    known = np.stack(list(found.values()))
    width = known.shape[1]
    if width > room:
        raise TpgnError(
            f"{path}: its vectors have {width} values, and the fillers only d² = {room}. "
            f"Raise `d` to {int(np.ceil(np.sqrt(width)))} or more, or use narrower vectors."
        )
    noise = np.random.default_rng(seed).standard_normal((len(vocabulary), width))
    vectors = known.mean(axis=0) + _spread(known) * noise
    vectors[vocabulary.encode(found)] = known

    record = WordVectors(width, path.name, digest(found, vocabulary.words), seed)
    return vectors, record, digest(found, parent.words if parent else ())


def digest(found: Mapping[str, np.ndarray], words: Sequence[str]) -> str:
    """Identifies the vectors that a file has for these words."""
    return hashlib.sha1(b"".join(found[w].tobytes() for w in words if w in found)).hexdigest()


def _with_contexts(
    glove: np.ndarray,
    record: WordVectors,
    sentences: Sequence[Sequence[int]],
    width: int,
) -> tuple[np.ndarray, WordVectors]:
    """Appends `width` values to each GloVe vector, from the word's neighbours in these captions."""
    if not width:
        return glove, record
    contexts = context_vectors(sentences, len(glove), width // 2)
    parts = [_GLOVE_LENGTH * normalize(glove - glove.mean(axis=0)), *map(normalize, contexts)]
    vectors = np.hstack(parts)
    vectors *= _DEVIATION / _spread(vectors)
    return vectors, dataclasses.replace(record, width=record.width + width, context_width=width)


def _extend_by_neighbours(table: np.ndarray, glove: np.ndarray) -> np.ndarray:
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


def _spread(vectors: np.ndarray) -> float:
    return float(np.sqrt(vectors.var(axis=0).mean()) or np.abs(vectors).mean())
