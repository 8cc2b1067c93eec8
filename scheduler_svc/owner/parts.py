"""This peer's part of another peer's scheduling, which its admin may read and end by the scheduling's id."""

from msgspec import structs

from scheduler_svc.ledger import history
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.ledger.state import LedgerState, Transaction
from scheduler_svc.model.booking import BookingState, group_of
from scheduler_svc.model.caller import Act
from scheduler_svc.model.errors import NotFound
from scheduler_svc.model.price import to_text
from scheduler_svc.model.scheduling import Phase, SchedulingView, State
from scheduler_svc.model.time import FOREVER, to_end, to_time
from scheduler_svc.owner.bookings import expire_drafts, view_with_access
from scheduler_svc.owner.eviction import ENDED_BY_ADMIN, preempt
from scheduler_svc.planning.pricing import price_of
from scheduler_svc.store.interface import Search


async def find_part(ledger: Ledger, scheduling_id: str) -> OwnedBookings | None:
    state = ledger.state
    for owned in state.owned.values():
        if owned.scheduling_id == scheduling_id and owned.coordinator != state.peer_id:
            return owned if owned.as_it_ran() or owned.evictions else None
    for coordinator in [peer for peer in state.epochs if peer != state.peer_id]:
        if finished := await _last_finished(ledger, group_of(coordinator, scheduling_id)):
            return finished
    return None


async def _last_finished(ledger: Ledger, group: str) -> OwnedBookings | None:
    """The group's latest record in the history. It may have several, whose keys begin with the group."""
    table, found = ledger.state.owned, []
    async for _, owned in history.browse(ledger, table, Search(kind=table.name, after=group, limit=4)):
        if owned.group != group:
            break
        found.append(owned)
    return max(found, key=lambda owned: owned.turn, default=None)


def end_part(tx: Transaction, key: str, occurrence: int | None, act: Act) -> None:
    """End the part, or one occurrence of it. It counts as preempted, because only its user can cancel."""
    expire_drafts(tx)
    owned = tx.owned.get(key)
    bookings = [each for each in owned.bookings if occurrence in (None, each.occurrence)] if owned else []
    if occurrence is not None and not bookings:
        raise NotFound(f"{tx.peer_id} has no bookings of occurrence {occurrence}", code="no_occurrence")
    live = [booking for booking in bookings if booking.end > tx.now]
    preempt(tx, live, structs.replace(act, cause=ENDED_BY_ADMIN))


def view_part(state: LedgerState, owned: OwnedBookings, now: int) -> SchedulingView:
    """The part, shown as a scheduling. An owner does not know its name, project or revision.

    If no booking is left, it starts and ends at the time of its eviction.
    """
    bookings = sorted(owned.as_it_ran(), key=lambda booking: (booking.start, booking.id))
    evicted_at = min(now, max((each.at for each in owned.evictions), default=now))
    start = min((booking.start for booking in bookings), default=evicted_at)
    end = max((booking.end for booking in bookings), default=evicted_at)
    preempted_at = owned.preempted_at(bookings[-1]) if bookings else FOREVER
    views = [view_with_access(state, owned, booking, now) for booking in bookings]
    if any(booking.occurrence for booking in bookings):  # an owner has no other sign of a series
        views = [structs.replace(v, occurrence=b.occurrence) for v, b in zip(views, bookings, strict=True)]
    act = next(reversed(owned.evicted_by.values()), owned.moved_by)
    return SchedulingView(
        scheduling_id=owned.scheduling_id,
        coordinator=owned.coordinator,
        project=f"peer:{owned.coordinator}",
        state=_state(owned, now),
        phase=Phase.ENDED if end <= now else Phase.ACTIVE if start <= now else Phase.UPCOMING,
        revision=0,
        start=to_time(start),
        end=to_end(end),
        price=to_text(price_of(owned.billed() or bookings)),
        priority=max((booking.priority for booking in bookings), default=0),
        preempted_at=to_end(preempted_at if preempted_at <= end else FOREVER),
        by=act.by if act else None,
        reason=act.reason or (act.cause and f"On {state.peer_id}, {act.cause}") if act else None,
        resources=list(dict.fromkeys(each.resource for each in views)),
        bookings=views,
    )


def _state(owned: OwnedBookings, now: int) -> State:
    if live := {booking.state for booking in owned.bookings if booking.end > now}:
        if BookingState.CONFIRMED in live:
            return State.CONFIRMED
        return State.CONFIRMING if BookingState.PREPARED in live else State.HELD
    if owned.bookings:
        last = max(owned.bookings, key=lambda booking: booking.end)
        return State.COMPLETED if owned.preempted_at(last) == FOREVER else State.PREEMPTED
    return State.PREEMPTED if owned.evictions else State.CANCELLED
