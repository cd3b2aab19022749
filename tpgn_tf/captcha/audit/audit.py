"""Measures how often people and machines pass on a pool's photos."""

import collections
import dataclasses
import math
import random
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from tpgn_tf.captcha.audit import attacks
from tpgn_tf.captcha.grading.attempts import MIN_WORDS, AttemptRule
from tpgn_tf.captcha.grading.grader import Grader
from tpgn_tf.captcha.grading.rank_grader import RankGrader
from tpgn_tf.captcha.pool.attackers import Attacker
from tpgn_tf.captcha.pool.pool import Pool
from tpgn_tf.io import progress

_Z = 1.959964  # Of a 95% interval.
_MOST_FOLDS = 10


@dataclasses.dataclass(frozen=True)
class Rate:
    """A share, and its 95% confidence interval."""

    rate: float
    low: float
    high: float


@dataclasses.dataclass(frozen=True)
class Row:
    """How one kind of answer fares.

    Attributes:
      kind: "people", "blind", "captioner" or "similar".
      photos: On how many of the shown photos it was tried.
      chose_pool: Whether the pool was chosen against it, so that its rate proves nothing.
      answer: A blind bot's one answer.
    """

    name: str
    kind: str
    photos: int
    per_photo: Rate
    per_attempt: Rate
    chose_pool: bool = False
    answer: str | None = None


class Audit:
    """Tries answers on the photos that a pool shows.

    Args:
      make_grader: Gives the grader for the pool's photos with the given references.
    """

    def __init__(
        self, pool: Pool, make_grader: Callable[[list[list[str]]], Grader], rule: AttemptRule
    ) -> None:
        self._pool, self._make_grader, self._rule = pool, make_grader, rule
        self._grader = make_grader(pool.references)

    def people(self, seed: int) -> list[Row]:
        """Tries each reference as an answer, on a grader that was built without it."""
        generator = random.Random(seed)
        edits: dict[str, Callable[[str], str]] = {
            "People": lambda text: text,
            "People, with a typo": lambda text: _with_typo(text, generator),
            f"People, first {MIN_WORDS} words only": lambda t: " ".join(t.split()[:MIN_WORDS]),
        }
        verdicts: dict[str, dict[int, list[bool]]] = {
            name: collections.defaultdict(list) for name in edits
        }
        for references, held_out in self._folds():
            grader = self._make_grader(references)
            for name, edit in edits.items():
                passes = grader.passes(list(held_out), list(map(edit, held_out.values())))
                for photo, verdict in zip(held_out, passes.tolist(), strict=True):
                    verdicts[name][photo].append(verdict)
        if not verdicts["People"]:
            progress.warn("people's rate is unknown: no photo has a second reference to hold out.")
            return []
        return [
            self._row(name, "people", [sum(each) / len(each) for each in photos.values()])
            for name, photos in verdicts.items()
        ]

    def blind(self) -> list[Row]:
        """Tries answers that are the same for every photo."""
        pool, shown = self._pool, self._pool.shown
        ranker = self._grader
        if not isinstance(ranker, RankGrader):
            ranker = RankGrader(pool.references, shown, pool.top_share)
        answers = {
            "One typical sentence": attacks.typical_sentence(pool.references, ranker),
            "Stuffed with the commonest words": attacks.stuffed_answer(ranker),
        }
        if ranker is self._grader:  # The search needs scores that add up word by word.
            answers["Best fixed answer of a greedy search"] = attacks.best_fixed_answer(
                ranker, shown
            )
        return [
            dataclasses.replace(self._try(name, "blind", dict.fromkeys(shown, text)), answer=text)
            for name, text in answers.items()
        ]

    def attacker(self, attacker: Attacker, kind: str = "captioner") -> list[Row]:
        """Tries its answers, if it has any for photos that are shown."""
        answers = {i: text for i, text in attacker.answers.items() if self._pool.photos[i].shown}
        if not answers:
            progress.warn(f"{attacker.name} has no caption for any photo that the pool shows.")
            return []
        row = self._try(attacker.name, kind, answers)
        return [dataclasses.replace(row, chose_pool=attacker.chose(self._pool))]

    def _folds(self) -> Iterator[tuple[list[list[str]], dict[int, str]]]:
        """Takes reference n from every photo at once, so that no photo has more than its rivals."""
        references = self._pool.references
        for n in range(_MOST_FOLDS):
            taken = {i: texts[n] for i, texts in enumerate(references) if len(texts) > max(n, 1)}
            if held_out := {i: taken[i] for i in self._pool.shown if i in taken}:
                rest = [t[:n] + t[n + 1 :] if i in taken else t for i, t in enumerate(references)]
                yield rest, held_out

    def _try(self, name: str, kind: str, answers: Mapping[int, str]) -> Row:
        passes = self._grader.passes(list(answers), list(answers.values()))
        return self._row(name, kind, passes.tolist())

    def _row(self, name: str, kind: str, shares: Sequence[float]) -> Row:
        per_photo = _wilson(sum(shares) / len(shares), len(shares))
        per_attempt = Rate(*map(self._rule.pass_rate, dataclasses.astuple(per_photo)))
        return Row(name, kind, len(shares), per_photo, per_attempt)


def _wilson(rate: float, photos: int) -> Rate:
    """Counts photos and not answers, since the answers about one photo pass or fail together."""
    pull = _Z**2 / photos
    centre = (rate + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * (rate * (1 - rate) + pull / 4)) / (1 + pull)
    return Rate(rate, min(rate, max(0.0, centre - reach)), max(rate, min(1.0, centre + reach)))


def _with_typo(text: str, generator: random.Random) -> str:
    """Swaps two neighbouring letters in one word of four letters or more."""
    places = [at for word in re.finditer(r"\w{4,}", text) for at in range(*word.span())[:-1]]
    if not places:
        return text
    at = generator.choice(places)
    return text[:at] + text[at + 1] + text[at] + text[at + 2 :]
