"""Who a request comes from: which site's page, and which client behind which proxies."""

import ipaddress
import urllib.parse
from collections.abc import Iterable

import flask

from tpgn_tf.errors import TpgnError

_DEFAULT_PORTS = {"http": 80, "https": 443}
_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


class Visitors:
    """The origins whose pages may show the widget, and the proxies whose word is believed."""

    def __init__(self, origins: Iterable[str] = (), proxies: Iterable[str] = ()) -> None:
        self._origins = set(map(_origin, origins))
        try:
            self._proxies = [ipaddress.ip_network(proxy, strict=False) for proxy in proxies]
        except ValueError as error:
            raise TpgnError(
                f"`trusted_proxies`: {error}. List addresses or networks, as 127.0.0.1,10.0.0.0/8."
            ) from None

    def allows(self, request: flask.Request) -> bool:
        """Whether the request is from our own page, from an allowed one, or from no page at all."""
        origin = request.headers.get("Origin")
        return (
            origin is None
            or origin in self._origins
            or origin.partition("://")[2] == request.host
            or request.headers.get("Sec-Fetch-Site") == "same-origin"  # A proxy may rewrite Host.
        )

    def client(self, request: flask.Request) -> str:
        """The address to count challenges against. An IPv6 client can choose from a whole /64."""
        # Each proxy appends the address that it heard from, so only the right end can be believed.
        forwarded = request.headers.get("X-Forwarded-For", "").split(",")
        address = _address(request.remote_addr or "")
        while address and forwarded and any(address in network for network in self._proxies):
            if (earlier := _address(forwarded.pop())) is None:
                break
            address = earlier
        if isinstance(address, ipaddress.IPv6Address):
            return str(ipaddress.IPv6Network((int(address), 64), strict=False))
        return str(address)


def hostname(request: flask.Request) -> str:
    """The name of the site on whose page the challenge is shown."""
    try:
        url = urllib.parse.urlsplit(request.headers.get("Origin") or f"//{request.host}")
        return (url.hostname or "")[:253]
    except ValueError:
        return ""


def _origin(text: str) -> str:
    """Spells an origin as a browser does."""
    try:
        url = urllib.parse.urlsplit(text.strip().lower())
        host = (url.hostname or "").encode("idna").decode()
        port = "" if url.port in (None, _DEFAULT_PORTS.get(url.scheme)) else f":{url.port}"
        if url.scheme in _DEFAULT_PORTS and host and "*" not in host and url.path in ("", "/"):
            return f"{url.scheme}://{f'[{host}]' if ':' in host else host}{port}"
    except ValueError:
        pass
    raise TpgnError(
        f"`allowed_origins`: {text!r} is not an origin. Write each as https://www.example.org, "
        "with no path and no wildcard."
    )


def _address(text: str) -> _Address | None:
    """Reads an address, which some proxies write with its port."""
    text = text.strip()
    if text.startswith("[") or text.count(":") == 1:
        text = text[1:].partition("]")[0] if text.startswith("[") else text.partition(":")[0]
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
