"""Setting quotas, and holding new bookings against them and against the other terms of this peer."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from scheduler_svc.ledger.allowances import Allowance
from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.ledger.records.record import spans
from scheduler_svc.ledger.records.site import StoredQuota
from scheduler_svc.ledger.state import LedgerState, Transaction
from scheduler_svc.model.booking import Booking, BookingState
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.names import own_resource
from scheduler_svc.model.protocol import Outcome
from scheduler_svc.model.quantities import spell_amount, to_amounts
from scheduler_svc.model.quota import OTHER_PEERS, Quota
from scheduler_svc.model.time import FOREVER, LATEST, spell_span
from scheduler_svc.planning.fit import DemandProfile, earliest, lacking, shortages
from scheduler_svc.planning.profile import excess, footprint


class Refusal(Struct, frozen=True):
    detail: str
    delay_s: int | None = None  # the same bookings would be within the quota this much later
    outcome: Outcome = Outcome.OVER_QUOTA


def put_quota(tx: Transaction, quota_id: str, quota: Quota) -> bool:
    """Returns whether it is new. What is booked already stays, even above it."""
    resource_id = quota.resource and own_resource(quota.resource, tx.peer_id)
    if resource_id and resource_id not in tx.resources:
        raise Invalid(f"`resource`: there is no resource {resource_id} on {tx.peer_id}")
    if not quota.max_concurrent and quota.max_duration_s is None and quota.max_priority is None:
        raise Invalid("A quota needs `max_concurrent`, `max_duration_s` or `max_priority`")
    created = quota_id not in tx.quotas
    record = StoredQuota(
        subject=quota.subject,
        resource_id=resource_id,
        max_concurrent=to_amounts(quota.max_concurrent, "max_concurrent"),
        max_duration_s=quota.max_duration_s,
        max_priority=quota.max_priority,
    )
    try:
        tx.quotas.put(quota_id, record)
    except OverflowError:
        raise Invalid("`max_concurrent`: what is booked adds up to more than 64 bits") from None
    return created


def breach(state: LedgerState, share: OwnedBookings, wanted: list[Booking], since: int) -> Refusal | None:
    """Why a new generation of a share may not be granted. One that only gives back always may."""
    if _only_gives_back(state, share, wanted):
        return None
    if missing := sorted(
        {name for b in wanted for name in b.environments} - state.environments.records.keys()
    ):
        return Refusal(f"{state.peer_id} has no environment {missing[0]}", outcome=Outcome.NEVER_FITS)
    if not state.quotas and not wanted[0].priority:
        return None
    found = list(_priority_breaches(state, share, wanted))
    for name, quota in state.quotas.items():
        if covered := quota.covered(state.peer_id, share, wanted):
            over = f"{quota.subject} would be over the quota {name} of {state.peer_id}"
            found += _duration_breaches(over, quota, covered)
            if name in state.allowances:
                found += _amount_breaches(over, state.allowances[name], covered, since)
    return max(found, key=lambda each: each.delay_s or FOREVER, default=None)


def _only_gives_back(state: LedgerState, share: OwnedBookings, wanted: list[Booking]) -> bool:
    """Whether it takes no more of any resource at any time. What a claimant counts on is not its to keep."""
    had = share.having(BookingState.CONFIRMED)
    if not had or any(allowance.claimants(had) for allowance in state.allowances.values()):
        return False
    for resource_id in {booking.resource_id for booking in wanted}:
        before, after = (
            footprint((b.start, b.end, b.demand) for b in each if b.resource_id == resource_id)
            for each in (had, wanted)
        )
        if any(excess(after, before).values()):
            return False
    return True


def _priority_breaches(state: LedgerState, share: OwnedBookings, wanted: list[Booking]) -> Iterator[Refusal]:
    """The narrowest quota decides. Without any, this peer's projects are free, and other peers have 0."""
    for booking in {booking.resource_id: booking for booking in wanted}.values():
        grants = [
            (quota.subject == OTHER_PEERS, quota.resource_id is None, quota.max_priority)
            for quota in state.quotas.values()
            if quota.max_priority is not None and quota.covered(state.peer_id, share, [booking])
        ]
        own = share.coordinator == state.peer_id
        limit = min(grants)[2] if grants else booking.priority if own else 0
        if booking.priority > limit:
            who = f"project:{share.project}" if own else f"peer:{share.coordinator}"
            yield Refusal(
                f"{state.peer_id}/{booking.resource_id} grants {who} a `max_priority` of {limit}, "
                f"and this asks for {booking.priority}"
            )


def _duration_breaches(over: str, quota: StoredQuota, covered: list[Booking]) -> Iterator[Refusal]:
    longest = max(FOREVER if end == FOREVER else end - start for start, end in spans(covered).values())
    if quota.max_duration_s is not None and longest > quota.max_duration_s:
        asked = "has no end" if longest == FOREVER else f"asks for {longest} s"
        yield Refusal(f"{over}: the limit is {quota.max_duration_s} s, and this {asked}")


def _amount_breaches(
    over: str, allowance: Allowance, covered: Sequence[Booking], since: int
) -> Iterator[Refusal]:
    limit = allowance.capacity
    claimed = dict.fromkeys(victim for booking in covered for victim in booking.replaces)
    victims = [allowance.bookings[victim] for victim in claimed if victim in allowance.bookings]
    room = allowance.room_without(covered[0].group).plus(allowance.yielded(victims))
    need = DemandProfile(
        {name: each for name, each in allowance.footprint(covered).items() if name in limit}
    ).since(since)
    if too_much := lacking(limit, need.peak):
        name = too_much[0]
        asked = spell_amount(name, need.peak[name])
        yield Refusal(
            f"{over}: the limit is {spell_amount(name, limit[name])} at once, and this asks for {asked}"
        )
    elif delay_s := earliest(room, need, 0, LATEST):
        first = min(shortages(room, need, 0), key=lambda shortage: shortage.start)
        name = first.dimension
        used = limit[name] - room.free[name].least(first.start, first.end)
        yield Refusal(
            f"{over}: the limit is {spell_amount(name, limit[name])} at once, {spell_amount(name, used)} "
            f"is in use {spell_span(first.start, first.end)}, and this asks for "
            f"{spell_amount(name, first.needed)}",
            delay_s if delay_s < FOREVER else None,
        )
