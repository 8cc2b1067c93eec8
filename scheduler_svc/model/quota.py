"""Limits on what a project or a peer may book of this peer's capacity."""

from typing import Annotated

from msgspec import Meta

from scheduler_svc.model.codec import Input, Message, view_of
from scheduler_svc.model.names import OwnResource, Priority
from scheduler_svc.model.quantities import Numbers, Quantities
from scheduler_svc.model.time import Seconds

OTHER_PEERS = "peers"

Subject = Annotated[str, Meta(pattern=r"^((project|peer):[A-Za-z0-9_-]{1,128}|peers)$(?!\n)")]


class Quota(Input, frozen=True, kw_only=True):
    """`subject` is `project:NAME`, `peer:NAME`, or `peers` for all other peers together."""

    subject: Subject
    resource: OwnResource | None = None
    max_concurrent: Quantities = {}
    max_duration_s: Seconds | None = None
    max_priority: Priority | None = None


@view_of(Quota)
class QuotaView(Message, frozen=True, kw_only=True):
    """`in_use` is what is booked or held at this moment, in the dimensions of `max_concurrent`."""

    id: str
    subject: str
    resource: str | None = None
    max_concurrent: Numbers = {}
    max_duration_s: int | None = None
    max_priority: int | None = None
    in_use: Numbers = {}
    etag: str | None = None
    warnings: list[str] = []
