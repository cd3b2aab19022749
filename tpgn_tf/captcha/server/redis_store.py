"""A store in Redis, which replicas on several machines may share."""

import contextlib
import math
from collections.abc import Iterator
from typing import cast

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tpgn_tf.errors import TpgnError

_PREFIX = "tpgn-captcha:"
_TIMEOUT_SECONDS = 2.0

_SWAP = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
if ARGV[2] then redis.call('SET', KEYS[1], ARGV[2], 'KEEPTTL') else redis.call('DEL', KEYS[1]) end
return 1
"""
_COUNT = """
local count = redis.call('INCR', KEYS[1])
if count == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
return count
"""
_FILL = """
local added = tonumber(ARGV[1])
local level = math.max(0, math.max(0, redis.call('PTTL', KEYS[1])) + added)
if level == 0 then redis.call('DEL', KEYS[1])
elseif added < 0 or (added > 0 and level <= tonumber(ARGV[2])) then
  redis.call('SET', KEYS[1], '', 'PX', string.format('%d', level))
end
return level
"""


class RedisStore:
    """A `Store`. Every key but a list has an expiry. It connects on first use."""

    def __init__(self, url: str) -> None:
        try:
            self._redis = redis.Redis.from_url(
                url,
                decode_responses=True,
                socket_timeout=_TIMEOUT_SECONDS,
                socket_connect_timeout=_TIMEOUT_SECONDS,
                retry=Retry(NoBackoff(), 0),  # A command sent again might be done twice.
            )
            self._redis.connection_pool.connection_class(
                **self._redis.connection_pool.connection_kwargs
            )  # Refuses an unknown option now, and not at the first visitor.
        except (ValueError, TypeError):
            # The URL may hold a password, and the library's message may quote it.
            raise TpgnError(
                "`store` is not a Redis URL. Write it as redis://:PASSWORD@HOST:6379/0, with any "
                "marks in the password percent-encoded."
            ) from None
        self._swap, self._count, self._fill = map(
            self._redis.register_script, (_SWAP, _COUNT, _FILL)
        )

    def put(self, key: str, value: str, seconds: float) -> None:
        with _reporting():
            self._redis.set(_PREFIX + key, value, px=math.ceil(1000 * seconds))

    def get(self, key: str) -> str | None:
        with _reporting():
            value = self._redis.get(_PREFIX + key)
        return None if value is None else str(value)

    def swap(self, key: str, old: str, new: str | None) -> bool:
        with _reporting():
            return bool(self._swap([_PREFIX + key], [old] if new is None else [old, new]))

    def count(self, key: str, seconds: float) -> int:
        with _reporting():
            return int(self._count([_PREFIX + key], [math.ceil(1000 * seconds)]))

    def fill(self, key: str, seconds: float, limit: float) -> float:
        with _reporting():
            return self._fill([_PREFIX + key], [round(1000 * seconds), round(1000 * limit)]) / 1000

    def keys(self, prefix: str) -> list[str]:
        with _reporting():
            found = self._redis.scan_iter(f"{_PREFIX}{prefix}*", 1000)
            return [key.removeprefix(_PREFIX) for key in found]

    def append(self, key: str, value: str) -> None:
        with _reporting():
            self._redis.rpush(_PREFIX + key, value)

    def since(self, key: str, start: int) -> list[str]:
        with _reporting():
            return cast(list[str], self._redis.lrange(_PREFIX + key, start, -1))

    def replace(self, key: str, index: int, value: str) -> None:
        with _reporting():
            self._redis.lset(_PREFIX + key, index, value)

    def compact(self) -> None:
        """Redis does it in the background. A hosted one may refuse, and keep its own schedule."""
        with _reporting(), contextlib.suppress(redis.ResponseError):
            if cast(dict, self._redis.info("persistence")).get("aof_enabled"):
                self._redis.bgrewriteaof()


@contextlib.contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        raise TpgnError(f"Redis: {error}") from None
