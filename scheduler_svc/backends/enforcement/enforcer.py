"""The back end for a cluster: it keeps the reservations that the ledger wants, and notes how each stands.

A confirmed booking that the cluster cannot hold moves to other nodes if it has not started, and is otherwise
*at risk*. It is never ended for that. For one that is only prepared, the same note refuses the confirmation.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

import structlog
from msgspec import Struct

from scheduler_svc.backends.enforcement.cluster import Cluster, NotConnected, Rejected, Reservation, Survey
from scheduler_svc.backends.enforcement.outside import Outside
from scheduler_svc.backends.enforcement.reservations import NOBODY, Reservations, Wanted, resources_on
from scheduler_svc.backends.interface import Difference, Down, Facts
from scheduler_svc.grouping import grouped
from scheduler_svc.ledger.log import Commit, Ledger
from scheduler_svc.ledger.records import Record
from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.ledger.records.site import OutsideUse
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model import limits
from scheduler_svc.model.backend import BackendKind, Enforcement
from scheduler_svc.model.booking import Booking, BookingState, number_of
from scheduler_svc.model.caller import Act
from scheduler_svc.model.protocol import Binding
from scheduler_svc.model.time import FOREVER
from scheduler_svc.owner.bindings import note_bindings
from scheduler_svc.owner.relocation import relocate

MOST_WRITES = 64  # of each stage in one round, so that a backlog does not delay a confirmation for long
SOON_S = 0.5  # until the next round, while the cluster is settling
RETRY_AFTER_S = 10  # for a reservation that was firmly refused
SILENCE_S = 15  # once the cluster has not answered for this long, what it held is at risk
MOST_MOVES = 3  # of one reservation, away from nodes that refuse it
DEFERRED = "it runs, so the cluster follows only after the change"

log = structlog.get_logger()


class _Refusal(Struct, frozen=True):
    """A confirmed booking's first refusal is not `firm`: the reservation in its way may be about to move."""

    reservation: Reservation
    error: Rejected
    firm: bool
    retry_at: float


class _Trouble(Struct, frozen=True):
    detail: str
    to_move: list[Booking] = []  # that would be better off on other nodes


