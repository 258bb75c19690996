"""Who may read the page, and who may write marks."""

import getpass
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from starlette.requests import Request

from broker.support.errors import BrokerError

DEFAULT_USER_HEADER = "X-Forwarded-User"
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


class Access:
    def __init__(
        self, host: str, allowed_hosts: Iterable[str], trusted_proxies: Iterable[str], user_header: str
    ) -> None:
        self._names = {name.lower() for name in ("localhost", host, *allowed_hosts)}
        self._serves_loopback_only = _is_loopback(host)
        self._user_header = user_header
        try:
            self._proxies = [ip_network(proxy, strict=False) for proxy in trusted_proxies]
        except ValueError as error:
            raise BrokerError(f"a trusted proxy is an IP address, or a network such as 10.0.0.0/8: {error}") from None

    def may_read(self, request: Request) -> bool:
        """Another site can point its own name at this address and so read the page, but it cannot pose as a number."""
        name = _host_name(request)
        return name in self._names or _address(name) is not None

    def user(self, request: Request) -> str | None:
        """In whose name marks are written, or None for a visitor who may only read."""
        peer = _address(request.client.host if request.client else "")
        if peer and any(peer in network for network in self._proxies):
            # Proxies send names as UTF-8, and Starlette reads every header as Latin-1.
            return request.headers.get(self._user_header, "").encode("latin-1").decode(errors="replace").strip() or None
        relayed = any(name in request.headers for name in _PROXY_HEADERS) or not _is_loopback(_host_name(request))
        return _local_user() if self._serves_loopback_only and not relayed else None


def is_from_own_page(request: Request) -> bool:
    """Browsers say where a request began, and no page can make them lie. Over plain HTTP they give only the origin."""
    if site := request.headers.get("sec-fetch-site"):
        return site == "same-origin"
    return request.headers.get("origin", "").partition("://")[2] == request.headers.get("host")


def _host_name(request: Request) -> str:
    with suppress(ValueError):
        return urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
    return ""


def _address(name: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        address = ip_address(name)
        return getattr(address, "ipv4_mapped", None) or address
    return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name == "localhost"


def _local_user() -> str:
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return getpass.getuser()
    return "local"
