"""Giving a scheduling other times or another size: new bookings are held beside the old, and replace them."""

from collections.abc import Collection

from msgspec import Struct, structs

from scheduler_svc.coordinator import occurrences, replanning, steps
from scheduler_svc.coordinator.check import require_current, window_length
from scheduler_svc.coordinator.hold import HoldResult, Holds
from scheduler_svc.coordinator.replacement import Overtaken, Replacement, runs
from scheduler_svc.coordinator.schedulings import Schedulings, require_unchanged, with_pending_warnings
from scheduler_svc.federation.cache import PlannerCache
from scheduler_svc.grouping import grouped
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.scheduling import Generation, Scheduling
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model import limits
from scheduler_svc.model.booking import group_of
from scheduler_svc.model.caller import Act, Caller
from scheduler_svc.model.check import CheckResult, Status
from scheduler_svc.model.errors import Invalid, Problem, Refused, Unavailable
from scheduler_svc.model.price import read_sums
from scheduler_svc.model.quantities import doubts, to_amounts
from scheduler_svc.model.resource import Offer
from scheduler_svc.model.scheduling import ChangeRequest, SchedulingView, State
from scheduler_svc.model.time import FOREVER, later, spell_time, to_seconds
from scheduler_svc.planning import resize
from scheduler_svc.planning.fit import lacking
from scheduler_svc.planning.plan import Plan, PlannedBooking, Plans, stretched
from scheduler_svc.planning.pricing import price_of
from scheduler_svc.planning.query import Query

NO_PLANS = Plans(Plan([]))
TRIES = 10
MOVED_UP = "It moved up, as capacity came free"
BOOKED_AGAIN = "It was booked again after its preemption"


