import contextlib
import hashlib
import hmac
import json
import sqlite3
import time

import pytest

from tpgn_tf import TpgnError
from tpgn_tf.captcha.server import migration
from tpgn_tf.captcha.server.redis_store import RedisStore
from tpgn_tf.captcha.server.sqlite_store import SqliteStore


@pytest.fixture(params=["sqlite", "redis"])
def store(request, tmp_path):
    if request.param == "sqlite":
        return SqliteStore(tmp_path / "state.sqlite")
    return RedisStore(request.getfixturevalue("redis_server").url)


def test_a_swap_needs_the_old_value(store):
    store.put("key'; --", "één", 600)
    assert not store.swap("key'; --", "other", "two") and not store.swap("absent", "", "two")
    assert store.swap("key'; --", "één", "two") and store.get("key'; --") == "two"
    assert store.swap("key'; --", "two", None) and store.get("key'; --") is None
    assert not store.swap("key'; --", "two", None)


def test_values_and_counts_expire(store):
    assert [store.count("slow", 600) for _ in range(3)] == [1, 2, 3]
    store.put("key", "value", 0.01)
    store.count("fast", 0.01)
    time.sleep(0.03)
    assert not store.swap("key", "value", None) and store.get("key") is None
    assert store.count("fast", 600) == 1


def test_sqlite_deletes_what_has_expired_and_extends_nothing(tmp_path):
    now = 0
    store = SqliteStore(tmp_path / "state.sqlite", lambda: now)
    for now in range(300):
        store.put(f"key {now}", "old", 10)
        store.swap(f"key {now - 9}", "old", "new")
        count = store.count("counter", 10)
    with contextlib.closing(sqlite3.connect(tmp_path / "state.sqlite")) as database:
        assert database.execute("SELECT count(*) FROM state").fetchone() == (11,)
    assert count == 10


def test_redis_gives_every_key_an_expiry_and_extends_nothing(redis_server):
    store = RedisStore(redis_server.url)
    store.put("key", "old", 100)
    store.swap("key", "old", "new")
    store.count("counter", 100)
    store.count("counter", 9000)
    with redis_server.client() as client:
        assert [0 < client.ttl(key) <= 100 for key in client.scan_iter()] == [True, True]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE format SET stamp = replace(stamp, ': 2', ': 3')", "Upgrade tpgn-tf"),
        ("ALTER TABLE format RENAME TO customers", "Point `store` at a new file"),
    ],
)
def test_a_later_or_foreign_database_is_refused(tmp_path, statement, message):
    SqliteStore(tmp_path / "state.sqlite")
    with contextlib.closing(sqlite3.connect(tmp_path / "state.sqlite")) as database, database:
        database.execute(statement)
    with pytest.raises(TpgnError, match=message):
        SqliteStore(tmp_path / "state.sqlite")


@pytest.mark.parametrize("url", ["redis://:hunter2/x@127.0.0.1", "redis://127.0.0.1?hunter2=1"])
def test_a_bad_redis_url_is_refused_without_its_password(url):
    with pytest.raises(TpgnError, match="not a Redis URL") as caught:
        RedisStore(url)
    assert "hunter2" not in str(caught.value)


def test_a_bucket_stops_at_its_limit_and_at_zero(store):
    levels = [store.fill("key", seconds, 2500) for seconds in (1000, 1000, 1000, 0, -500, -9000, 0)]
    assert levels == pytest.approx([1000, 2000, 3000, 2000, 1500, 0, 0], abs=100)


def test_a_list_keeps_its_order(store):
    for value in "abc":
        store.append("key", value)
    assert [store.since("key", start) for start in (0, 2, 3)] == [list("abc"), ["c"], []]
    assert store.since("other", 0) == []
    store.replace("key", 1, "B")
    store.compact()
    assert store.since("key", 0) == list("aBc")


def test_the_files_of_a_store_are_private_and_an_older_one_becomes_so(tmp_path):
    def modes():
        return [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()]

    store = SqliteStore(tmp_path / "state.sqlite")
    store.put("key", "value", 600)
    assert modes() == [0o600] * 3
    for given, kept in [(0o644, 0o600), (0o660, 0o660)]:
        for path in tmp_path.iterdir():
            path.chmod(given)
        SqliteStore(tmp_path / "state.sqlite")
        assert modes() == [kept] * 3


def test_the_plain_hashes_of_format_1_are_keyed_and_nothing_is_lost(store, tmp_path):
    plain = hashlib.sha256(b"192.0.2.1").hexdigest()[-24:]
    stamp = {"format": "tpgn-tf captcha store", "format_version": 1, "client": plain}
    event = stamp | {
        "format": "tpgn-tf captcha ledger",
        "kind": "described",
        "key": "k",
        "text": "t",
    }
    store.fill(f"budget:{plain}", 5000, 5000)
    store.count(f"rate:{plain}", 60)
    store.put("challenge:c", json.dumps(stamp | {"step": 2}), 600)
    store.append("ledger", json.dumps(event))
    for _ in range(2):
        migration.migrate(store, "secret")

    keyed = hmac.new(b"secret", plain.encode(), "sha256").hexdigest()[:32]
    assert store.fill(f"budget:{keyed}", 0, 0) == pytest.approx(5000, abs=100)
    new = {"format_version": 2, "client": keyed}
    assert json.loads(store.get("challenge:c")) == stamp | new | {"step": 2}
    assert json.loads(store.since("ledger", 0)[0]) == event | new
    assert not any(plain in key for key in store.keys(""))
    assert not any(plain.encode() in path.read_bytes() for path in tmp_path.iterdir())