class Enforcer:
    def __init__(
        self, kind: BackendKind, cluster: Cluster, ledger: Ledger, report_now: Callable[[], Awaitable[None]]
    ) -> None:
        self.kind = kind
        self.cluster = cluster
        self._ledger = ledger
        self._report_now = report_now
        self._reservations = Reservations(kind)
        self._survey = Survey(nodes={})
        self._wanted: dict[str, Wanted] = {}
        self._unmended: set[str] = set()
        self._refusals: dict[str, _Refusal] = {}
        self._tried: dict[str, list[set[str]]] = {}  # by reservation: the instances of each refused try
        self._compared_at = 0
        self._backlog = False
        self._silent_since: float = FOREVER

    @property
    def facts(self) -> Facts:
        return self._survey.facts

    @property
    def in_use(self) -> bool:
        return not isinstance(self.cluster, NotConnected) or bool(resources_on(self._ledger.state, self.kind))

    def is_concerned(self, commit: Commit) -> bool:
        if commit.full or any(change.table == "resources" for change in commit.changes):
            return True
        resources = resources_on(self._ledger.state, self.kind)

        def reserved(record: Record | None) -> list[Booking]:
            bookings = record.bookings if isinstance(record, OwnedBookings) else ()
            return [b for b in bookings if b.state is not BookingState.DRAFT and b.resource_id in resources]

        return bool(resources) and any(reserved(each.old) != reserved(each.new) for each in commit.changes)

    async def probe(self) -> None:
        self._survey = await self.cluster.survey({}, self._ledger.now())

    async def compare(self) -> list[list[Difference]]:
        """What makes room comes first, and then what somebody waits for."""
        state, now = self._ledger.state, self._ledger.now()
        self._wanted = self._reservations.wanted(state, now)
        wanted = {n: each.reservation for n, each in self._wanted.items() if each.reservation.grant != NOBODY}
        self._survey = survey = await self.cluster.survey(wanted, now)
        self._unmended = {name for name in wanted if survey.held.get(name, "missing")}
        self._refusals = {n: each for n, each in self._refusals.items() if n in self._unmended}
        self._tried = {name: each for name, each in self._tried.items() if name in wanted}
        self._compared_at, self._backlog = now, False

        # A store that has just been restored may yet learn of more bookings.
        leftovers = [] if state.recovering else sorted(survey.held.keys() - wanted.keys())
        urgent = sorted(self._unmended, key=lambda n: (self._wanted[n].confirmed, wanted[n].start, n))
        stages = [
            [Difference(f"{name} is not in the ledger", partial(self._release, name)) for name in leftovers],
            [self._difference(name, survey.held[name]) for name in urgent if name in survey.held],
            [self._difference(name, "it is missing") for name in urgent if name not in survey.held],
        ]
        return list(map(self._limited, stages))

    async def conclude(self, down: Down | None) -> float:
        ledger = self._ledger
        if down:
            self._silent_since = min(self._silent_since, ledger.clock.monotonic())
            self._wanted = self._reservations.wanted(ledger.state, ledger.now())
            await self._note({name: self._in_silence(each, down) for name, each in self._wanted.items()})
            return FOREVER
        self._silent_since = FOREVER
        outside = Outside(self._survey, self._reservations.resources, ledger.now())
        changes = outside.changes(ledger.state)
        await ledger.execute_each(lambda tx, key: _note_outside(tx, key, changes[key]), changes)
        troubles = self._troubles(outside)
        moved = await self._move(troubles)
        notes = {name: self._standing(name, troubles.get(name), name in moved) for name in self._wanted}
        await self._note(notes)
        return self._next_round_s()

    async def close(self) -> None:
        await self.cluster.close()

    # Mend

    def _difference(self, name: str, how: str | None) -> Difference:
        wanted, refusal = self._wanted[name], self._refusal(name)
        what = f"{name}, of the scheduling {wanted.scheduling_id}: {how}"
        if refusal and wanted.confirmed and self._ledger.clock.monotonic() < refusal.retry_at:
            return Difference(f"{what}, and was refused: {refusal.error.reason}")
        return Difference(what, partial(self._reserve, wanted))

    def _limited(self, stage: list[Difference]) -> list[Difference]:
        mended = [each for each in stage if each.mend]
        self._backlog |= len(mended) > MOST_WRITES
        later = [Difference(each.what) for each in mended[MOST_WRITES:]]
        return [*mended[:MOST_WRITES], *later, *(each for each in stage if not each.mend)]

    async def _reserve(self, wanted: Wanted) -> None:
        name, now = wanted.reservation.name, self._ledger.clock.monotonic()
        try:
            await self.cluster.reserve(wanted.reservation, self._ledger.now())
        except Rejected as error:
            firm = not wanted.confirmed or bool(self._refusal(name))
            retry_at = now + (RETRY_AFTER_S if firm else 0)
            self._refusals[name] = _Refusal(wanted.reservation, error, firm, retry_at)
        else:
            self._unmended.discard(name)
            self._refusals.pop(name, None)

    async def _release(self, name: str) -> None:
        try:
            await self.cluster.release(name)
        except Rejected as error:
            log.warning("a reservation could not be removed", backend=self.kind, cause=error.reason)

    def _refusal(self, name: str) -> _Refusal | None:
        """The last refusal, unless the reservation has changed since."""
        refusal = self._refusals.get(name)
        return refusal if refusal and refusal.reservation == self._wanted[name].reservation else None

    # Conclude

    def _troubles(self, outside: Outside) -> dict[str, _Trouble]:
        """By reservation. A booking that is only prepared is no risk to those that are confirmed."""
        names = {b.id: name for name, each in self._wanted.items() for b in each.bookings}
        bookings = (booking for each in self._wanted.values() for booking in each.bookings)
        troubles: dict[str, _Trouble] = {}
        for place, own in grouped(bookings, lambda b: (b.resource_id, b.instance)).items():
            confirmed = [booking for booking in own if booking.state is BookingState.CONFIRMED]
            risks = list(outside.risks(*place, confirmed))
            if len(confirmed) < len(own):
                risks += [each for each in outside.risks(*place, own) if each[0] not in confirmed]
            for booking, why in risks:
                troubles.setdefault(names[booking.id], _Trouble(why, [])).to_move.append(booking)
        for name, each in self._wanted.items():
            if each.reservation.grant == NOBODY:
                troubles[name] = _Trouble("its user has no grant on the resource any more")
            elif (refusal := self._refusal(name)) and refusal.firm:
                may_move = refusal.error.of_nodes and len(self._tried.get(name, ())) < MOST_MOVES
                to_move = troubles[name].to_move if name in troubles else each.bookings * may_move
                troubles[name] = _Trouble(f"{self.kind.title()} refuses it: {refusal.error.reason}", to_move)
        return troubles

    async def _move(self, troubles: dict[str, _Trouble]) -> set[str]:
        """Returns the reservations that have moved. Those of a scheduling move together, or not at all."""
        now = self._ledger.now()
        movable = [
            name
            for name, trouble in troubles.items()
            if trouble.to_move and self._wanted[name].confirmed and self._wanted[name].first.start > now
        ]
        together: dict[tuple[int, str, str], list[str]] = {}  # sorted, the highest priority moves first
        for name in movable:
            first = self._wanted[name].first
            together.setdefault((-first.priority, first.group, first.resource_id), []).append(name)

        async def move(resource_id: str, names: list[str]) -> list[str]:
            to_move = [booking for name in names for booking in troubles[name].to_move]
            avoid = {instance for name in names for each in self._tried.get(name, ()) for instance in each}
            why = troubles[names[0]].detail[: limits.TEXT]
            moved = await self._ledger.execute(lambda tx: _relocate(tx, resource_id, to_move, avoid, why))
            gone = [name for name in names if troubles[name].to_move[0].id in moved]
            for name in filter(self._refusal, gone):
                self._tried.setdefault(name, []).append({b.instance for b in troubles[name].to_move})
            return gone

        found = await asyncio.gather(*(move(key[2], together[key]) for key in sorted(together)))
        return {name for names in found for name in names}

    def _standing(self, name: str, trouble: _Trouble | None, moved: bool) -> Binding | None:
        """None where this round has learned nothing."""
        wanted = self._wanted[name]
        if wanted.deferred and (wanted.only_gives_back or not trouble):
            return self._binding(wanted, Enforcement.PENDING, DEFERRED)
        if trouble and moved:
            return self._binding(wanted, Enforcement.PENDING, f"It has moved, as {trouble.detail}")
        if trouble:
            return self._binding(wanted, Enforcement.AT_RISK, trouble.detail)
        return None if name in self._unmended else self._binding(wanted, Enforcement.ENFORCED)

    def _in_silence(self, wanted: Wanted, down: Down) -> Binding | None:
        """The note while the cluster is down. What it never held stays pending until its start."""
        was = wanted.noted.enforcement if wanted.noted else Enforcement.PENDING
        is_long = self._ledger.clock.monotonic() >= self._silent_since + SILENCE_S
        matters = was is Enforcement.ENFORCED or wanted.reservation.start <= self._ledger.now()
        if wanted.confirmed and is_long and matters and was is not Enforcement.AT_RISK:
            return self._binding(wanted, Enforcement.AT_RISK, down.detail)
        return None if wanted.noted else self._binding(wanted, Enforcement.PENDING, down.detail)

    def _binding(self, wanted: Wanted, enforcement: Enforcement, detail: str | None = None) -> Binding:
        return Binding(
            numbers=[number_of(booking) for booking in wanted.bookings],
            enforcement=enforcement,
            detail=detail and detail[: limits.TEXT],
            access=self.cluster.access(wanted.reservation),
            worked=self._worked(wanted, enforcement),
        )

    def _worked(self, wanted: Wanted, enforcement: Enforcement) -> bool | None:
        """Whether work has run in it, if a check-in is asked for. Only an enforced one can be a no-show."""
        within_s = self._reservations.resources[wanted.first.resource_id].offer.checkin_within_s
        if not within_s or not wanted.confirmed or self._compared_at < wanted.reservation.start:
            return None
        if wanted.reservation.name in self._survey.working or (wanted.noted and wanted.noted.worked):
            return True
        is_due = wanted.reservation.start + within_s <= self._compared_at
        return False if is_due and enforcement is Enforcement.ENFORCED else None

    async def _note(self, notes: dict[str, Binding | None]) -> None:
        news: dict[tuple[str, int], dict[str, Binding]] = {}
        for name, binding in notes.items():
            if binding and binding != (wanted := self._wanted[name]).noted:
                news.setdefault((wanted.first.group, wanted.first.generation), {})[name] = binding

        async def note(key: tuple[str, int]) -> None:
            await self._ledger.execute(lambda tx: note_bindings(tx, *key, news[key]))

        await asyncio.gather(*map(note, news))
        await self._report_now()

    def _next_round_s(self) -> float:
        """Each start and end gets a round, as Kubernetes does not act on times by itself."""
        if self._backlog or any(not each.firm for each in self._refusals.values()):
            return 0
        now = self._ledger.clock()
        times = (time for each in self._wanted.values() for time in (each.first.start, each.first.end))
        soonest = min((time for time in times if time > self._compared_at), default=FOREVER)
        return min(soonest - now, SOON_S if self._survey.settling else FOREVER)


def _note_outside(tx: Transaction, key: str, use: OutsideUse | None) -> None:
    """The resource may have changed since the survey."""
    resource_id, _, instance = key.partition("/")
    if use and tx.backend(resource_id) and instance in tx.resources[resource_id].offer.capacities:
        tx.outside.put(key, use)
    else:
        tx.outside.delete(key)


def _relocate(
    tx: Transaction, resource_id: str, bookings: list[Booking], avoid: set[str], why: str
) -> set[str]:
    """Returns the ids of those that have moved. Bookings that have changed since the survey stay."""
    if any(tx.planner.bookings.get(booking.id) != booking for booking in bookings):
        return set()
    return {
        booking.id
        for booking in relocate(
            tx, resource_id, off=avoid, bookings=bookings, act=Act.of_peer(tx.peer_id, why)
        ).moved
    }
