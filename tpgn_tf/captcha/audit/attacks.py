"""The answers that cheap bots would give."""

from collections.abc import Sequence

import numpy as np

from tpgn_tf.captcha.grading.attempts import MAX_CHARACTERS, MIN_WORDS
from tpgn_tf.captcha.grading.rank_grader import RankGrader

_CANDIDATE_WORDS, _GREEDY_STEPS = 400, 20
_NEIGHBOURS, _KEYWORDS = 30, 15
_BLOCK = 256


def typical_sentence(references: Sequence[Sequence[str]], grader: RankGrader) -> str:
    """The reference whose stems are, on average, in the most photos' references."""
    photos = (grader.weights > 0).sum(axis=1)

    def commonness(text: str) -> tuple[bool, float]:
        stems = grader.lexicon.stems(text)
        return len(stems) >= MIN_WORDS, np.log(photos[stems]).sum() / max(1, len(stems))

    return max((text for texts in references for text in texts), key=commonness)


def stuffed_answer(grader: RankGrader) -> str:
    """As many of the commonest words as an answer may hold."""
    return " ".join(grader.lexicon.spellings)[: MAX_CHARACTERS + 1].rsplit(" ", 1)[0]


def best_fixed_answer(grader: RankGrader, shown: Sequence[int]) -> str:
    """Adds, one by one, the word that passes on the most photos. It knows every reference."""
    words = grader.lexicon.spellings[:_CANDIDATE_WORDS]
    gains = grader.scores(words)  # A stem adds the same whatever else the answer holds.
    total = np.zeros_like(gains[0])
    chosen: list[int] = []
    passing = []
    for _ in range(min(_GREEDY_STEPS, len(words))):
        scores = total + gains
        margins = scores[:, shown] - grader.bars(scores)[:, None]
        passes, ties = (margins > 0).sum(axis=1), (margins == 0).sum(axis=1)
        passes[chosen] = -1
        chosen.append(int(np.lexsort([ties, -passes])[0]))  # Fewer ties leave room for later words.
        passing.append((len(chosen) >= MIN_WORDS, passes.max(), len(chosen)))
        total = scores[chosen[-1]]
    return " ".join(words[word] for word in chosen[: max(passing)[-1]])


def nearest_keywords(
    targets: np.ndarray,
    library: np.ndarray,
    captions: Sequence[Sequence[str]],
    own_rows: Sequence[int] | None = None,
) -> list[str]:
    """For each target, the words that most set apart the captions of the photos most like it.

    Args:
      targets: The features of the photos to describe, [targets, width].
      library: The features of the photos whose captions the attacker has, [photos, width].
      captions: Those captions.
      own_rows: If the targets are in the library, their rows there, which are passed over.
    """
    index = RankGrader(captions, range(len(captions)), 0)
    weights = index.weights.T.tocsr()
    centre = library.mean(axis=0)
    targets, library = _unit(targets - centre), _unit(library - centre)
    count = min(_NEIGHBOURS, len(library) - (own_rows is not None))
    answers = []
    for start in range(0, len(targets), _BLOCK):
        for target, similarity in enumerate(targets[start : start + _BLOCK] @ library.T, start):
            if own_rows is not None:
                similarity[own_rows[target]] = -np.inf
            nearest = np.argpartition(similarity, -count)[-count:]
            votes = weights[nearest].T @ similarity[nearest].clip(min=0) ** 2
            best = np.argsort(-votes, kind="stable")[:_KEYWORDS]
            answers.append(" ".join(index.lexicon.spellings[stem] for stem in best if votes[stem]))
    return answers


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)
