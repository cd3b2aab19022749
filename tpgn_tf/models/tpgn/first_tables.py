"""The decoder that a new TPGN or autoencoder starts with: its parent's own, or a new one."""

import dataclasses

import keras
import numpy as np

from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress
from tpgn_tf.models.base import Origin
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.models.tpgn.decoder import TPGNDecoder
from tpgn_tf.models.word_captioner import WordCaptioner
from tpgn_tf.text.vocabulary import END, START
from tpgn_tf.word_vectors import tables
from tpgn_tf.word_vectors.record import WordVectors


def first_decoder(spec: ModelSpec, origin: Origin) -> tuple[ModelSpec, TPGNDecoder]:
    """Gives the decoder, and the spec with the record of its word vectors."""
    parent = origin.parent
    vectors, record = _new_vectors(spec, origin) if parent is None else _parents(spec, origin)
    spec = dataclasses.replace(spec, word_vectors=record)
    keras.utils.set_random_seed(origin.seed)
    same_words = parent is not None and len(parent.spec.vocabulary) == len(spec.vocabulary)
    if parent is not None and same_words and parent.spec.config.cell == spec.config.cell:
        return spec, parent.decoder
    decoder = TPGNDecoder(spec)
    decoder.set_glove(vectors, record.seed)
    return spec, decoder


def _new_vectors(spec: ModelSpec, origin: Origin) -> tuple[np.ndarray, WordVectors]:
    vocabulary, room, tied = spec.vocabulary, spec.config.d**2, spec.config.deembedding == "tied"
    captions = (tokens for photo in origin.dataset.training_photos() for tokens in photo.tokens)
    sentences = [[START, *vocabulary.encode(tokens.split(" ")), END] for tokens in captions]
    if origin.glove:
        vectors, record, _ = tables.from_file(origin.glove, vocabulary, room, origin.seed, None)
    else:
        width = room if tied else min(tables.FITTED_WIDTH, room // 2)
        vectors, record = tables.from_sentences(sentences, len(vocabulary), width, origin.seed)
    # An even number, which leaves the de-embedding's code half of what GloVe does not fill.
    width = 0 if tied else min(spec.config.context_width, (room - record.width) // 2) // 2 * 2
    return tables.with_contexts(vectors, record, sentences, width)


def _parents(spec: ModelSpec, origin: Origin) -> tuple[np.ndarray, WordVectors]:
    """The parent's vectors, with a row for each new word."""
    assert origin.parent is not None and origin.parent.spec.word_vectors is not None
    old, old_words = origin.parent.spec.word_vectors, origin.parent.spec.vocabulary
    table, words = origin.parent.decoder.embeddings.numpy()[:, : old.width], spec.vocabulary
    if not origin.glove:
        new = len(words) - len(old_words)
        if new and not isinstance(origin.parent, WordCaptioner):  # Or `new_words` places them.
            hint = f" Give `glove={old.source}` to use its vectors." if old.source else ""
            progress.warn(f"{new} new words get random vectors.{hint}")
        return tables.extend_at_random(table, len(words), origin.seed), old
    room = spec.config.d**2
    vectors, record, digest = tables.from_file(origin.glove, words, room, old.seed, old_words)
    if digest != old.digest:
        raise TpgnError(
            f"{origin.glove}: `init_from` was trained with other word vectors "
            f"({old.source or 'fitted on its captions'}). Give the same `glove`, or none."
        )
    if old.context_width:
        record = dataclasses.replace(old, digest=record.digest)
        return tables.extend_by_neighbours(table, vectors), record
    return vectors, record
