"""A dry run of a change or a cancellation: what it would do and cost or, if it is refused, what would work.

It has a route of its own, since a peer that did not know a `dry_run` parameter would make the change.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import partial
from math import ceil, floor

from msgspec import Struct, structs

from scheduler_svc.coordinator import occurrences
from scheduler_svc.coordinator.changes import Changes, refusal
from scheduler_svc.coordinator.schedulings import can_be_cancelled, require_unchanged, size_of
from scheduler_svc.grouping import grouped
from scheduler_svc.ledger.records.milestones import spans
from scheduler_svc.ledger.records.scheduling import Generation, Scheduling
from scheduler_svc.model.caller import Caller
from scheduler_svc.model.check import CheckResult, Status
from scheduler_svc.model.errors import Invalid, Refused
from scheduler_svc.model.price import Buying, Price, spell_money, to_text
from scheduler_svc.model.protocol import Cut
from scheduler_svc.model.quantities import to_amounts, to_numbers
from scheduler_svc.model.scheduling import ChangeRequest, Preview, PreviewRequest, State
from scheduler_svc.model.time import FOREVER, to_seconds, to_time
from scheduler_svc.planning.explain import some_of
from scheduler_svc.planning.plan import PlannedBooking
from scheduler_svc.planning.pricing import charged_until

MOST_TRIED = 5_000  # bookings, times the occurrences that change. Past that, no alternative is searched for

_DEMAND = "demand."  # the prefix of a dimension's name, as in "demand.gpu"
_UNITS = {"start": 60, "end": 60, "demand.memory": 2**30, "demand.storage": 10**9}  # the default is 1

Fits = Callable[[ChangeRequest], Awaitable[bool]]


class Previews(Struct, frozen=True):
    changes: Changes

    async def preview(
        self,
        caller: Caller,
        scheduling_id: str,
        request: PreviewRequest,
        occurrence: int | None = None,
        *,
        onwards: bool = False,
    ) -> Preview:
        record = await self.changes.schedulings.record(caller, scheduling_id)
        now, asked = self.changes.ledger.now(), _without_cancel(request)
        if request.cancel:
            if asked.start or asked.end or asked.resizes or onwards:
                raise Invalid("`cancel` cannot be combined with new times, a new size or `onwards`")
            after, affected = _cancelled(record, occurrence, now)
            if after is not record:
                require_unchanged(record, request.revision)
        else:
            after, affected = await self._changed(record, asked, occurrence, onwards)

        old, new = record.standing(), after.standing()
        moves = [] if request.cancel else list(_moves(old, new, now))
        cuts = [] if request.cancel or record.generation.flexible else list(_cut_steps(old, new, now))
        price, pledges = _price(record, after)
        view = self.changes.schedulings.view(after)
        return Preview(
            scheduling=structs.replace(view, price=to_text(price)),
            occurrences=affected if record.generation.recurring else [],
            changes_instances=bool(moves),
            losses=cuts + moves + pledges,
        )

    async def _changed(
        self, record: Scheduling, request: ChangeRequest, occurrence: int | None, onwards: bool
    ) -> tuple[Scheduling, list[int]]:
        if not (change := await self.changes.plan(record, request, occurrence, onwards)):
            return record, []
        found = await self.changes.holds.look(change)
        if found.fit.status is Status.AVAILABLE:
            generation = change.replacing(record, found.fit, change.query.now)
            return structs.replace(record, current=generation), change.changed_occurrences
        problem = refusal(change, found.reply)
        if isinstance(problem, Refused) and len(record.generation.bookings) * change.searches <= MOST_TRIED:
            old = occurrences.alone(record, occurrence).generation
            fits = partial(self._fits, record, occurrence, onwards)
            problem.facts["alternatives"] = await _alternatives(old, request, found.reply, fits)
        raise problem

    async def _fits(
        self, record: Scheduling, occurrence: int | None, onwards: bool, request: ChangeRequest
    ) -> bool:
        with suppress(Invalid, Refused):
            change = await self.changes.plan(record, request, occurrence, onwards)
            return not change or (await self.changes.holds.look(change)).fit.status is Status.AVAILABLE
        return False


def _without_cancel(request: PreviewRequest) -> ChangeRequest:
    return ChangeRequest(**{name: getattr(request, name) for name in ChangeRequest.__struct_fields__})


def _cancelled(record: Scheduling, occurrence: int | None, now: int) -> tuple[Scheduling, list[int]]:
    cut = Cut(at=now, state=State.CANCELLED)
    if occurrence is not None:
        occurrences.require_occurrence(record, occurrence)
        if occurrences.is_over(record, occurrence, now):
            return record, []
        if any(each.occurrence != occurrence for each in record.standing()):
            return structs.replace(record, cuts=record.cuts | {occurrence: cut}), [occurrence]
    if not can_be_cancelled(record):
        return record, []
    coming = [number for number, (_, end) in spans(record.standing()).items() if now < end]
    return structs.replace(record, state=State.CANCELLED, ended=record.ended or cut), coming


# What it would cost


def _cut_steps(old: list[PlannedBooking], new: list[PlannedBooking], now: int) -> Iterator[str]:
    """Describe the steps that would be deleted or shortened. A scheduling of one step needs no such note."""
    before, after = _step_lengths([each for each in old if each.end > now]), _step_lengths(new)
    if len({each.step for each in old}) < 2:
        return
    if deleted := dict.fromkeys(key[1] for key in before if key not in after):
        yield f"{_steps(list(deleted))} would be deleted, and no extension would bring that back"
    if cut := dict.fromkeys(key[1] for key, length in before.items() if after.get(key, length) < length):
        yield f"{_steps(list(cut))} would be cut short"


def _step_lengths(bookings: list[PlannedBooking]) -> dict[tuple[int, str], int]:
    return {(each.occurrence, each.step or each.resource): each.end - each.start for each in bookings}


def _steps(names: list[str]) -> str:
    return f"The step {names[0]}" if len(names) == 1 else f"{len(names)} steps ({some_of(names)})"


def _moves(old: list[PlannedBooking], new: list[PlannedBooking], now: int) -> Iterator[str]:
    """Describe the instances that the change would give up or take."""

    def places(bookings: list[PlannedBooking]) -> set[tuple[int, str | None, str, str]]:
        return {(b.occurrence, b.step, b.resource, b.instance) for b in bookings if b.end > now}

    before, after = places(old), places(new)
    lasting = {place[:2] for place in after}  # `_cut_steps` describes the steps that are deleted
    left, taken = (
        some_of(sorted({f"{resource} {instance}" for _, _, resource, instance in each})) if each else ""
        for each in ([place for place in before - after if place[:2] in lasting], list(after - before))
    )
    if left and taken:
        yield f"It would move from {left} to {taken}, so its hosts would change"
    elif left or taken:
        yield f"It would give up {left}" if left else f"It would also run on {taken}"


def _price(record: Scheduling, after: Scheduling) -> tuple[Price, list[str]]:
    """The price as the owners would state it, and a sentence for each committed tariff that stays due.

    An owner bills each occurrence on such a tariff at the most that it has ever cost. Its statement does not
    tell occurrences apart, so the quote for one that was shortened and grows again may be too high.
    """
    price, pledges = Counter(record.price()), []
    old, new = (grouped(each.bookings(), lambda b: b.resource) for each in (record, after))
    for resource in dict.fromkeys([*old, *new]):
        had, has = old.get(resource, []), new.get(resource, [])
        if not (rate := next((each.rate for each in had + has if each.rate), None)):
            continue
        was, would = _by_occurrence(had), _by_occurrence(has)
        if rate.buying is not Buying.COMMITTED or record.confirmed_at is None:
            price[rate.currency] += would.total() - was.total()
            continue
        if not record.generation.recurring:
            stated = sum(charged_until(b) * b.count for name, b in record.charges() if name == resource)
            was = Counter({0: max(stated, was.total())})
        price[rate.currency] += (would - was).total()
        given_up = (_paid_in_full(has) - _paid_in_full(had)).union(was - would)
        if due := sum(was[number] for number in given_up):
            money = f"{spell_money(due)} {rate.currency}"
            pledges.append(f"{resource} is on a committed tariff, so {money} are still paid")
    return {currency: amount for currency, amount in price.items() if amount or new}, pledges


def _paid_in_full(bookings: list[PlannedBooking]) -> set[int]:
    """The occurrences that were released while they ran, and are charged for their whole length."""
    return {each.occurrence for each in bookings if each.rate and each.rate.for_s}


def _by_occurrence(bookings: list[PlannedBooking]) -> Counter[int]:
    prices = Counter[int]()
    for each in bookings:
        prices[each.occurrence] += charged_until(each)
    return prices


# What would work instead


async def _alternatives(
    old: Generation, request: ChangeRequest, reply: CheckResult, fits: Fits
) -> list[ChangeRequest]:
    """Changes that do fit: as much of the request as possible, and all of it from the earliest start."""
    found = [furthest] if not old.flexible and (furthest := await _furthest(old, request, fits)) else []
    if reply.earliest_start and reply.earliest_start != to_time(old.start):
        end = reply.end and reply.end + (reply.earliest_start - reply.start)
        later = structs.replace(request, start=reply.earliest_start, end=request.end and end)
        if later not in found and await fits(later):
            found.append(later)
    return found


async def _furthest(old: Generation, request: ChangeRequest, fits: Fits) -> ChangeRequest | None:
    """The largest part of the request that fits, found by bisection in whole minutes, nodes and amounts."""
    ways = {name: (had, asked) for name, had, asked in _ways(old, request) if had != asked}
    steps = max((ceil(abs(b - a) / _UNITS.get(name, 1)) for name, (a, b) in ways.items()), default=0)

    def part_of_it(step: int) -> dict[str, float]:
        return {name: _towards(name, *way, Fraction(step, steps)) for name, way in ways.items()}

    fitting, refused = 0, steps
    while refused - fitting > 1:
        middle = (fitting + refused) // 2
        if await fits(_with_values(request, part_of_it(middle))):
            fitting = middle
        else:
            refused = middle
    if not fitting or part_of_it(fitting) == part_of_it(0):
        return None
    return _with_values(request, part_of_it(fitting))


def _ways(old: Generation, request: ChangeRequest) -> Iterator[tuple[str, float, float]]:
    """Each number that the request names, with its present value and the one asked for."""
    for name, had, given in (("start", old.start, request.start), ("end", old.end, request.end)):
        if had < FOREVER and (asked := to_seconds(given, name)) is not None:
            yield name, had, asked
    if size := size_of(old.bookings):
        if request.nodes:
            yield "nodes", size.nodes, request.nodes
        if request.copies:
            yield "copies", size.copies, request.copies
        for name, amount in to_numbers(to_amounts(request.demand or {}, "demand")).items():
            yield _DEMAND + name, size.demand.get(name, 0), amount


def _towards(name: str, had: float, asked: float, share: Fraction) -> float:
    unit = _UNITS.get(name, 1)
    units = (Fraction(had) + Fraction(asked - had) * share) / unit
    return max(had, floor(units) * unit) if had < asked else min(had, ceil(units) * unit)


def _with_values(request: ChangeRequest, values: dict[str, float]) -> ChangeRequest:
    times = {name: to_time(int(values[name])) for name in ("start", "end") if name in values}
    count = {name: int(values[name]) for name in ("nodes", "copies") if name in values}
    amounts = {name.removeprefix(_DEMAND): n for name, n in values.items() if name.startswith(_DEMAND)}
    return structs.replace(request, **times, **count, demand=request.demand and request.demand | amounts)
