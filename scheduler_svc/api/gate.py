"""Which web pages may call, and where a request carries its token."""

from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import urlsplit

from scheduler_svc.model.errors import Forbidden
from scheduler_svc.model.names import is_loopback
from scheduler_svc.peer import Peer

Headers = Mapping[bytes, bytes]


def require_origin(peer: Peer, headers: Headers) -> None:
    """A foreign Origin is any other page. A foreign Host is one that has rebound its name to this machine."""
    host = headers.get(b"host", b"localhost")
    if not _names_loopback(host) and not peer.authenticator.required:
        name = host[:100].decode("latin-1")
        raise Forbidden(f"The `Host` {name!r} is not this machine, and no authentication is set up")
    if (origin := headers.get(b"origin")) and origin.partition(b"://")[2] != host:
        name = origin[:300].decode("latin-1")
        if name not in peer.settings.origins:
            raise Forbidden(f"The `Origin` {name!r} is not among those of `--cors-origin`")


def bearer(headers: Headers) -> str:
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    return token.strip().decode("latin-1") if scheme.lower() == b"bearer" else ""


@lru_cache(maxsize=64)
def _names_loopback(authority: bytes) -> bool:
    try:
        return is_loopback(urlsplit(f"//{authority.decode()}").hostname or "")
    except ValueError:
        return False
