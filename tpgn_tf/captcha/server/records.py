"""How challenges and tokens are named and written in the store."""

import base64
import hashlib
import json
import re
import secrets
from pathlib import Path
from typing import Any

from tpgn_tf.captcha.server.store import FORMAT

ID = re.compile(r"[A-Za-z0-9_-]{43}")


def new_id(seed: str = "") -> str:
    """Random, or else the same for the same secret seed."""
    content = _digest(f"id:{seed}") if seed else secrets.token_bytes(32)
    return base64.urlsafe_b64encode(content).decode().rstrip("=")


def key(kind: str, secret: str) -> str:
    """Whoever reads the store finds no token that they could spend."""
    return f"{kind}:{_digest(secret).hex()}"


def dump(state: dict[str, Any]) -> str:
    return json.dumps(FORMAT.stamp(state))


def load(stored: str) -> dict[str, Any]:
    return FORMAT.parse(stored, Path("a record in the store"))


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="backslashreplace")).digest()
