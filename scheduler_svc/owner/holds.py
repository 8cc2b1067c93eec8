"""Granting capacity: a hold makes drafts, and a prepare stops them from expiring."""

from msgspec import structs

from scheduler_svc.grouping import grouped
from scheduler_svc.ledger.records.owned import OwnedBookings, Terms, group_key
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.ledger.state import FORGOTTEN_UNTIL, Transaction
from scheduler_svc.model import limits
from scheduler_svc.model.booking import Booking, BookingState, booking_id, number_of
from scheduler_svc.model.errors import Invalid, Unavailable
from scheduler_svc.model.protocol import Answer, Hold, Outcome, Prepare, Verdict
from scheduler_svc.model.time import FOREVER, LATEST
from scheduler_svc.owner.admission import Applicant, admission_for
from scheduler_svc.owner.bookings import expire_drafts, has_room, owned_by, place_of, report, to_be_reported
from scheduler_svc.owner.matching import label_fault, per_gpu_fault
from scheduler_svc.owner.settlement import SKEW_S, is_lost, settle
from scheduler_svc.owner.tariffs import agreed_rates, with_true_rates
from scheduler_svc.planning.fit import DemandProfile, fits
from scheduler_svc.planning.query import Refusal


def answer(
    tx: Transaction, coordinator: str, request: Hold | Prepare | Verdict, own: Scheduling | None = None
) -> Answer:
    """This peer's answer as an owner. It learns the project and the user only of its `own` schedulings."""
    if isinstance(request, Hold):
        return hold(tx, coordinator, request, own)
    if isinstance(request, Prepare):
        return prepare(tx, coordinator, request)
    return _granted(tx, settle(tx, coordinator, request))


def hold(tx: Transaction, coordinator: str, request: Hold, own: Scheduling | None = None) -> Answer:
    if tx.recovering:
        raise Unavailable(
            f"{tx.peer_id} has been restored, and sells nothing until its partners have caught up"
        )
    expire_drafts(tx)
    if standing := request.standing:
        had = owned_by(tx, coordinator, request.scheduling_id)
        if request.sender and standing.turn >= had.turn and is_lost(tx, had, standing):
            # The coordinator will abort this hold, and the verdict of that abort puts them back.
            return _busy("its bookings have yet to be put back after a restore")
        settle(tx, coordinator, standing)
    owned = owned_by(tx, coordinator, request.scheduling_id)
    owned = structs.replace(owned, project=own.project, user=own.user) if own else owned
    if request.generation <= owned.turn:
        repeated = request.generation == owned.turn and owned.generation(request.generation)
        return _held(tx, owned, request) if repeated else Answer(outcome=Outcome.SUPERSEDED)
    if not tx.now < request.expires_at <= tx.now + limits.HOLD_TTL_S + SKEW_S:
        return Answer(outcome=Outcome.EXPIRED, detail="by its clock the hold's deadline is not ahead")
    if _reaches_forgotten_time(tx, owned, request):
        return Answer(outcome=Outcome.EXPIRED, detail="by its clock, or an earlier one, that time is over")
    if _being_evicted(tx, owned) or _would_undo_eviction(owned, request, tx.now):
        return _busy("the scheduling is being preempted")

    if not request.prepared and not all(any(line.demand.values()) for line in request.lines):
        return Answer(outcome=Outcome.NEVER_FITS, detail=f"{tx.peer_id} books no demand that is all zeros")
    if not request.prepared and (fault := per_gpu_fault(tx, request.lines)):
        if request.sender or coordinator == tx.peer_id:
            return _busy(fault)  # the coordinator's cache was behind, so it should plan again
        detail = f"{fault}, which the release that {coordinator} runs does not add. Name that in the demand"
        return Answer(outcome=Outcome.NEVER_FITS, detail=detail)

    quoted, request = request, structs.replace(request, lines=with_true_rates(tx, owned, request))
    drafts: list[Booking] = []
    listed = set(request.victims)
    for (resource_id, instance), wanted in grouped(_drafts(owned, request), place_of).items():
        victims = _claim_room(tx, request, wanted, listed)
        if victims is None:
            return _busy(f"{tx.peer_id}/{resource_id} has no room on {instance}")
        drafts += [structs.replace(wanted[0], replaces=tuple(victim.id for victim in victims)), *wanted[1:]]
    if fault := label_fault(tx, owned, drafts, min(request.since, tx.now)):
        return _busy(fault)
    if refusal := _refusal(tx, owned, request, drafts):
        return Answer(outcome=refusal.outcome, detail=refusal.detail, delay_s=refusal.delay_s)

    owned = structs.replace(
        owned,
        turn=request.generation,
        bookings=(*owned.bookings, *drafts),
        prepared_at=tx.now if request.prepared else owned.prepared_at,
        keep_until=max(owned.keep_until, request.expires_at),
    ).with_terms(request.generation, _terms(request))
    return _held(tx, tx.owned.put(owned.group, owned), quoted)


