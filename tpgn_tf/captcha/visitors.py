"""Who a request comes from: which site's page, and which client behind which proxies."""

import ipaddress
import urllib.parse
from collections.abc import Iterable

import flask

from tpgn_tf.captcha import web
from tpgn_tf.errors import TpgnError

# No visitor on the internet connects from these, so a proxy there is the site's own.
PRIVATE_NETWORKS = (
    "127.0.0.0/8",
    "::1",
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "fc00::/7",
)

_LOCAL_NAMES = ("localhost", "127.0.0.1", "::1")
_PRIVATE = list(map(ipaddress.ip_network, PRIVATE_NETWORKS))
_PROXY_HEADERS = ("Forwarded", "Via", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP")
_DEFAULT_PORTS = {"http": 80, "https": 443}
_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


class Visitors:
    """The origins whose pages may show the widget, and the proxies whose word is believed."""

    def __init__(self, origins: Iterable[str] = (), proxies: Iterable[str] = PRIVATE_NETWORKS):
        self._origins, self._log = set(map(_origin, origins)), web.ThrottledLog()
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

    def client(self, request: flask.Request) -> str | None:
        """The address to count challenges against, or None if a proxy of the site's hides it.

        Counting against the proxy's own address would let one bot lock everyone out.

        Raises:
          Refusal: A public address that is not trusted says that it is a proxy. A bot can say so
            too, so it can be neither believed nor left uncounted.
        """
        if (peer := _address(request.remote_addr or "")) is None:
            return None
        forwarded = request.headers.get("X-Forwarded-For")
        if forwarded and self._trusts(peer):
            # Each proxy appends the address that it heard from, so only the right end is believed.
            for address in map(_address, reversed(forwarded.split(","))):
                if address is None or not self._trusts(address):
                    break
            if address:
                return _network(address)
        elif forwarded and not any(peer in network for network in _PRIVATE):
            self._log.warn(
                f"refused a request that {peer} forwarded. If that is your proxy, add it to "
                "`trusted_proxies`."
            )
            raise web.Refusal(403, "proxy-not-trusted", "This proxy is not a trusted one.")
        elif not self._is_proxy(request, peer):
            return _network(peer)
        fix = "Have it append to X-Forwarded-For"
        self._log.warn(
            f"the proxy at {peer} hides visitors' addresses, so only the proof of work slows a "
            f"bot. {fix if self._trusts(peer) else 'Add it to `trusted_proxies`'}."
        )
        return None

    def is_local(self, request: flask.Request) -> bool:
        """Whether the request began on this machine."""
        peer = _address(request.remote_addr or "")
        if not (peer and peer.is_loopback) or "X-Forwarded-For" in request.headers:
            return False
        return not self._is_proxy(request, peer)

    def _trusts(self, address: _Address) -> bool:
        return any(address in network for network in self._proxies)

    def _is_proxy(self, request: flask.Request, peer: _Address) -> bool:
        """We speak plain HTTP, which an HTTPS page cannot call, nor a visitor reach on loopback."""
        if not any(peer in network for network in _PRIVATE) and not self._trusts(peer):
            return False
        return (
            any(header in request.headers for header in _PROXY_HEADERS)
            or (request.origin or "").startswith("https:")
            or (peer.is_loopback and hostname(request) not in _LOCAL_NAMES)
        )


def client_at(text: str) -> str | None:
    """What `Visitors.client` gives for a visitor at this address, or None if it is no address."""
    address = _address(text)
    return _network(address) if address else None


def _network(address: _Address) -> str:
    """An IPv6 client can choose from a whole /64."""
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
