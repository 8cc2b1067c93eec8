"""The reservations that the ledger wants of a cluster.

The bookings of one scheduling on one resource over the same time make one reservation, which keeps its name
when it is moved, extended or resized. A hold has none. While a change is being decided, the cluster holds the
changed bookings, unless that would take something from one that runs.
"""

from collections import Counter
from collections.abc import Iterator
from hashlib import blake2b

from msgspec import Struct, structs

from scheduler_svc.backends.enforcement.cluster import Reservation
from scheduler_svc.grouping import grouped
from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.ledger.records.site import StoredResource
from scheduler_svc.ledger.state import LedgerState
from scheduler_svc.model.backend import BackendKind, Enforcement, Grant
from scheduler_svc.model.booking import Booking, BookingState, number_of
from scheduler_svc.model.protocol import Binding
from scheduler_svc.planning.fit import lacking

NOBODY = Grant()


class Wanted(Struct, frozen=True):
    """A reservation, the bookings that it stands for, and what was last noted of it."""

    reservation: Reservation
    scheduling_id: str
    bookings: list[Booking]
    noted: Binding | None
    deferred: Reservation | None = None  # what takes its place once a change is decided

    @property
    def only_gives_back(self) -> bool:
        return self.deferred is not None and not _has_less(self.reservation, self.deferred)

    @property
    def first(self) -> Booking:
        return self.bookings[0]

    @property
    def confirmed(self) -> bool:
        return self.first.state is BookingState.CONFIRMED


class Reservations:
    """Only the records that have changed since the last round are read again."""

    def __init__(self, kind: BackendKind) -> None:
        self.resources: dict[str, StoredResource] = {}
        self._kind = kind
        self._known: dict[str, tuple[OwnedBookings, list[Wanted]]] = {}

    def wanted(self, state: LedgerState, now: int) -> dict[str, Wanted]:
        """By name. While a change is being decided, the changed bookings are wanted, unless refused."""
        if (resources := resources_on(state, self._kind)) != self.resources:
            self._known = {}
        self.resources, known, self._known = resources, self._known, {}
        for key, owned in state.owned.items() if resources else ():
            last = known.get(key)
            is_same = last and last[0] is owned
            self._known[key] = last if last and is_same else (owned, list(self._of(state.peer_id, owned)))
        found: dict[str, Wanted] = {}
        for each in (each for _, listed in self._known.values() for each in listed):
            standing = found.get(name := each.reservation.name)
            if standing and _would_stop_work(standing.reservation, each.reservation, now):
                found[name] = structs.replace(
                    each, reservation=standing.reservation, deferred=each.reservation
                )
            elif each.reservation.end > now:
                found[name] = each
        return found

    def _of(self, peer_id: str, owned: OwnedBookings) -> Iterator[Wanted]:
        for generation, bookings in sorted(grouped(owned.bookings, lambda each: each.generation).items()):
            terms = owned.terms_of(generation)
            noted = terms.bindings
            if bookings[0].state is BookingState.DRAFT or any(each.replaces for each in bookings):
                continue
            refused = any(each.enforcement is Enforcement.AT_RISK for each in noted.values())
            if refused and bookings[0].state is BookingState.PREPARED:
                continue
            here = (each for each in bookings if each.resource_id in self.resources)
            for (resource_id, occurrence), own in grouped(
                here, lambda b: (b.resource_id, b.occurrence)
            ).items():
                resource = self.resources[resource_id]
                assert resource.backend
                grant = resource.backend.grant(peer_id, owned.coordinator, owned.project)
                for rank, together in _together(
                    own, terms.items, is_resized=occurrence in terms.resized
                ).items():
                    name = _name(peer_id, owned.group, resource_id, occurrence, rank)
                    reservation = _reservation(name, together, resource, grant)
                    yield Wanted(reservation, owned.scheduling_id, together, noted.get(name))


def resources_on(state: LedgerState, kind: BackendKind) -> dict[str, StoredResource]:
    records = state.resources.records
    return {key: each for key, each in records.items() if each.backend and each.backend.kind is kind}


def _would_stop_work(standing: Reservation, changed: Reservation, now: int) -> bool:
    """Such a change reaches the cluster only once it is decided, as an abort could not undo it."""
    return standing.start <= now and _has_less(changed, standing)


def _has_less(one: Reservation, other: Reservation) -> bool:
    """Whether `one` has less than `other` of some node, or ends sooner."""
    smaller = any(lacking(one.nodes.get(node, {}), amounts) for node, amounts in other.nodes.items())
    return smaller or one.end < other.end


def _together(bookings: list[Booking], items: int, *, is_resized: bool) -> dict[int, list[Booking]]:
    """The bookings of each reservation, by a number that goes into its name.

    A change must leave that number as it is, or jobs would lose their reservation. Each of a flexible plan's
    `items` can move alone, so each has its own. A resized step has one, for the bookings at its last size.
    """
    if items:
        return grouped(bookings, lambda booking: number_of(booking) % items)
    if is_resized:
        end = max(each.end for each in bookings)
        return {0: [each for each in bookings if each.end == end]}
    by_time = grouped(bookings, lambda booking: (booking.start, booking.end))
    return {rank: by_time[times] for rank, times in enumerate(sorted(by_time))}


def _name(*parts: object) -> str:
    return blake2b(repr(parts).encode(), digest_size=10).hexdigest()


def _reservation(
    name: str, bookings: list[Booking], resource: StoredResource, grant: Grant | None
) -> Reservation:
    nodes, whole = {}, set()
    for instance, own in grouped(bookings, lambda booking: booking.instance).items():
        amounts = dict(sum((Counter(booking.demand) for booking in own), Counter[str]()))
        nodes[resource.node_of(instance)] = amounts
        if all(amounts.get(key, 0) >= n for key, n in resource.offer.capacities.get(instance, {}).items()):
            whole.add(resource.node_of(instance))
    start, end = min(each.start for each in bookings), bookings[0].end
    return Reservation(
        name=name, start=start, end=end, nodes=nodes, whole=frozenset(whole), grant=grant or NOBODY
    )