class Changes(Struct, frozen=True):
    ledger: Ledger
    schedulings: Schedulings
    holds: Holds
    cache: PlannerCache

    async def change(
        self,
        caller: Caller,
        scheduling_id: str,
        request: ChangeRequest,
        occurrence: int | None = None,
        *,
        onwards: bool = False,
    ) -> SchedulingView:
        warnings = doubts([("demand", request.demand or {})])
        for _ in range(TRIES):
            record = await self.schedulings.record(caller, scheduling_id)
            if not (change := await self.plan(record, request, occurrence, onwards)):
                return self.schedulings.view(record)
            query = structs.replace(change.query, act=caller.act(request.reason))
            try:
                result = await self.holds.hold(structs.replace(change, query=query))
            except Overtaken:
                continue
            if not result.record:
                raise refusal(change, result.reply)
            view = structs.replace(self.schedulings.view(result.record), warnings=warnings)
            return with_pending_warnings(view)
        raise Unavailable(f"The scheduling {scheduling_id} kept changing")

    async def move_up(self, record: Scheduling, since: int, latest: int) -> HoldResult:
        """Move it to its first fit in [since, latest], if there is one."""
        act = Act.of_peer(self.ledger.peer_id, BOOKED_AGAIN if record.awaits_rebooking else MOVED_UP)
        query = structs.replace(self.move_up_query(record, since, latest), act=act)
        return await self.holds.hold(Replacement(scheduling_id=record.id, query=query, planned_on=record))

    async def mend(self, record: Scheduling) -> None:
        """Plan again the displaced steps and those that follow them, or else all that have not started."""
        old, soon = record.generation, self.ledger.now() + replanning.LEAD_S
        cause, deadlines = replanning.what_was_taken(old), [old.end]
        if old.not_before is not None:  # it is `when_possible`, so it may end later
            deadlines.append(old.finish_by)
        start = max(soon, old.not_before or old.start, old.flexible.moved_to if old.flexible else 0)
        for keep_before, finish_by in [(FOREVER, old.end), *((soon, each) for each in deadlines)]:
            query = self._automatic_replanning(record, start, keep_before, finish_by)
            change = Replacement(scheduling_id=record.id, query=query, planned_on=record, cause=cause)
            if (result := await self.holds.hold(change)).record:
                return
            if result.reply.status is Status.UNKNOWN:
                if self.ledger.now() < old.displaced_from:  # the owner may yet answer in time
                    return
                break
        reason = ". ".join([cause, *result.reply.warnings])[: limits.TEXT]

        def give_up(tx: Transaction) -> None:
            latest = tx.schedulings.get(record.id)
            if latest and latest.revision == record.revision and not latest.deadline:
                steps.give_up(tx, latest, reason)

        await self.ledger.execute(give_up)

    def _automatic_replanning(
        self, record: Scheduling, start: int, keep_before: int, finish_by: int
    ) -> Query:
        """The query with which the service itself plans a flexible scheduling again, at no higher price."""
        query = self._replanning(record, start, keep_before)
        price = price_of(record.generation.bookings)
        return structs.replace(query, when_possible=True, finish_by=finish_by, max_price=price)

    def _replanning(self, record: Scheduling, start: int, keep_before: int) -> Query:
        now = self.ledger.now()
        return replanning.flexible_query(
            record, self._base(record, record.generation, start, runs(record, now)), keep_before
        )

    def move_up_query(self, record: Scheduling, since: int, latest: int) -> Query:
        if (old := record.generation).flexible:
            return self._automatic_replanning(
                record, since, since, old.end - 1 if record.standing() else old.finish_by
            )
        query = self._query(record, since, record.generation.length, running=False)
        latest = min(latest, later(record.generation.finish_by, -record.generation.length))
        price, selected = price_of(record.generation.bookings), self._no_dearer_instances(record.generation)
        return structs.replace(query, when_possible=True, latest=latest, max_price=price, selected=selected)

    def _no_dearer_instances(self, old: Generation) -> dict[str, list[str]]:
        """For each resource on which it pays for whole instances, those that would not raise its price."""
        found = {}
        for resource, demand in {b.resource: b.demand for b in old.bookings if b.whole and b.rate}.items():
            peer, _, resource_id = resource.partition("/")
            if (planner := self.cache.fresh(peer)) and (offer := planner.offers.get(resource_id)):
                smaller = [name for name, each in offer.capacities.items() if not lacking(demand, each)]
                found[resource] = smaller or list(offer.capacities)
        return found

    async def plan(
        self, record: Scheduling, request: ChangeRequest, occurrence: int | None, onwards: bool
    ) -> Replacement | None:
        """The hold for a change. None if there is nothing to change, so that a repeated call succeeds."""
        _require_sound(request)
        _require_changeable(record, occurrence, self.ledger.now())
        change: Replacement | None
        if record.generation.flexible:
            query = self._flexible_move_query(record, request)
            change = Replacement(scheduling_id=record.id, query=query, planned_on=record)
        else:
            occurrence = occurrence if record.generation.recurring else None
            offers = await self._offers(record) if request.resizes or occurrence is not None else {}
            if onwards and occurrence is not None:
                change = self._plan_onwards(record, request, occurrence, offers)
            else:
                change = self._plan_one(record, request, occurrence, offers)
        if change:
            require_unchanged(record, request.revision)
        return change

    def _plan_one(
        self,
        record: Scheduling,
        request: ChangeRequest,
        occurrence: int | None,
        offers: dict[str, Offer],
    ) -> Replacement | None:
        now, alone = self.ledger.now(), occurrences.alone(record, occurrence)
        start, length = self._window(alone, request)
        moves = (start, later(length, start)) != alone.generation.span()
        size = _new_size(alone.generation, request, offers) if later(length, start) > now else None
        if not (moves or size):
            return None
        staying = [] if occurrence is None else [name for name in offers if offers[name].single_instance]
        for resource in staying:
            occurrences.require_safe_on_first_release(record, resource, now, moves=moves)
        if request.keep_instances:
            staying = list({each.resource for each in alone.generation.bookings})
        query = self._query(record, start, length, runs(alone, now), occurrence, staying)
        if size:
            query = _resizing(query, alone.generation, size, length, staying)
        if request.max_price is not None:
            query = structs.replace(query, max_price=read_sums(request.max_price, "max_price"))
        return Replacement(
            scheduling_id=record.id, query=query, planned_on=record, occurrence=occurrence, resizes=bool(size)
        )

    def _plan_onwards(
        self, record: Scheduling, request: ChangeRequest, occurrence: int, offers: dict[str, Offer]
    ) -> Replacement | None:
        coming, changes = occurrences.onwards(record, occurrence, self.ledger.now()), {}
        for number, alone in coming.items():
            alike = occurrences.alike(request, coming[occurrence].generation, alone.generation)
            if change := self._plan_one(record, alike, number, offers):
                changes[number] = change
        if not changes:
            return None
        first, together = next(iter(changes.values())), {n: each.query for n, each in changes.items()}
        widest = max((each.plans for each in together.values()), key=lambda plans: len(plans.resources))
        return structs.replace(first, query=structs.replace(first.query, plans=widest), together=together)

    def _flexible_move_query(self, record: Scheduling, request: ChangeRequest) -> Query:
        """The query that moves a flexible scheduling's unstarted steps to the requested start."""
        start, now = to_seconds(request.start, "start"), self.ledger.now()
        if (
            start is None
            or request.resizes
            or request.keep_instances
            or to_seconds(request.end, "end") is not None
        ):
            raise Refused(
                "Of a flexible scheduling only `start` can change, as its steps make the rest",
                code="flexible",
            )
        if record.confirmed_at is not None and all(each.start <= now for each in record.generation.bookings):
            raise Refused("All its steps have started, so none can move", code="already_started")
        query = self._replanning(
            record, max(require_current(start, now), now + 1), now + 1 if runs(record, now) else 0
        )
        return structs.replace(
            query, max_price=None if request.max_price is None else read_sums(request.max_price, "max_price")
        )

    async def _offers(self, record: Scheduling) -> dict[str, Offer]:
        """The scheduling's resources, as far as they still exist."""
        await self.cache.fetch(record.generation.owners())
        offers = {}
        for resource in dict.fromkeys(booking.resource for booking in record.generation.bookings):
            peer, _, resource_id = resource.partition("/")
            if not (planner := self.cache.fresh(peer)):
                raise Unavailable(f"There is no fresh planner of the peer {peer}. Nothing has changed")
            if offer := planner.offers.get(resource_id):
                offers[resource] = offer
        return offers

    def _query(
        self,
        record: Scheduling,
        start: int,
        length: int,
        running: bool,
        occurrence: int | None = None,
        staying: Collection[str] = (),
    ) -> Query:
        """The query for a rigid scheduling at other times.

        If it is running, it keeps all its instances. Otherwise it keeps those that its user selected, and
        those of the resources in `staying`.
        """
        old, now = occurrences.alone(record, occurrence).generation, self.ledger.now()
        bookings, finished = _split_at(old, now) if running else (resize.at_last_size(old.bookings), [])
        fixed = list({booking.resource for booking in bookings}) if running else [*old.pinned, *staying]
        unused_number = max(booking.number for booking in record.generation.bookings) + 1
        return structs.replace(
            self._base(record, old, start, running),
            plans=Plans(stretched(bookings, (old.start, old.end), length, fixed, unused_number)),
            finished=finished,
            siblings=[] if occurrence is None else occurrences.others(record, occurrence),
        )

    def _base(self, record: Scheduling, old: Generation, start: int, running: bool) -> Query:
        """The part of the query that all changes have in common. The caller adds the plans."""
        # What was free stays free only while bookings stand. After that, owners may have forgotten it.
        stands = bool(record.standing())
        return Query(
            plans=NO_PLANS,
            now=self.ledger.now(),
            project=record.project,
            user=record.user,
            scheduling_id=record.id,
            rates={
                each.resource: each.rate and structs.replace(each.rate, prepaid_s=0)
                for each in old.bookings
                if each.rate or stands
            },
            start=start,
            group=group_of(self.ledger.peer_id, record.id),
            priority=old.priority,
            changing=True,
            running=running,
        )

    def _window(self, record: Scheduling, request: ChangeRequest) -> tuple[int, int]:
        """The start and the length that the request asks for."""
        start, end = to_seconds(request.start, "start"), to_seconds(request.end, "end")
        old, now = record.generation, self.ledger.now()
        if start in (None, old.start):
            start = old.start
        elif runs(record, now):
            detail = f"The scheduling has run since {spell_time(old.start)}, so only `end` can change"
            raise Refused(detail, code="already_started")
        else:
            start = require_current(start, now)
            if old.recurring:  # or else its start would never be announced
                start = max(start, record.announced + 1)
        if end is None:
            return start, later(old.span()[1], -start) if start == old.start else old.length
        window_length(start, end)
        return start, max(require_current(end, now, "end"), now) - start


