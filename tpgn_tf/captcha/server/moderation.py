"""The owner's say over a pool that is being served: removing photos, and erasing words."""

import collections
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tpgn_tf.captcha.grading.rank_grader import photos_needed
from tpgn_tf.captcha.pool.pool import REFERENCES_ADVISED, Pool
from tpgn_tf.captcha.server import ledger
from tpgn_tf.captcha.server.ledger import Ledger
from tpgn_tf.captcha.server.store import Store
from tpgn_tf.data.photo_names import NameIndex
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import files


def table(pool: Pool, store: Store) -> Iterator[list[str]]:
    """Every description that is kept, and every photo that something has happened to."""
    history = Ledger.read(pool, store)
    references = {photo.key: photo.references for photo in history.pool().photos}
    names = pool.names | pool.excluded
    names |= {key: key for key in history.descriptions if key not in names}
    yield ["photo", "state", "reference", "description"]
    for key, name in names.items():
        usual = (
            "joined" if key in references else "waiting" if key in history.waiting else "removed"
        )
        state, texts = history.states.get(key, usual), history.descriptions.get(key, {})
        for text in texts.values():
            yield [name, state, "yes" if text in references.get(key, ()) else "no", text]
        if key in history.states and not texts:
            yield [name, state, "no", ""]


def remove(pool: Pool, store: Store, names: Sequence[str]) -> None:
    """Takes out all of these photos, or none if too few would be left for anyone to pass."""
    history, index, events = Ledger.read(pool, store), NameIndex(pool.names.items()), []
    before = len(history.pool().shown)
    for name in names:
        if len(found := index.matches(name)) != 1:
            raise TpgnError(
                f"`remove={name}` fits {len(found)} photos. Name one as the table does."
            )
        events.append(ledger.event("removed", found[0][0]))
        history.apply(events[-1])
    after, needed = len(history.pool().shown), photos_needed(pool.top_share)
    if after < min(before, needed):
        raise TpgnError(
            f"{pool.folder}: would show {after} photos, and nobody can pass with fewer than "
            f"{needed}, so nothing was removed. First add photos with `tpgn captcha_pool`."
        )
    for event in events:
        store.append(ledger.KEY, event)


def erase(pool: Pool, store: Store, chosen: Callable[[str, str], bool]) -> int:
    """Deletes descriptions from the store, and from the pool if they were saved as references.

    Args:
      chosen: Says, of a client and its words, whether to erase them.

    Returns:
      How many were erased.
    """
    erased: dict[str, set[str]] = collections.defaultdict(set)
    kept: dict[str, set[str]] = collections.defaultdict(set)
    count = 0
    for event in map(ledger.parse, store.since(ledger.KEY, 0)):
        if event["kind"] == "described":
            goes = chosen(event["client"], event["text"])
            (erased if goes else kept)[event["key"]].add(event["text"])
            count += goes

    def without_them(event: dict[str, Any]) -> dict[str, Any]:
        if event["kind"] == "described" and chosen(event["client"], event["text"]):
            return {"kind": "erased", "key": event["key"]}
        if event["kind"] == "joined":
            return event | {
                "references": [t for t in event["references"] if t in kept[event["key"]]]
            }
        return event

    # The pool goes first: after a kill, the ledger still says which references were visitors'.
    if any(erased[photo.key].intersection(photo.references) for photo in pool.photos):
        with files.lock_folder(pool.folder):
            _drop_references(Pool.open(pool.folder), erased).save()
    ledger.rewrite(store, without_them)
    store.compact()
    return count


def _drop_references(pool: Pool, erased: dict[str, set[str]]) -> Pool:
    """A photo that is left with too few waits for more, and a retired one stands in for it."""
    photos, vacant = [], 0
    for photo in pool.photos:
        references = [text for text in photo.references if text not in erased[photo.key]]
        if references == photo.references:
            photos.append(photo)
        elif len(references) >= REFERENCES_ADVISED:
            photos.append(dataclasses.replace(photo, references=references, meteor={}))
        elif photo.retired:
            pool.excluded[photo.key] = photo.name
        else:
            pool.waiting.append(dataclasses.replace(photo, references=[], meteor={}, shown=True))
            vacant += photo.shown
    for photo in [photo for photo in photos if photo.retired][:vacant]:
        photo.shown, photo.retired = True, False
    pool.photos = photos
    return pool
