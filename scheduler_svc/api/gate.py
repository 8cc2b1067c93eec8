"""Who may call. With no authentication, that is anyone on this machine, and no web page from elsewhere."""

import ipaddress
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import urlsplit

from scheduler_svc.model.caller import DEFAULT_PROJECT, Caller, Role
from scheduler_svc.model.errors import Forbidden

LOCAL_ADMIN = Caller(DEFAULT_PROJECT, Role.ADMIN)


def admit(headers: Mapping[bytes, bytes]) -> Caller:
    """A foreign Host is a page that has rebound its name to this machine. A foreign Origin is any page."""
    host = headers.get(b"host", b"localhost").decode("latin-1")
    if not _names_loopback(host):
        raise Forbidden(f"The `Host` {host[:100]!r} is not this machine, and no authentication is set up")
    origin = headers.get(b"origin", b"").decode("latin-1")
    if origin and origin.partition("://")[2] != host:
        raise Forbidden(f"The `Origin` {origin[:100]!r} is not allowed")
    return LOCAL_ADMIN


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=64)
def _names_loopback(authority: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{authority}").hostname or "")
    except ValueError:
        return False
