"""The pool that a running server uses: `pool.json` as it now is, with the ledger applied."""

import dataclasses
import threading
from collections.abc import Callable

from tpgn_tf.captcha.grading.attempts import AttemptRule
from tpgn_tf.captcha.grading.grader import Grader
from tpgn_tf.captcha.grading.rank_grader import photos_needed
from tpgn_tf.captcha.pool.pool import Pool, PoolPhoto
from tpgn_tf.captcha.server import ledger
from tpgn_tf.captcha.server.ledger import Ledger
from tpgn_tf.captcha.server.store import Store
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress

_PHOTOS_CHECKED = 40


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """Never changes, so a request may use it while another makes the next.

    Attributes:
      index: Each photo's place in `pool.photos`, by its key.
      shown: The keys of those that new challenges draw from.
    """

    pool: Pool
    grader: Grader
    index: dict[str, int]
    shown: list[str]

    @classmethod
    def of(cls, pool: Pool, grader: Grader) -> "Snapshot":
        index = {photo.key: at for at, photo in enumerate(pool.photos)}
        return cls(pool, grader, index, [photo.key for photo in pool.photos if photo.shown])

    def check_size(self, rule: AttemptRule) -> None:
        needed = max(rule.photos_per_attempt, photos_needed(self.pool.top_share))
        if len(self.shown) < needed:
            raise TpgnError(
                f"{self.pool.folder}: shows {len(self.shown)} photos, and needs {needed}. Add some "
                "with `tpgn captcha_pool`."
            )

    def check(self, rule: AttemptRule) -> None:
        """Plays a visitor who gives each photo's own references, until enough photos pass."""
        self.check_size(rule)
        passed = 0
        for key in self.shown[:: len(self.shown) // _PHOTOS_CHECKED + 1]:
            photo = self.pool.photos[self.index[key]]
            self.pool.read_copy(photo)
            texts = photo.references
            passed += bool(self.grader.passes([self.index[key]] * len(texts), texts).any())
            if passed >= rule.passes_needed:
                return
        raise TpgnError(
            f"{self.pool.folder}: the photos' own references do not pass. Run `tpgn captcha_audit` "
            "with this server's flags."
        )


class LivePool:
    """Hold `lock` to read `ledger`. `snapshot` is what `now` last gave."""

    def __init__(self, pool: Pool, make_grader: Callable[[Pool], Grader], store: Store) -> None:
        _with_copies(pool)
        self.lock, self.ledger = threading.RLock(), Ledger(pool)
        self._stored, self._make_grader, self._store = pool, make_grader, store
        self._written, self._read, self._last = pool.written_at(), 0, ""
        self.snapshot, self._made_from = Snapshot.of(pool, make_grader(pool)), (self.ledger, 0)

    def now(self, needed: str = "") -> Snapshot:
        """While one thread builds a grader the others go on, unless they need a newer photo."""
        if self.lock.acquire(blocking=bool(needed) and needed not in self.snapshot.index):
            try:
                self._catch_up()
            finally:
                self.lock.release()
        return self.snapshot

    def waiting(self, key: str) -> PoolPhoto | None:
        """A photo that came undescribed, even if it has joined or left since."""
        return next((photo for photo in self._stored.waiting if photo.key == key), None)

    def record(self, kind: str, key: str, **details: object) -> None:
        self._store.append(ledger.KEY, ledger.event(kind, key, **details))

    def _catch_up(self) -> None:
        if (written := self._stored.written_at()) != self._written:
            self._written = written
            try:
                self._stored = _with_copies(Pool.open(self._stored.folder))
                self._begin_again()
            except (TpgnError, OSError) as error:
                progress.warn(f"going on with the pool as it was. {error}")
        events = self._store.since(ledger.KEY, max(0, self._read - 1))
        lost = events[:1] != [self._last]  # As when Redis restarts empty.
        if self._read and (lost or ledger.REWRITTEN in events[1:]):
            self._begin_again()
            events = self._store.since(ledger.KEY, 0)
        for event in events[bool(self._read) :]:
            self.ledger.apply(event)
            self._read, self._last = self._read + 1, event
        if self._made_from != (self.ledger, self.ledger.changes):
            pool = self.ledger.pool()
            self.snapshot = Snapshot.of(pool, self._make_grader(pool))
            self._made_from = self.ledger, self.ledger.changes

    def _begin_again(self) -> None:
        self.ledger, self._read = Ledger(self._stored), 0


def _with_copies(pool: Pool) -> Pool:
    for photo in [*(pool.photos[index] for index in pool.shown), *pool.waiting]:
        if not pool.path(photo).is_file():
            raise TpgnError(
                f"{pool.path(photo)}: is missing. Copy the whole pool, or run `tpgn captcha_pool` "
                "again with its captions and photos."
            )
    return pool
