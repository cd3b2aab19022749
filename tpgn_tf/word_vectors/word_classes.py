"""Sorts a vocabulary into the classes that a TPGN's roles stand for. Imports no TensorFlow."""

import collections
import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from tpgn_tf.io import progress
from tpgn_tf.text import tagger
from tpgn_tf.text.vocabulary import END, SPECIAL_TOKENS, Vocabulary

END_CLASS = "END"
NO_CLASS = -1  # Of the tokens that are never generated.
_CLUSTERS, _CONTEXT_WIDTH = 24, 32
_TAGGED_SENTENCES, _NOUN_SHARE = 30_000, 0.25
_ENGLISH = 0.9  # The tagger serves if it knows this share of the running words.


@dataclasses.dataclass(frozen=True)
class WordClasses:
    """The classes' names, with END_CLASS last, and each token's index among them."""

    names: Sequence[str]
    of_word: Sequence[int]

    @property
    def are_tags(self) -> bool:
        return tuple(self.names[:-1]) == tagger.TAGS


def classify(
    vocabulary: Vocabulary,
    sentences: Sequence[Sequence[int]],
    source: str,
    inherited: WordClasses | None = None,
    seed: int = 0,
) -> WordClasses:
    """Gives each word its tag, or its cluster of words with like neighbours.

    Args:
      sentences: Word ids, with the start and end tokens.
      source: "tagger", "clusters" or "auto".
      inherited: The classes of the first words. They stand, unless `source` asks for others.
    """
    first = len(SPECIAL_TOKENS)
    ids = np.fromiter(itertools.chain.from_iterable(sentences), np.int64)
    counts = np.bincount(ids, minlength=len(vocabulary))[first:]
    if source != "auto":
        by_tagger = source == "tagger"
    elif inherited:
        by_tagger = inherited.are_tags
    else:
        by_tagger = counts @ list(map(tagger.knows, vocabulary.words)) >= _ENGLISH * counts.sum()

    if by_tagger:
        names = list(tagger.TAGS)
        classes = list(map(names.index, _tags(vocabulary, sentences)))
        if inherited and inherited.are_tags:
            classes[: len(inherited.of_word) - first] = inherited.of_word[first:]
    else:
        from tpgn_tf.word_vectors.context_vectors import context_vectors  # It needs SciPy.

        contexts = context_vectors(sentences, len(vocabulary), _CONTEXT_WIDTH)
        vectors = np.hstack(contexts)[first:]
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12
        if inherited and not inherited.are_tags:
            classes = _join_nearest(vectors, counts, np.array(inherited.of_word[first:]))
        else:
            progress.say("Clustering the words into classes, by their neighbours.")
            classes = _cluster(vectors, counts, seed)
        names = [f"C{index}" for index in range(max(classes) + 1)]
    special = [len(names) if token == END else NO_CLASS for token in range(first)]
    return WordClasses([*names, END_CLASS], special + classes)


def _tags(vocabulary: Vocabulary, sentences: Sequence[Sequence[int]]) -> list[str]:
    """Each word's tag. One that often stands where only a noun can, as "bear" does, is a noun."""
    uses: collections.Counter[str] = collections.Counter()
    as_noun: collections.Counter[str] = collections.Counter()
    for ids in sentences[:: len(sentences) // _TAGGED_SENTENCES + 1]:
        words = [vocabulary.tokens[index] for index in ids]
        uses.update(words)
        as_noun.update(w for w, tag in zip(words, tagger.tag(words), strict=True) if tag == "NOUN")
    return [
        "NOUN" if as_noun[word] > _NOUN_SHARE * uses[word] else tagger.tag([word])[0]
        for word in vocabulary.words
    ]


def _cluster(vectors: np.ndarray, counts: np.ndarray, seed: int) -> list[int]:
    """k-means, in which common words weigh more, so that "a" and "of" get classes of their own."""
    from sklearn.cluster import KMeans

    distinct = len(np.unique(vectors.round(4), axis=0))
    k_means = KMeans(min(_CLUSTERS, distinct), n_init=4, random_state=seed)
    labels = k_means.fit_predict(vectors, sample_weight=counts + 1)
    return np.unique(labels, return_inverse=True)[1].tolist()


def _join_nearest(vectors: np.ndarray, counts: np.ndarray, known: np.ndarray) -> list[int]:
    """Each word after the known ones joins the class whose words here are most like it."""
    centres = np.zeros((known.max() + 1, vectors.shape[1]))
    np.add.at(centres, known, (vectors * counts[:, None])[: len(known)])
    centres /= np.linalg.norm(centres, axis=1, keepdims=True) + 1e-12
    return [*known.tolist(), *(vectors[len(known) :] @ centres.T).argmax(axis=1).tolist()]