def _split_at(old: Generation, now: int) -> tuple[list[PlannedBooking], list[PlannedBooking]]:
    """Split a running scheduling's bookings into those to plan again and those to leave as they are.

    A booking is left if it is over, and is either of a former size or on an instance no longer in use.
    """
    one_step = resize.is_one_step(old.bookings)
    in_use = {(b.resource, b.instance) for b in old.bookings if b.end > now and not one_step}
    by_fate = grouped(old.bookings, lambda b: b.end > now or (b.resource, b.instance) in in_use)
    return by_fate.get(True, []), by_fate.get(False, [])


def _new_size(old: Generation, request: ChangeRequest, offers: dict[str, Offer]) -> resize.Size | None:
    """The size that the request asks for, or None if the size stays the same."""
    if not request.resizes:
        return None
    if not resize.is_one_step(old.bookings):
        detail = "Only a scheduling of one step can be resized, and this has several steps or storage items"
        raise Refused(detail, code="several_steps")
    last = resize.at_last_size(old.bookings)
    had, resource = resize.Size.of(last[0]), last[0].resource
    size = had.with_count(request.nodes, request.copies)
    if request.demand is not None:
        per_gpu = offers[resource].default_per_gpu if resource in offers else {}
        size = size.with_demand(to_amounts(request.demand, "demand"), per_gpu)
    if resource in old.pinned and size.selector.nodes > len(last):
        detail = f"Its instances of {resource} were selected, so it cannot gain others. Book those separately"
        raise Refused(detail, code=Status.NEVER_FITS.value)
    return None if size == had else size


