"""The open vocabulary: nouns with SigLIP's vectors, and how well each one fits a photo."""

import collections
import csv
import dataclasses
import functools
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tpgn_tf import saved_models
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import text_files
from tpgn_tf.models.base import FOR_LITERT
from tpgn_tf.naming.cues import Cues
from tpgn_tf.naming.kinds import KINDS
from tpgn_tf.naming.open_nouns import MAX_NOUN_WORDS
from tpgn_tf.naming.text_vectors import noun_vectors
from tpgn_tf.text.tokenizer import detokenize, tokenize

FOLDER = Path(saved_models.__file__).with_name("nouns")
LIST_FILE, VECTORS_FILE, CUES_FILE = "nouns.tsv", "vectors.npz", "cues.npz"
MAX_USER_NOUNS = 10_000
_LOGIT_SCALE = 117.3  # SigLIP's own.
_TYPICAL_SHARE = 0.4  # Of a noun's cosine to the mean photo. Without it, some win everywhere.
_NEIGHBOURS = 5

Words = str | os.PathLike[str] | Iterable[str]


class Noun(NamedTuple):
    """`use` is "count" (a panda), "mass" (rice) or "plural" (scissors); `kind` is in `KINDS`."""

    text: str
    plural: str
    use: str
    kind: str


@dataclasses.dataclass(frozen=True, eq=False)
class Nouns:
    """The table of nouns. All of its methods that take features are in graph operations.

    Attributes:
      vectors: [nouns, 768], at unit length.
      priors: [nouns]. At most 0, and lower for a rarer word, so that "sofa" beats "loveseat".
      mean_photo: The mean of ordinary photos' features, each at unit length.
      ordinary_words: The words of ordinary captions. Any other may name what the table lacks.
    """

    entries: Sequence[Noun]
    vectors: np.ndarray
    priors: np.ndarray
    cues: Cues
    mean_photo: np.ndarray
    ordinary_words: Sequence[str]

    @staticmethod
    @functools.cache
    def bundled() -> "Nouns":
        with np.load(FOLDER / VECTORS_FILE) as stored:
            names = "vectors", "priors", "mean_photo"
            arrays = {name: stored[name].astype(np.float32) for name in names}
            words = stored["ordinary_words"].tolist()
        with np.load(FOLDER / CUES_FILE) as stored:
            cues = Cues(*(stored[name].astype(np.float32) for name in Cues._fields))
        return Nouns(read_list(FOLDER / LIST_FILE), cues=cues, ordinary_words=words, **arrays)

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        """Each noun as a tag."""
        return tuple(noun.plural if noun.use == "plural" else noun.text for noun in self.entries)

    @functools.cached_property
    def index(self) -> dict[str, int]:
        """The place of the noun with this singular or plural."""
        plurals = {noun.plural: place for place, noun in enumerate(self.entries) if noun.plural}
        return plurals | {noun.text: place for place, noun in enumerate(self.entries)}

    @functools.cached_property
    def typical(self) -> np.ndarray:
        """[nouns]. The mean cosine to ordinary photos."""
        return self.vectors @ self.mean_photo

    @functools.cached_property
    def _centre(self) -> np.ndarray:
        return self.vectors.mean(axis=0)

    @functools.cached_property
    def _shared(self) -> tf.Tensor:
        with tf.init_scope():
            return tf.constant(self.vectors - self._centre)

    def _centred(self) -> tf.Tensor:
        """The vectors less their mean. Graphs share it, but LiteRT quantizes only a graph's own."""
        return tf.constant(self.vectors - self._centre) if FOR_LITERT.get() else self._shared

    def vectors_of(self, places: Any) -> tf.Tensor:
        """[*places.shape, 768]. For `tf.gather`, LiteRT would unpack the whole table."""
        return tf.gather_nd(self._centred(), tf.expand_dims(places, -1)) + self._centre

    def cosines(self, features: Any) -> tf.Tensor:
        """[photos, nouns]. Both factors are centred, which makes int8 seven times as exact."""
        unusual = tf.math.l2_normalize(features, 1) - self.mean_photo
        common = tf.reduce_sum(unusual * self._centre, 1, keepdims=True)
        return tf.matmul(unusual, self._centred(), transpose_b=True) + common + self.typical

    def scores(self, cosines: Any) -> tf.Tensor:
        """What nouns are ranked by."""
        return cosines + (self.priors - _TYPICAL_SHARE * self.typical)

    def shares(self, scores: Any) -> tf.Tensor:
        """The scores' softmax, at SigLIP's own temperature."""
        return tf.nn.softmax(_LOGIT_SCALE * scores)

    def gap(self, scores: Any, best: Any) -> tf.Tensor:
        """How far the tags lead nouns with the scores `best`, [photos, n]: -log of their shares."""
        return tf.reduce_logsumexp(_LOGIT_SCALE * scores, 1, keepdims=True) - _LOGIT_SCALE * best

    def tags(self, features: Any, n: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """The places of the n best nouns, and their `shares`: [photos, n]."""
        shares = self.shares(self.scores(self.cosines(features)))
        best, places = tf.math.top_k(shares, tf.minimum(n, len(self.entries)))
        return places, best

    def with_words(self, words: Words, backbone_path: Path | None = None) -> "Nouns":
        """Adds a user's nouns, from a file or a list. They count as common words."""
        texts = read_words(words)
        priors = self.priors.copy()
        priors[[self.index[text] for text in texts if text in self.index]] = 0
        if not (new := [text for text in texts if text not in self.index]):
            return dataclasses.replace(self, priors=priors)
        vectors = noun_vectors(new, backbone_path)
        return dataclasses.replace(
            self,
            entries=[*self.entries, *map(self._described, new, vectors)],
            vectors=np.concatenate([self.vectors, vectors]),
            priors=np.pad(priors, (0, len(new))),
        )

    def _described(self, text: str, vector: np.ndarray) -> Noun:
        """A new noun has the kind of the nearest nouns, and the grammar of its last word."""
        things, centred = self._things
        nearest = things[np.argsort(-(centred @ vector))[:_NEIGHBOURS]]
        [(kind, _)] = collections.Counter(self.entries[i].kind for i in nearest).most_common(1)
        *first, last = text.split()
        if last not in self.index:
            return Noun(text, regular_plural(text), "count", kind)
        head = self.entries[self.index[last]]
        plural = " ".join([*first, head.plural]) if head.plural else ""
        return Noun(text, plural, head.use if last == head.text else "plural", kind)

    @functools.cached_property
    def _things(self) -> tuple[np.ndarray, np.ndarray]:
        """The nouns that a caption can be about, and their centred vectors at unit length."""
        places = np.flatnonzero([noun.kind in KINDS for noun in self.entries])
        centred = self.vectors[places] - self._centre
        return places, centred / np.linalg.norm(centred, axis=1, keepdims=True)


def regular_plural(text: str) -> str:
    if re.search(r"(s|x|z|ch|sh)$", text):
        return f"{text}es"
    return f"{text[:-1]}ies" if re.search(r"[^aeiou]y$", text) else f"{text}s"


def read_list(path: Path) -> list[Noun]:
    """Reads the bundled list's format: a heading, then a `Noun` on each line."""
    with path.open(encoding="utf-8", newline="") as file:
        return [Noun(*row) for row in csv.reader(file, delimiter="\t")][1:]


def read_words(words: Words) -> list[str]:
    """A user's nouns, in lower case and once each, from a list or a file with one on each line."""
    if isinstance(words, str | os.PathLike):
        source, lines = f"{os.fspath(words)}, line", text_files.read_text(Path(words)).splitlines()
    else:
        source, lines = "`words`, item", list(words)
    texts: dict[str, None] = {}
    for number, line in enumerate(lines, start=1):
        tokens = tokenize(line)
        if len(tokens) > MAX_NOUN_WORDS or {*tokens} & {*",;|()"} or "\t" in line.strip():
            raise TpgnError(
                f"{source} {number}: {line[:60]!r} is not one noun. Give one on each line, of up "
                f"to {MAX_NOUN_WORDS} words."
            )
        if tokens:
            texts[detokenize(tokens)] = None
    if not 0 < len(texts) <= MAX_USER_NOUNS:
        raise TpgnError(f"`words` has {len(texts):,} nouns. Give 1 to {MAX_USER_NOUNS:,}.")
    return list(texts)
