"""Where the server's state lives, so that replicas can share it."""

import dataclasses
import os
from pathlib import Path
from typing import Protocol

from tpgn_tf.captcha.server.limits import LeakyBuckets
from tpgn_tf.captcha.server.sqlite_store import SqliteStore
from tpgn_tf.errors import UsageError
from tpgn_tf.settings import Settings, setting


class Store(LeakyBuckets, Protocol):
    """Text that expires. Each call is atomic across threads and replicas, or raises TpgnError."""

    def put(self, key: str, value: str, seconds: float) -> None:
        """Sets a value that lives for `seconds`."""

    def get(self, key: str) -> str | None:
        """The value, or None if there is none or it has expired."""

    def swap(self, key: str, old: str, new: str | None) -> bool:
        """Replaces the value, or with None deletes it, if it is still `old`. Its expiry stays."""

    def count(self, key: str, seconds: float) -> int:
        """Adds one to a counter that lives for `seconds` from its first use, and returns it."""

    def keys(self, prefix: str) -> list[str]:
        """Those that start with `prefix`. It may read the whole store."""

    def append(self, key: str, value: str) -> None:
        """Adds to a list. Lists alone never expire."""

    def since(self, key: str, start: int) -> list[str]:
        """The list's items from this index on."""

    def replace(self, key: str, index: int, value: str) -> None:
        """Changes one item of a list."""

    def compact(self) -> None:
        """Rewrites the store's files, so that what was deleted or replaced is gone from them."""


@dataclasses.dataclass(frozen=True)
class StoreOptions(Settings):
    store: str = setting(
        "",
        "Where state lives: a SQLite file, or a redis:// or rediss:// URL for replicas on several "
        "machines. (default: $TPGN_CAPTCHA_STORE, or else POOL_DIR/state.sqlite)",
    )

    def open(self, pool_dir: Path, create: bool = True) -> Store:
        place = self.store or os.environ.get("TPGN_CAPTCHA_STORE")
        if not place:
            return SqliteStore(pool_dir / "state.sqlite")
        if place.startswith(("redis://", "rediss://", "unix://")):
            from tpgn_tf.captcha.server.redis_store import RedisStore  # It is slow to import.

            return RedisStore(place)
        if "://" in (place := place.removeprefix("sqlite://")):
            raise UsageError("`store` must be a file, or a sqlite://, redis:// or rediss:// URL.")
        if not (create or Path(place).exists()):
            raise UsageError(f"{place}: there is no such store. Give `store` as the server has it.")
        return SqliteStore(Path(place))
