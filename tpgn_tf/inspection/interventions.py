"""Is u a role, and Ŝ the content? Three edits of u, each beside a random edit of the same size.

Decoding is greedy and unconstrained, so nothing but the model chooses the words. Every measure is
a mean over photos, and its interval is from resampling them.
"""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tpgn_tf.decoding.search import select_rows
from tpgn_tf.evaluation.cider import CiderD, scored_tokens
from tpgn_tf.inspection import findings
from tpgn_tf.inspection.findings import Estimate, Table, resampled
from tpgn_tf.models.role_captioner import RoleCaptioner
from tpgn_tf.text import tagger

_BATCH_SIZE = 1024

Sentence = Sequence[str]
# Maps the step, the photos and their own u to the u that they get.
Edit = Callable[[int, np.ndarray, np.ndarray], np.ndarray]
# Of one photo's caption. It is NaN where the photo does not count.
Measure = Callable[[int, Sentence], float]


def study(model: RoleCaptioner, features: np.ndarray, cider: CiderD, seed: int) -> Table:
    """Gives each measure for "unedited", "edited", "random edit" and the paired difference."""
    experiment = _Experiment(model, features, seed)
    return _swap(experiment, seed) | _noun_for_verb(experiment) | _mean(experiment, cider)


def decode(model: RoleCaptioner, features: np.ndarray, edit: Edit) -> list[list[str]]:
    """Each photo's greedy caption, with u edited before every word."""
    tokens, max_length = model.spec.vocabulary.tokens, model.spec.config.max_length
    captions: list[list[str]] = [[] for _ in features]
    for first in range(0, len(features), _BATCH_SIZE):
        photos = np.arange(len(features))[first : first + _BATCH_SIZE]
        state = model.start(tf.constant(features[photos], tf.float32), max_length)
        for step in range(max_length):

            def edited(u: tf.Tensor, step: int = step, photos: np.ndarray = photos) -> tf.Tensor:
                return tf.constant(edit(step, photos, u.numpy()), tf.float32)

            log_probs, state = model.predict_action(state, edited)
            words = log_probs.numpy().argmax(axis=1).astype(np.int32)
            state, finished = model.take_action(state, tf.constant(words))
            rows = np.flatnonzero(~finished.numpy())
            if not len(rows):
                break
            photos, state = photos[rows], select_rows(state, rows)
            for photo, word in zip(photos, words[rows], strict=True):
                captions[photo].append(tokens[word])
    return captions


class _Experiment:
    """A model, some photos, and what it says of them when left alone.

    Attributes:
      vectors: Every u of those captions, photo by photo, with that of the end token.
    """

    def __init__(self, model: RoleCaptioner, features: np.ndarray, seed: int) -> None:
        self._model, self._features, self._seed = model, features, seed
        seen: list[tuple[np.ndarray, np.ndarray]] = []

        def record(step: int, photos: np.ndarray, u: np.ndarray) -> np.ndarray:
            seen.append((photos, u))
            return u

        self.captions = decode(model, features, record)
        self.tags = list(map(tagger.tag, self.captions))
        owners, vectors = map(np.concatenate, zip(*seen, strict=True))
        self.vectors, self._steps = vectors[np.argsort(owners, kind="stable")], np.bincount(owners)
        self._starts = np.cumsum(self._steps) - self._steps

    def u(self, photos: np.ndarray, steps: int | np.ndarray) -> np.ndarray:
        """Past the end of its caption, it is the u of the end token."""
        return self.vectors[self._starts[photos] + np.minimum(steps, self._steps[photos] - 1)]

    def compare(self, edit: Edit, measures: dict[str, Measure]) -> Table:
        random = np.random.default_rng(self._seed)

        def control(step: int, photos: np.ndarray, u: np.ndarray) -> np.ndarray:
            size = np.linalg.norm(edit(step, photos, u) - u, axis=1, keepdims=True)
            noise = random.standard_normal(u.shape, np.float32)
            return u + size * noise / np.linalg.norm(noise, axis=1, keepdims=True)

        arms = {
            "unedited": self.captions,
            "edited": decode(self._model, self._features, edit),
            "random edit": decode(self._model, self._features, control),
        }
        rows = {name: self._estimates(arms, measure) for name, measure in measures.items()}
        return {name: row for name, row in rows.items() if row}

    def _estimates(self, arms: dict[str, list[list[str]]], measure: Measure) -> dict[str, Estimate]:
        values = {
            arm: np.array([measure(*pair) for pair in enumerate(captions)], float)
            for arm, captions in arms.items()
        }
        values["edited − random"] = values["edited"] - values["random edit"]
        if not (counted := ~np.isnan(values["unedited"])).any():
            return {}
        ones = np.ones(counted.sum())
        return {
            arm: resampled(each[None, counted], ones, self._seed) for arm, each in values.items()
        }


def _swap(experiment: _Experiment, seed: int) -> Table:
    """Each photo is decoded with the u of another's caption, the donor's, step by step."""
    cycle = np.random.default_rng(seed).permutation(len(experiment.captions))
    donor = np.roll(cycle, 1)[np.argsort(cycle)]
    nouns = [
        {word for word, tag in zip(words, tags, strict=True) if tag == "NOUN"}
        for words, tags in zip(experiment.captions, experiment.tags, strict=True)
    ]

    def grammar(photo: int, said: Sentence) -> float:
        theirs = experiment.tags[donor[photo]]
        return findings.matches(tagger.tag(said), theirs) / len(theirs)

    def share(wanted: set[str], said: Sentence) -> float:
        return len(wanted & set(said)) / len(wanted) if wanted else np.nan

    return experiment.compare(
        lambda step, photos, _: experiment.u(donor[photos], step),
        {
            findings.GRAMMAR: grammar,
            findings.DONORS_NOUNS: lambda i, said: share(nouns[donor[i]] - nouns[i], said),
            findings.OWN_NOUNS: lambda i, said: share(nouns[i] - nouns[donor[i]], said),
        },
    )


def _noun_for_verb(experiment: _Experiment) -> Table:
    """At its caption's first verb, each photo gets the u of that caption's first noun."""
    verb, noun = np.transpose(
        [
            (tags.index("VERB"), tags.index("NOUN")) if {"VERB", "NOUN"} <= set(tags) else (-1, 0)
            for tags in experiment.tags
        ]
    )

    def edit(step: int, photos: np.ndarray, u: np.ndarray) -> np.ndarray:
        return np.where((verb[photos] == step)[:, None], experiment.u(photos, noun[photos]), u)

    def is_noun(photo: int, said: Sentence) -> float:
        return np.nan if verb[photo] < 0 else tagger.tag(said)[verb[photo] :][:1] == ["NOUN"]

    return experiment.compare(edit, {findings.NOUN_FOR_VERB: is_noun})


def _mean(experiment: _Experiment, cider: CiderD) -> Table:
    """Every step gets the mean u."""
    mean = experiment.vectors.mean(axis=0)
    return experiment.compare(
        lambda step, photos, u: np.broadcast_to(mean, u.shape),
        {findings.MEAN_U: lambda photo, said: cider.score(photo, scored_tokens(said))},
    )
