"""A cluster that can hold capacity for somebody. Amounts are millicores, bytes and counts."""

from collections.abc import Mapping
from typing import Protocol

from msgspec import Struct

from scheduler_svc.backends.interface import Down, Facts
from scheduler_svc.model.backend import Grant
from scheduler_svc.model.quantities import Amounts
from scheduler_svc.model.time import FOREVER


class Reservation(Struct, frozen=True, kw_only=True):
    """The bookings of one scheduling that are on one resource over the same time."""

    name: str  # 20 hexadecimal digits, which stay the same when it is moved, extended or resized
    start: int
    end: int  # may be FOREVER
    nodes: dict[str, Amounts]  # by the cluster's name for each
    whole: frozenset[str]  # those of which all that is offered is booked
    grant: Grant


class Busy(Struct, frozen=True, kw_only=True):
    """What the cluster uses of a node by itself."""

    what: str  # such as "job 17". It is unique on the node, users may read it, and it names nobody
    node: str
    start: int = 0
    end: int = FOREVER
    amounts: Amounts | None = None  # None for the whole node


class Survey(Struct, frozen=True, kw_only=True):
    nodes: dict[str, Amounts]  # what each has for bookings. A dimension that is left out is not judged
    down: dict[str, str] = {}  # nodes that take no work, each with a word for its state, such as "drained"
    busy: list[Busy] = []
    held: dict[str, str | None] = {}  # this peer's reservations by name: how each differs, or None
    working: frozenset[str] = frozenset()  # the reservations in which a job or a pod runs
    settling: bool = False  # something is under way that the next survey should come soon for
    facts: Facts = Facts()


class Rejected(Exception):
    """The cluster works, and refuses a reservation. Users may read the reason."""

    def __init__(self, reason: str, *, of_nodes: bool = False) -> None:
        super().__init__(reason)
        self.reason = reason
        self.of_nodes = of_nodes  # whether the cause is these nodes, so that others may do


class Cluster(Protocol):
    """Calls raise `Down` when it cannot be used. Each may be repeated, or cut off at any point."""

    def access(self, reservation: Reservation) -> dict[str, str]:
        """What its user needs to get in."""

    async def survey(self, wanted: Mapping[str, Reservation], now: int) -> Survey:
        """It writes nothing, and makes a number of calls that does not grow with the reservations."""

    async def reserve(self, reservation: Reservation, now: int) -> None:
        """Create it, or mend what the last survey found. Raises `Rejected`."""

    async def release(self, name: str) -> None:
        """End it and all that runs in it. If that takes time, the next survey lists it again."""

    async def close(self) -> None: ...


class NotConnected:
    """Stands in for a cluster that resources name, while the service runs without it."""

    def __init__(self, detail: str) -> None:
        self._detail = detail

    def access(self, reservation: Reservation) -> dict[str, str]:
        return {}

    async def survey(self, wanted: Mapping[str, Reservation], now: int) -> Survey:
        raise Down(self._detail)

    async def reserve(self, reservation: Reservation, now: int) -> None:
        raise Down(self._detail)

    async def release(self, name: str) -> None:
        raise Down(self._detail)

    async def close(self) -> None:
        pass