def _resizing(
    query: Query, old: Generation, size: resize.Size, length: int, staying: Collection[str]
) -> Query:
    """The query for the same times at another size. If it runs, that size holds from now on."""
    last, start = resize.at_last_size(old.bookings), query.now if query.running else query.start
    length, first_number = later(length, query.start - start), query.plans.shortest.first_number
    instances = {last[0].resource: [booking.instance for booking in last]}
    return structs.replace(
        query,
        plans=Plans(resize.resized(last, size, length, first_number, running=query.running)),
        start=start,
        preferred=instances,
        selected={name: each for name, each in instances.items() if name in (*old.pinned, *staying)},
        finished=resize.until(old.bookings, start) if query.running else [],
    )


def _require_sound(request: ChangeRequest) -> None:
    if (
        to_seconds(request.start, "start") is None
        and to_seconds(request.end, "end") is None
        and not request.resizes
    ):
        raise Invalid("A change needs `start` or `end`, or else `demand`, `nodes` or `copies`")
    if request.nodes and request.copies:
        raise Invalid("The change has both `nodes` and `copies`. Give one")


def _require_changeable(record: Scheduling, occurrence: int | None, now: int) -> None:
    if record.state is State.EXPIRED:
        steps.require_held(record)
    if record.state not in (State.HELD, State.CONFIRMING, State.CONFIRMED):
        raise Refused(f"The scheduling is {record.state}, and cannot be changed", code="ended")
    if occurrence is None:
        if record.generation.recurring:
            raise Refused("A series is changed one occurrence at a time. Give `occurrence`", code="recurring")
        return
    if occurrence or record.generation.recurring:
        occurrences.require_occurrence(record, occurrence)
    if occurrences.is_over(record, occurrence, now):
        state = record.cuts[occurrence].state if occurrence in record.cuts else "over"
        raise Refused(f"Occurrence {occurrence} is {state}, and cannot be changed", code="ended")


def refusal(change: Replacement, reply: CheckResult) -> Problem:
    if change.together or (change.resizes and change.query.running):  # no other times would help
        reply = structs.replace(reply, earliest_start=None, longest_fit_s=None)
    detail = ". ".join(reply.warnings)
    if reply.status is Status.UNKNOWN:
        return Unavailable(f"{detail}. Nothing has changed")
    if reply.longest_fit_s:
        detail += f". It can last until {spell_time(int(reply.start.timestamp()) + reply.longest_fit_s)}"
    return Refused(
        detail,
        code=reply.status.value,
        shortfalls=reply.shortfalls,
        conflicts=reply.conflicts,
        price=reply.price or None,
        earliest_start=reply.earliest_start,
        longest_fit_s=reply.longest_fit_s,
    )
