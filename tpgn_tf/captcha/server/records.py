"""How clients, challenges and tokens are named and written in the store."""

import base64
import hashlib
import hmac
import json
import os
import re
import secrets
from pathlib import Path
from typing import Any

from tpgn_tf.errors import TpgnError
from tpgn_tf.io.formats import Format

FORMAT = Format("tpgn-tf captcha store", 2)
ID = re.compile(r"[A-Za-z0-9_-]{43}")
FOREVER_SECONDS = 10 * 365 * 86400
ADDRESS_HASH_LENGTH = 24
_SHORTEST_SECRET = 16


def read_secret() -> str:
    """What a site's own server shows to verify a token. It is also the key of `client_id`."""
    secret = os.environ.get("TPGN_CAPTCHA_SECRET", "").strip()
    if len(secret) < _SHORTEST_SECRET:
        fault = f"has under {_SHORTEST_SECRET} characters" if secret else "is not set"
        raise TpgnError(
            f"TPGN_CAPTCHA_SECRET {fault}. Run `export TPGN_CAPTCHA_SECRET=$(openssl rand -hex "
            "32)`, and give your site's server the same value."
        )
    return secret


def address_hash(address: str) -> str:
    """Never store it: there are few enough addresses to try them all."""
    return _digest(address).hex()[-ADDRESS_HASH_LENGTH:]


def client_id(secret: str, hashed_address: str) -> str:
    """What the store calls a client. Without the secret, it leads to no address."""
    return hmac.digest(_bytes(secret), _bytes(hashed_address), "sha256").hex()[:32]


def new_id(seed: str = "") -> str:
    """Random, or else the same for the same secret seed."""
    content = _digest(f"id:{seed}") if seed else secrets.token_bytes(32)
    return base64.urlsafe_b64encode(content).decode().rstrip("=")


def key(kind: str, identifier: str) -> str:
    """Whoever reads the store finds no token that they could spend."""
    return f"{kind}:{_digest(identifier).hex()}"


def dump(state: dict[str, Any]) -> str:
    return json.dumps(state | FORMAT.stamp({}))


def load(stored: str) -> dict[str, Any]:
    return FORMAT.parse(stored, Path("a record in the store"))


def _digest(text: str) -> bytes:
    return hashlib.sha256(_bytes(text)).digest()


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
