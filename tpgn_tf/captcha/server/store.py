"""Where challenges, tokens and rate counts live, for as long as they are good."""

from typing import Protocol

from tpgn_tf.errors import TpgnError
from tpgn_tf.io.formats import Format

FORMAT = Format("tpgn-tf captcha store", 1)
TIMEOUT_SECONDS = 2.0


class StoreError(TpgnError):
    """The store cannot be reached, so nobody may pass."""


class Debts(Protocol):
    def owe(self, key: str, seconds: float, limit: float) -> float:
        """Adds to a debt of time, which runs down with the clock and is never below zero.

        Returns:
          The new debt. If that is above `limit`, nothing was added.
        """
        ...


class Store(Debts, Protocol):
    """Text that expires. Each call is atomic across threads and replicas, or raises StoreError."""

    def put(self, key: str, value: str, seconds: float) -> None:
        """Sets a value that lives for `seconds`."""
        ...

    def get(self, key: str) -> str | None:
        """The value, or None if there is none or it has expired."""
        ...

    def swap(self, key: str, old: str, new: str | None) -> bool:
        """Replaces the value, or with None deletes it, if it is still `old`. Its expiry stays."""
        ...

    def count(self, key: str, seconds: float) -> int:
        """Adds one to a counter that lives for `seconds` from its first use, and returns it."""
        ...

    def append(self, key: str, value: str) -> None:
        """Adds to a list. Lists alone never expire."""
        ...

    def since(self, key: str, start: int) -> list[str]:
        """The list's items from this index on."""
        ...
