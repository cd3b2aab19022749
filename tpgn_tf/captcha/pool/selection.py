"""Chooses the photos that machines caption badly."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator

from tpgn_tf.captcha.grading.meteor_grader import SentenceMeteor
from tpgn_tf.captcha.grading.rank_grader import RankGrader, photos_needed
from tpgn_tf.captcha.pool import attackers
from tpgn_tf.captcha.pool.pool import REFERENCES_ADVISED, Pool, PoolPhoto
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress


@dataclasses.dataclass(frozen=True)
class Dropped:
    """How many photos each rule dropped. A photo that both would drop counts under the first."""

    by_gamma1: int
    by_grader: int


def choose(pool: Pool, newcomers: Iterable[attackers.Attacker]) -> Dropped:
    """Records the newcomers' answers, and decides anew for every photo whether it is shown.

    Args:
      newcomers: Their indexes run through `pool.photos`, and on through `pool.waiting`.

    Raises:
      TpgnError: Too few photos are left for the pool's `top_share`.
    """
    every = [*pool.photos, *pool.waiting]
    for attacker in newcomers:
        pool.models[attacker.name] = attacker.digest
        for index, caption in attacker.answers.items():
            photo = every[index]
            if photo.machine_captions.get(attacker.name) != caption:
                photo.machine_captions[attacker.name] = caption
                photo.meteor.pop(attacker.name, None)

    easy, passed = _reaching_gamma1(pool), _passing_the_grader(pool)
    for index, photo in enumerate(pool.photos):
        photo.shown = not (index in easy or index in passed or photo.retired)
    check_size(pool, len(pool.shown))
    _warn(pool)
    return Dropped(len(easy), len(passed - easy))


def admits(pool: Pool, photo: PoolPhoto, meteor: SentenceMeteor) -> bool:
    """The two rules of `choose`, for one further photo."""
    if not (captions := list(photo.machine_captions.values())):
        return True
    references = [photo.references] * len(captions)
    if pool.gamma1 < 1 and meteor.scores(captions, references).max() >= pool.gamma1:
        return False
    last = len(pool.photos)
    grader = RankGrader([*pool.references, photo.references], range(last + 1), pool.top_share)
    return not grader.passes([last] * len(captions), captions).any()


def check_size(pool: Pool, photos: int) -> None:
    """Refuses a number of photos so small that no answer could pass."""
    if photos < (needed := photos_needed(pool.top_share)):
        raise TpgnError(
            f"{pool.folder}: would show {photos} of {len(pool.photos)} photos, and "
            f"`top_share={pool.top_share:g}` needs at least {needed}, so nothing was written. "
            "Add photos, or raise `top_share`, which lets more blind answers pass."
        )


@contextlib.contextmanager
def suggesting_gamma1() -> Iterator[None]:
    """Adds to an error from Java that a pool can do without it."""
    try:
        yield
    except TpgnError as error:
        raise TpgnError(f"{error} Or turn the METEOR rule off with `gamma1=1`.") from None


def _reaching_gamma1(pool: Pool) -> set[int]:
    """Section 2.2: a photo is a challenge only if the machine's METEOR is below γ1."""
    if pool.gamma1 >= 1:
        return set()
    due = [(p, name) for p in pool.photos for name in p.machine_captions if name not in p.meteor]
    if due:
        progress.say(f"Computing METEOR for {len(due):,} captions")
        with suggesting_gamma1(), SentenceMeteor() as meteor:
            scores = meteor.scores(
                [photo.machine_captions[name] for photo, name in due],
                [photo.references for photo, _ in due],
            )
        for (photo, name), score in zip(due, scores.tolist(), strict=True):
            photo.meteor[name] = score
    return {
        index
        for index, photo in enumerate(pool.photos)
        if any(score >= pool.gamma1 for score in photo.meteor.values())
    }


def _passing_the_grader(pool: Pool) -> set[int]:
    """Ranks among all the photos. The grader asks for that and more, whichever are shown."""
    grader = RankGrader(pool.references, range(len(pool.photos)), pool.top_share)
    passed: set[int] = set()
    for attacker in attackers.from_pool(pool):
        photos = list(attacker.answers)
        verdicts = grader.passes_in_bulk(photos, list(attacker.answers.values()))
        passed.update(photo for photo, verdict in zip(photos, verdicts, strict=True) if verdict)
    return passed


def _warn(pool: Pool) -> None:
    shown = [pool.photos[index] for index in pool.shown]
    if few := [photo.name for photo in shown if len(photo.references) < REFERENCES_ADVISED]:
        progress.warn(
            f"{len(few):,} of {len(shown):,} photos, such as {few[0]}, have fewer than "
            f"{REFERENCES_ADVISED} references, so more people will fail on them. Add some with "
            "`tpgn captcha_collect`."
        )
    every = [*shown, *pool.waiting]
    if untried := [photo.name for photo in every if not photo.machine_captions]:
        progress.warn(
            f"no captioner has tried {len(untried):,} of {len(every):,} photos, such as "
            f"{untried[0]}, so they are kept however easy they are. Give `model` or `results`."
        )
