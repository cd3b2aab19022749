"""The answers that cheap bots would give: one for every photo, or keywords of similar photos."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tpgn_tf.captcha.grading.attempts import MAX_CHARACTERS, MIN_WORDS
from tpgn_tf.captcha.grading.rank_grader import RankGrader
from tpgn_tf.captcha.pool import attackers
from tpgn_tf.captcha.pool.attackers import Attacker
from tpgn_tf.captcha.pool.pool import Pool
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.data.features.feature_store import FeatureStore
from tpgn_tf.errors import TpgnError

if TYPE_CHECKING:
    from tpgn_tf.api.pipeline import Pipeline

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
        margins = scores[:, shown] - grader.thresholds(scores)[:, None]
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


def similar_in_dataset(pool: Pool, folder: Path, models: list["Pipeline"]) -> Attacker:
    """The attacker has the captions of a data set's photos, those of the pool aside.

    The pool's features are the data set's where it has them all, and else come from a model.
    """
    dataset = Dataset.open(folder)
    by_key = FeatureStore(folder, dataset.backbone).rows
    by_name = {photo.name: photo.row for photo in dataset.photos if photo.path is None}
    rows = [by_key.get(photo.key, by_name.get(photo.name, -1)) for photo in pool.photos]
    shown_rows = [rows[index] for index in pool.shown]
    fallback = pool.path(pool.photos[0])
    if -1 not in shown_rows:
        targets = dataset.features[shown_rows]
    elif model := next((m for m in models if _shares_backbone(m, dataset, fallback)), None):
        targets = attackers.features(pool, pool.shown, model)
    else:
        raise TpgnError(
            f"{folder}: has no features for {pool.photos[pool.shown[shown_rows.index(-1)]].name}. "
            f"Add a `model` whose backbone is {dataset.backbone}, to compute them."
        )
    taken = set(rows)
    library = [photo for photo in dataset.photos if photo.row not in taken]
    if not library:
        raise TpgnError(
            f"{folder}: holds only the pool's own photos. Point `data_dir` at other captioned "
            "photos, such as a public data set."
        )
    answers = nearest_keywords(
        targets, dataset.features_of(library), [photo.captions for photo in library]
    )
    name = f"Keywords from the most similar of {len(library):,} other photos"
    return Attacker(name, dict(zip(pool.shown, answers, strict=True)))


def similar_in_pool(pool: Pool, model: "Pipeline") -> Attacker:
    """The attacker has the captions of every photo that is shown but the one to describe."""
    shown = pool.shown
    features = attackers.features(pool, shown, model)
    captions = [pool.photos[index].references for index in shown]
    answers = nearest_keywords(features, features, captions, range(len(shown)))
    name = "Keywords from the most similar photos in the pool"
    return Attacker(name, dict(zip(shown, answers, strict=True)))


def _shares_backbone(model: "Pipeline", dataset: Dataset, fallback: Path) -> bool:
    """Compares features on one of the data set's photos, or if none is at hand, their width."""
    photo = next((p for p in dataset.photos if p.path and Path(p.path).is_file()), None)
    ours = model.features([(photo and photo.path) or fallback])[0]
    theirs = dataset.features[photo.row if photo else 0]
    if ours.shape != theirs.shape:
        return False
    return not photo or bool(np.linalg.norm(ours - theirs) <= 0.1 * np.linalg.norm(theirs))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)
