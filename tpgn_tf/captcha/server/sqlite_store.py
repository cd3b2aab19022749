"""A store in one SQLite file, which the processes of one machine may share."""

import contextlib
import json
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tpgn_tf.captcha.server.records import FORMAT
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import files

TIMEOUT_SECONDS = 2.0
_SCHEMA = (
    "CREATE TABLE format (stamp TEXT NOT NULL)",
    "CREATE TABLE state (key TEXT PRIMARY KEY, value TEXT NOT NULL, expires REAL NOT NULL)",
    "CREATE INDEX by_expiry ON state (expires)",
)
_LISTS = (
    "CREATE TABLE IF NOT EXISTS lists "
    "(key TEXT, place INTEGER, value TEXT NOT NULL, PRIMARY KEY (key, place))"
)


class SqliteStore:
    """A `Store`. Every call first deletes what has expired, so the file stays bounded."""

    def __init__(self, path: Path, clock: Callable[[], float] = time.time) -> None:
        self._path, self._clock, self._lock = path, clock, threading.Lock()
        try:
            if not path.exists():
                path.touch(0o600)  # SQLite gives its other files the same mode.
            self._database = sqlite3.connect(
                path, TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._lay_out()
            for suffix in ("", "-wal", "-shm"):
                files.make_private(Path(f"{path}{suffix}"))
            # If a replica that starts at the same moment holds the file, that one makes the switch.
            with contextlib.suppress(sqlite3.OperationalError):
                self._database.execute("PRAGMA journal_mode = WAL")
            self._database.execute("PRAGMA synchronous = NORMAL")
        except (sqlite3.Error, OSError) as error:
            raise TpgnError(
                f"{path}: cannot hold the CAPTCHA's state ({error}). Point `store` at a new file "
                "in a folder that can be written."
            ) from None

    def put(self, key: str, value: str, seconds: float) -> None:
        with self._transaction() as run:
            run("REPLACE INTO state VALUES (?, ?, ?)", (key, value, self._clock() + seconds))

    def get(self, key: str) -> str | None:
        with self._transaction() as run:
            row = run("SELECT value FROM state WHERE key = ?", (key,)).fetchone()
        return row[0] if row else None

    def swap(self, key: str, old: str, new: str | None) -> bool:
        with self._transaction() as run:
            if new is None:
                cursor = run("DELETE FROM state WHERE key = ? AND value = ?", (key, old))
            else:
                cursor = run(
                    "UPDATE state SET value = ? WHERE key = ? AND value = ?", (new, key, old)
                )
            return cursor.rowcount == 1

    def count(self, key: str, seconds: float) -> int:
        with self._transaction() as run:
            run(
                "INSERT INTO state VALUES (?, 1, ?) "
                "ON CONFLICT (key) DO UPDATE SET value = value + 1",
                (key, self._clock() + seconds),
            )
            return int(run("SELECT value FROM state WHERE key = ?", (key,)).fetchone()[0])

    def fill(self, key: str, seconds: float, limit: float) -> float:
        with self._transaction() as run:
            now = self._clock()
            row = run("SELECT expires FROM state WHERE key = ?", (key,)).fetchone()
            level = max(0, (row[0] - now if row else 0) + seconds)
            if seconds < 0 or (seconds and level <= limit):
                run("REPLACE INTO state VALUES (?, '', ?)", (key, now + level))
            return level

    def keys(self, prefix: str) -> list[str]:
        with self._transaction() as run:
            return [key for (key,) in run("SELECT key FROM state") if key.startswith(prefix)]

    def append(self, key: str, value: str) -> None:
        with self._transaction() as run:
            last = run("SELECT max(place) FROM lists WHERE key = ?", (key,)).fetchone()[0]
            run("INSERT INTO lists VALUES (?, ?, ?)", (key, 0 if last is None else last + 1, value))

    def since(self, key: str, start: int) -> list[str]:
        query = "SELECT value FROM lists WHERE key = ? AND place >= ? ORDER BY place"
        with self._transaction() as run:
            return [value for (value,) in run(query, (key, start))]

    def replace(self, key: str, index: int, value: str) -> None:
        with self._transaction() as run:
            run("UPDATE lists SET value = ? WHERE key = ? AND place = ?", (value, key, index))

    def compact(self) -> None:
        with self._connection() as database:
            database.execute("VACUUM")
            if database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise TpgnError(f"{self._path}: is busy. Try again.")

    def _lay_out(self) -> None:
        """Makes the tables of a new file. Refuses one that is not ours, or of a later format."""
        stamp = json.dumps(FORMAT.stamp({}))
        with self._database as database:
            database.execute("BEGIN IMMEDIATE")
            if not database.execute("SELECT name FROM sqlite_master").fetchall():
                for statement in _SCHEMA:
                    database.execute(statement)
                database.execute("INSERT INTO format VALUES (?)", [stamp])
            (stored,) = database.execute("SELECT max(stamp) FROM format").fetchone()
            FORMAT.parse(stored, self._path)
            database.execute("UPDATE format SET stamp = ?", [stamp])
            database.execute(_LISTS)

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[Callable[..., sqlite3.Cursor]]:
        with self._connection() as database, database:
            database.execute("BEGIN IMMEDIATE")
            database.execute("DELETE FROM state WHERE expires <= ?", (self._clock(),))
            yield database.execute

    @contextlib.contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        if not self._lock.acquire(timeout=TIMEOUT_SECONDS):
            raise TpgnError(f"{self._path}: is busy.")
        try:
            yield self._database
        except sqlite3.Error as error:
            raise TpgnError(f"{self._path}: {error}.") from None
        finally:
            self._lock.release()
