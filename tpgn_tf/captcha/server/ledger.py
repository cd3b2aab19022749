"""What has happened to a pool since it was written, as a list of events that replicas share.

Everyone who applies the same events to the same pool has the same photos.
"""

import collections
import dataclasses
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from tpgn_tf.captcha.pool import agreement
from tpgn_tf.captcha.pool.pool import REFERENCES_ADVISED, Pool
from tpgn_tf.captcha.server.store import Store
from tpgn_tf.io.formats import Format

FORMAT = Format("tpgn-tf captcha ledger", 2)
KEY = "ledger"


def event(kind: str, key: str, **details: Any) -> str:
    """Of a photo: "described", "erased", "joined", "dropped", "retired" or "removed"."""
    return json.dumps({"kind": kind, "key": key, **details} | FORMAT.stamp({}))


REWRITTEN = event("rewritten", "")  # Tells every replica to read the ledger again from its start.


def parse(line: str) -> dict[str, Any]:
    return FORMAT.parse(line, Path("an event in the store"))


def rewrite(store: Store, change: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    """Changes events where they stand, so that replicas may append meanwhile."""
    events = list(map(parse, store.since(KEY, 0)))
    for index, old in enumerate(events):
        if (new := change(old)) != old:
            store.replace(KEY, index, event(**new))
    if events:
        store.append(KEY, REWRITTEN)


class Ledger:
    """A pool, with the events so far.

    Attributes:
      waiting: The photos that still need descriptions, by key.
      descriptions: Of each photo, by client.
      stock: The signatures of the sentences that were given for more than one photo.
      states: The last thing that happened to each photo, beside being described.
      changes: How often the photos in use have changed.
    """

    def __init__(self, stored: Pool) -> None:
        self._stored, self._photos = stored, {photo.key: photo for photo in stored.photos}
        self._shown = self._size = len(stored.shown)
        self._first_use: dict[frozenset[str], str] = {}
        self.waiting = {photo.key: photo for photo in stored.waiting}
        self.descriptions: dict[str, dict[str, str]] = collections.defaultdict(dict)
        self.stock: set[frozenset[str]] = set()
        self.states: dict[str, str] = {}
        self.changes = 0

    @classmethod
    def read(cls, stored: Pool, store: Store) -> Self:
        history = cls(stored)
        for line in store.since(KEY, 0):
            history.apply(line)
        return history

    @property
    def has_spare(self) -> bool:
        """A photo retires only once another has come, so the pool never shrinks."""
        return self._shown > self._size

    def apply(self, line: str) -> None:
        """An event that another has overtaken does nothing."""
        content = parse(line)
        kind, key = content["kind"], content["key"]
        photo = self._photos.get(key)
        if kind == "described":
            self.descriptions[key].setdefault(content["client"], content["text"])
            words = agreement.signature(content["text"])
            if (first := self._first_use.setdefault(words, key)) != key:
                self.stock.add(words)
                self._withdraw_stock(first)
            return
        # Once its references are erased, a photo waits again, and none retires for it.
        if (
            kind == "joined"
            and key in self.waiting
            and len(content["references"]) >= REFERENCES_ADVISED
        ):
            new = dataclasses.replace(self.waiting.pop(key), references=content["references"])
            self._photos[key], self._shown = new, self._shown + 1
            self._withdraw_stock(key)
        elif kind == "retired" and photo and photo.shown and self.has_spare:
            self._photos[key] = dataclasses.replace(photo, shown=False, retired=True)
            self._shown -= 1
        elif kind == "removed" and photo:
            self._shown -= self._photos.pop(key).shown
        elif kind in ("dropped", "removed") and key in self.waiting:
            del self.waiting[key]
        else:
            return
        self.states[key] = content.get("reason", kind)
        self.changes += key in self._photos or bool(photo)

    def _withdraw_stock(self, key: str) -> None:
        """A sentence may fit the first photo that it is given for, before it is known as stock."""
        if photo := self._photos.get(key):
            own = [text for text in photo.references if agreement.signature(text) not in self.stock]
            if own and own != photo.references:
                self._photos[key] = dataclasses.replace(photo, references=own)
                self.changes += 1

    def pool(self) -> Pool:
        """The pool as it now is. Photos that have left it are excluded, so they stay out."""
        photos, waiting, stored = self._photos, self.waiting, self._stored
        every = [*stored.photos, *stored.waiting]
        gone = {p.key: p.name for p in every if p.key not in photos and p.key not in waiting}
        return dataclasses.replace(
            stored,
            photos=list(photos.values()),
            waiting=list(waiting.values()),
            excluded=stored.excluded | gone,
        )