def put_back(tx: Transaction, coordinator: str, verdict: Verdict, *, may_wait: bool) -> bool:
    """Before a verdict is carried out, restore the bookings that it keeps, if this store has lost them.

    Returns False if the verdict must be sent again. Either it came without its `hold`, or the bookings do not
    fit and `may_wait` says that room may still come free.
    """
    owned = owned_by(tx, coordinator, verdict.scheduling_id)
    if not verdict.sender or verdict.turn < owned.turn or not is_lost(tx, owned, verdict):
        return True
    if verdict.hold and verdict.hold.generation == verdict.keep:
        expire_drafts(tx)
        owned = owned_by(tx, coordinator, verdict.scheduling_id)
        bookings = _drafts(owned, structs.replace(verdict.hold, prepared=True))
        if has_room(tx, bookings) and not _being_evicted(tx, owned):
            owned = structs.replace(owned, bookings=(*owned.bookings, *bookings))
            # The verdict may have been delayed and be out of date, so the coordinator is asked again.
            tx.owned.put(
                owned.group, to_be_reported(tx, owned.with_terms(verdict.keep, _terms(verdict.hold)))
            )
            return True
        if not may_wait:
            return True
    tx.owned.put(owned.group, structs.replace(owned, bookings=(), turn=verdict.turn))
    return False


def prepare(tx: Transaction, coordinator: str, request: Prepare) -> Answer:
    expire_drafts(tx)
    owned = owned_by(tx, coordinator, request.scheduling_id)
    drafts = owned.generation(request.generation)
    if request.turn < owned.turn:
        return Answer(outcome=Outcome.SUPERSEDED)
    if any(eviction.generation == request.generation for eviction in owned.evictions):
        return _busy("the hold has been preempted")
    if not drafts:
        return Answer(outcome=Outcome.EXPIRED)
    if drafts[0].state is BookingState.DRAFT:
        if _being_evicted(tx, owned):
            return _busy("the hold is being preempted")
        if not all(_is_settled(tx, victim) for draft in drafts for victim in draft.replaces):
            return _busy("a booking that it would evict is being confirmed or changed")

    bookings = tuple(
        structs.replace(booking, state=BookingState.PREPARED, expires_at=None)
        if booking.generation == request.generation and booking.state is BookingState.DRAFT
        else booking
        for booking in owned.bookings
    )
    owned = structs.replace(owned, turn=request.turn, bookings=bookings, prepared_at=tx.now)
    return _granted(tx, tx.owned.put(owned.group, owned))


def _drafts(owned: OwnedBookings, request: Hold) -> list[Booking]:
    lines, group = request.lines, owned.group
    if len({line.number for line in lines}) < len(lines):
        raise Invalid("`lines` repeats a `number`")
    if any(line.end <= line.start or LATEST < line.end < FOREVER for line in lines):
        raise Invalid("`lines` has an `end` that is not after its `start`, or is out of range")
    return [
        Booking(
            id=booking_id(group, request.generation, line.number),
            resource_id=line.resource_id,
            instance=line.instance,
            start=line.start,
            end=line.end,
            demand=line.demand,
            group=group,
            generation=request.generation,
            occurrence=line.occurrence,
            priority=request.priority,
            environments=line.environments,
            selector=line.selector,
            rate=line.rate,
            state=BookingState.PREPARED if request.prepared else BookingState.DRAFT,
            expires_at=None if request.prepared else request.expires_at,
        )
        for line in lines
    ]


def _terms(request: Hold) -> Terms:
    return Terms(
        flexible=request.flexible,
        items=request.items,
        pinned=tuple(request.pinned),
        lead_s=request.lead_s,
        resized=tuple(request.resized),
    )


