"""Ids and names. An id is safe as a NATS subject token and in a URL."""

import ipaddress
import re
from collections.abc import Container
from typing import Annotated

from msgspec import Meta

from scheduler_svc.model import limits
from scheduler_svc.model.errors import Invalid

_ID = r"[A-Za-z0-9_-]{1,128}"
ANY_PEER = ANY = "*"  # in place of a peer, or of a resource's id

# `$` also matches before a final newline, which the look-ahead rules out.
Id = Annotated[str, Meta(pattern=rf"^{_ID}$(?!\n)")]
ResourceName = Annotated[str, Meta(pattern=rf"^({_ID}|\*)/({_ID}|\*)$(?!\n)", description="PEER/RESOURCE")]
OwnResource = Annotated[
    str, Meta(pattern=rf"^({_ID}/)?{_ID}$(?!\n)", description="RESOURCE, or PEER/RESOURCE of this peer")
]
Text = Annotated[str, Meta(max_length=limits.TEXT)]
Label = Annotated[str, Meta(min_length=1, max_length=limits.TEXT)]
Priority = Annotated[int, Meta(ge=0, le=100)]

is_id = re.compile(_ID).fullmatch


def require_id(text: str, field: str) -> str:
    if not is_id(text):
        raise Invalid(f"`{field}` must be 1 to 128 letters, digits, `-` or `_`: got {text[:140]!r}")
    return text


def to_id(name: str, taken: Container[str]) -> str:
    """An unused id for a name from a cluster, which may have dots or be too long."""
    key = re.sub(r"[^A-Za-z0-9_-]", "-", name)[:120]
    while key in taken:
        key += "_"
    return key


def peer_of(resource: str) -> str:
    return resource.partition("/")[0]


def with_peer(resource: str, peer: str) -> str:
    """The name with `peer` in place of `*`."""
    return peer + resource[1:] if resource.startswith(ANY) else resource


def own_resource(name: str, peer_id: str) -> str:
    """The id in RESOURCE or PEER/RESOURCE, where PEER must be this peer."""
    peer, _, resource_id = name.rpartition("/")
    if peer not in ("", peer_id):
        raise Invalid(f"`resource` is {name}, but this peer is {peer_id}, and decides only over its own")
    return resource_id


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
