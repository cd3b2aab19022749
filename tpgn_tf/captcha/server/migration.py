"""Brings a store of format 1 up to date. That format named a client by a plain hash."""

from tpgn_tf.captcha.server import ledger, records
from tpgn_tf.captcha.server.store import Store

_DONE = "keyed clients"


def migrate(store: Store, secret: str) -> None:
    """Keys each hash with the secret. Replicas may run it at once, and again after a kill."""
    if store.get(_DONE):
        return

    def keyed(record: dict) -> dict:
        if len(record.get("client", "")) != records.ADDRESS_HASH_LENGTH:
            return record
        return record | {"client": records.client_id(secret, record["client"])}

    for key in [*store.keys("budget:"), *store.keys("rate:")]:
        kind, _, client = key.partition(":")
        if len(client) == records.ADDRESS_HASH_LENGTH and (value := store.get(key)) is not None:
            level = store.fill(key, 0, 0)
            if store.swap(key, value, None) and kind == "budget":
                store.fill(f"budget:{records.client_id(secret, client)}", level, level)
    for key in store.keys("challenge:"):
        if stored := store.get(key):
            store.swap(key, stored, records.dump(keyed(records.load(stored))))
    ledger.rewrite(store, keyed)
    store.compact()
    store.put(_DONE, "yes", records.FOREVER_SECONDS)
