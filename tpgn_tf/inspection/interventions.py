"""Is u a role, and Ŝ the content? Three edits of u, each beside a random edit of the same size.

Decoding is greedy. Every measure is a mean over photos, and its interval is from resampling them.
"""

from collections.abc import Callable, Sequence

import numpy as np

from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.evaluation.cider import CiderD, scored_tokens
from tpgn_tf.inspection.probes import Estimate, resampled
from tpgn_tf.inspection.words import PARTS_OF_SPEECH, parts_of_speech
from tpgn_tf.models.tpgn.model import TPGN
from tpgn_tf.results import Caption

NOUN, VERB = map(PARTS_OF_SPEECH.index, ("noun", "verb"))
_BATCH_SIZE = 256  # No more than a decoder takes at once, since an edit is told rows of its batch.

Sentence = Sequence[str]
# Maps the step, the photos and their own u to the u that they get.
Replacement = Callable[[int, np.ndarray, np.ndarray], np.ndarray]
# Of one photo's caption. It is NaN where the photo does not count.
Measure = Callable[[int, Sentence], float]


class _Subject:
    """A model, some photos, and what it says of them when left alone."""

    def __init__(self, model: TPGN, features: np.ndarray, seed: int) -> None:
        self._model, self._features, self._seed = model, features, seed
        self._options = DecodingOptions.for_model(model.spec, beam_size=1)
        self._vectors: list[list[np.ndarray]] = [[] for _ in features]

        def record(step: int, photos: np.ndarray, u: np.ndarray) -> np.ndarray:
            for photo, vector in zip(photos, u, strict=True):
                self._vectors[photo].append(vector)
            return u

        self.captions = self.decode(record)
        self.parts = list(map(parts_of_speech, self.captions))
        self.mean = np.mean([u for vectors in self._vectors for u in vectors], axis=0)

    def u(self, photo: int, step: int) -> np.ndarray:
        """Past the end of its caption, it is the u of the end token."""
        return self._vectors[photo][min(step, len(self._vectors[photo]) - 1)]

    def decode(self, replace: Replacement) -> list[Sentence]:
        captions: list[Caption] = []
        for start in range(0, len(self._features), _BATCH_SIZE):

            def edit(step: int, rows: np.ndarray, values: dict, start: int = start) -> dict:
                return {"u": replace(step, rows + start, values["u"])}

            batch = self._features[start : start + _BATCH_SIZE]
            captions += Decoder(self._model, edit).best(batch, self._options)
        return [caption.words for caption in captions]

    def compare(self, replace: Replacement, measures: dict[str, Measure]) -> dict[str, dict]:
        random = np.random.default_rng(self._seed)

        def control(step: int, photos: np.ndarray, u: np.ndarray) -> np.ndarray:
            size = np.linalg.norm(replace(step, photos, u) - u, axis=1, keepdims=True)
            noise = random.standard_normal(u.shape)
            return u + size * noise / np.linalg.norm(noise, axis=1, keepdims=True)

        arms = {"unedited": self.captions, "edited": self.decode(replace)}
        arms["random edit"], results = self.decode(control), {}
        for name, measure in measures.items():
            values = {
                arm: np.array([measure(*pair) for pair in enumerate(captions)], float)
                for arm, captions in arms.items()
            }
            values["edited − random"] = values["edited"] - values["random edit"]
            counted = ~np.isnan(values["unedited"])
            if counted.any():
                ones = np.ones(counted.sum())
                results[name] = {
                    arm: resampled(each[None, counted], ones, self._seed)
                    for arm, each in values.items()
                }
        return results


def study(
    model: TPGN, features: np.ndarray, references: Sequence[Sequence[str]], seed: int
) -> dict[str, dict[str, Estimate]]:
    """Gives each measure for "unedited", "edited", "random edit" and the paired difference.

    Args:
      references: Each photo's tokenized captions.
    """
    subject = _Subject(model, features, seed)
    return _swap(subject, seed) | _noun_for_verb(subject) | _fixed(subject, references)


def _swap(subject: _Subject, seed: int) -> dict[str, dict[str, Estimate]]:
    """Each photo is decoded with the u of another's caption, the donor's, step by step."""
    cycle = np.random.default_rng(seed).permutation(len(subject.captions))
    donor = np.roll(cycle, 1)[np.argsort(cycle)]

    def nouns(photo: int) -> set[str]:
        pairs = zip(subject.captions[photo], subject.parts[photo], strict=True)
        return {word for word, part in pairs if part == NOUN}

    def grammar(photo: int, said: Sentence) -> float:
        theirs = subject.parts[donor[photo]]
        return sum(a == b for a, b in zip(parts_of_speech(said), theirs, strict=False)) / len(
            theirs
        )

    def share(wanted: set[str], said: Sentence) -> float:
        return len(wanted & set(said)) / len(wanted) if wanted else np.nan

    return subject.compare(
        lambda step, photos, _: np.array([subject.u(other, step) for other in donor[photos]]),
        {
            "Another's u: its parts of speech": grammar,
            "Another's u: its nouns": lambda i, said: share(nouns(donor[i]) - nouns(i), said),
            "Another's u: own nouns": lambda i, said: share(nouns(i) - nouns(donor[i]), said),
        },
    )


def _noun_for_verb(subject: _Subject) -> dict[str, dict[str, Estimate]]:
    """At its caption's first verb, each photo gets the u of that caption's first noun."""
    places = {
        photo: (parts.index(VERB), parts.index(NOUN))
        for photo, parts in enumerate(subject.parts)
        if VERB in parts and NOUN in parts
    }

    def replace(step: int, photos: np.ndarray, u: np.ndarray) -> np.ndarray:
        rows = [
            subject.u(photo, places[photo][1]) if places.get(photo, [None])[0] == step else own
            for photo, own in zip(photos, u, strict=True)
        ]
        return np.array(rows)

    def is_noun(photo: int, said: Sentence) -> float:
        if photo not in places:
            return np.nan
        return parts_of_speech(said)[places[photo][0] :][:1] == [NOUN]

    return subject.compare(replace, {"A noun's u at a verb: a noun": is_noun})


def _fixed(
    subject: _Subject, references: Sequence[Sequence[str]]
) -> dict[str, dict[str, Estimate]]:
    """Every step gets the mean u."""
    cider = CiderD.of_tokenized(references)
    return subject.compare(
        lambda step, photos, u: np.broadcast_to(subject.mean, u.shape),
        {"The mean u: CIDEr": lambda photo, said: cider.score(photo, scored_tokens(said))},
    )