def _claim_room(
    tx: Transaction, request: Hold, wanted: list[Booking], listed: set[str]
) -> list[Booking] | None:
    """The listed victims that these bookings on one instance claim, or None if they do not fit."""
    resource_id, instance_id = place_of(wanted[0])
    offer, since = tx.planner.offers.get(resource_id), min(request.since, tx.now)
    if not offer or instance_id not in offer.capacities:
        return [] if all(booking.end <= since for booking in wanted) else None
    instance, group = tx.planner.instance(resource_id, instance_id), wanted[0].group
    free, victims = instance.free_for(group), []
    if request.victims and not request.prepared:
        for lot in instance.evictable(group, request.priority, 0, FOREVER, tx.now):
            if all(booking.id in listed for booking in lot):
                victims += lot
        free = free.plus(instance.footprint(victims))
    demand = DemandProfile(instance.footprint(wanted)).since(since)
    return victims if fits(free, demand, 0) else None


def _refusal(tx: Transaction, owned: OwnedBookings, request: Hold, drafts: list[Booking]) -> Refusal | None:
    applicant = Applicant(
        coordinator=owned.coordinator,
        project=owned.project,
        user=owned.user,
        group=drafts[0].group,
        now=tx.now,
        priority=request.priority,
        since=min(request.since, tx.now),
        needs_runners=any(line.environments for line in request.lines),
        priced={f"{tx.peer_id}/{name}" for name in agreed_rates(owned, request)},
    )
    if not (admission := admission_for(tx, applicant, {line.resource_id for line in request.lines})):
        return None
    ended = request.standing.cuts if request.standing else {}
    lines = [line for line in request.lines if line.occurrence not in ended]
    return admission.refusal(lines, [victim for b in drafts for victim in b.replaces])


def _reaches_forgotten_time(tx: Transaction, owned: OwnedBookings, request: Hold) -> bool:
    """Whether the hold may overlap bookings that have moved to the history. That takes a wrong clock."""
    forgotten = tx.count(FORGOTTEN_UNTIL)
    first = max(min([line.start for line in request.lines]), min(request.since, tx.now))
    return first < forgotten and not any(b.start <= first and forgotten <= b.end for b in owned.bookings)


def _being_evicted(tx: Transaction, owned: OwnedBookings) -> bool:
    """Whether a prepared claimant has locked any of these bookings as its victims."""
    return any(
        tx.owned[claimant].having(BookingState.PREPARED)
        for place, bookings in grouped(owned.bookings, place_of).items()
        for claimant in tx.planner.instance(*place).claimants(bookings)
    )


def _would_undo_eviction(owned: OwnedBookings, request: Hold, now: int) -> bool:
    """Whether the request changes bookings that were evicted without the coordinator's knowing yet."""
    if not (request.standing and request.prepared):
        return False
    unheard = [
        each for each in owned.evictions if not each.numbers and each.occurrence not in request.standing.cuts
    ]
    changed = request.standing.keep
    return any(each.generation == changed and not (each.notice and now < each.at) for each in unheard)


def _is_settled(tx: Transaction, victim_id: str) -> bool:
    """Whether the victim is gone, or its scheduling is not in the middle of a confirmation or a change."""
    victim = tx.planner.bookings.get(victim_id)
    return not victim or all(
        booking.generation == victim.generation and booking.state is not BookingState.PREPARED
        for booking in tx.owned[group_key(victim)].bookings
    )


def _granted(tx: Transaction, owned: OwnedBookings) -> Answer:
    return Answer(outcome=Outcome.GRANTED, report=report(tx, owned))


def _held(tx: Transaction, owned: OwnedBookings, request: Hold) -> Answer:
    """Grant a hold, and list the tariffs that differ from the quote.

    Bookings that have notice of a preemption keep their tariffs, so they are left out.
    """
    quoted = {line.number: line.rate for line in request.lines}
    standing = owned.generation(request.standing.keep) if request.standing else []
    noticed = {(number_of(b), b.resource_id) for b in standing if owned.preempted_at(b) < FOREVER}
    drafts = (b for b in owned.generation(request.generation) if (number_of(b), b.resource_id) not in noticed)
    rates = {each.resource_id: each.rate for each in drafts if each.rate != quoted.get(number_of(each))}
    return Answer(outcome=Outcome.GRANTED, report=report(tx, owned), rates=rates)


def _busy(detail: str) -> Answer:
    return Answer(outcome=Outcome.BUSY, detail=detail)
