"""The token that a pass earns, and what `/siteverify` says of it."""

from typing import Any

from tpgn_tf.captcha.server import records
from tpgn_tf.captcha.server.store import Store

TOKEN_SECONDS = 300  # Turnstile's, the longest that a vendor's pages count on.
_FACTS = ("challenge_ts", "hostname", "action", "cdata", "score")


def grant(store: Store, token: str, attempt: dict[str, Any]) -> None:
    store.put(records.key("token", token), records.dump(_facts(attempt)), TOKEN_SECONDS)


def redeem(store: Store, token: str, idempotency_key: str = "") -> dict[str, Any]:
    """Spends a token. Asked again with the same `idempotency_key`, it says the same."""
    if not token:
        return rejection("missing-input-response")
    if not records.ID.fullmatch(token):
        return rejection("invalid-input-response")
    key = records.key("token", token)
    mark = idempotency_key and records.key("spent", idempotency_key)
    while (stored := store.get(key)) is not None:
        state = records.load(stored)
        if "spent" in state and state["spent"] != mark:
            break
        spent = records.dump(state | {"spent": mark}) if mark else None
        if "spent" in state or store.swap(key, stored, spent):
            return {"success": True, **_facts(state), "error-codes": []}
    return rejection("timeout-or-duplicate")


def rejection(*codes: str) -> dict[str, Any]:
    """The reply of `/siteverify` for a request that proves nothing."""
    return {"success": False, "error-codes": list(codes)}


def _facts(state: dict[str, Any]) -> dict[str, Any]:
    return {name: state[name] for name in _FACTS if name in state}
