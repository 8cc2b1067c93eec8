"""The best flexible plan that a bounded, repeatable search finds, and that the admission rules accept.

The first order is HEFT's: the longest remaining path first. Each later one raises the steps whose paths took
longest in the best plan so far. The rigid plan competes too, so the result never ends after it.
"""

from collections.abc import Callable, Iterator, Sequence
from random import Random

from msgspec import structs

from scheduler_svc.grouping import grouped
from scheduler_svc.model.check import Status
from scheduler_svc.model.names import ANY, peer_of
from scheduler_svc.model.price import Prefer
from scheduler_svc.model.selector import ANY_ONE
from scheduler_svc.model.time import FOREVER, spell_time
from scheduler_svc.planning import quotes
from scheduler_svc.planning.explain import Fit
from scheduler_svc.planning.flexible.gaps import Calendar, Option, Options, Spot
from scheduler_svc.planning.flexible.schedule import Order, Schedule, Scheduler, Stuck
from scheduler_svc.planning.graph import WorkItem, alone
from scheduler_svc.planning.plan import Layouts, PlannedBooking
from scheduler_svc.planning.pricing import price_of
from scheduler_svc.planning.query import Checkpoint, Query, Refusal, Snapshot
from scheduler_svc.planning.transfers import transfers

PLACEMENTS = 2_000  # steps placed in all orders together, so a larger workflow gets fewer orders
FEWEST_ORDERS, MOST_ORDERS = 2, 40
PLACEMENTS_FOR_WAITS = 30_000  # the limit instead, while no plan has met `max_wait_s` and found its storage
MOST_PEERS = 3  # that each get an order in which all steps prefer that peer
MOST_REFUSALS = 24
NOISE = 0.2  # the share by which later orders vary each step's priority at random

Rigid = Callable[[Snapshot, Query], Fit]


class FlexibleSearch:
    """With `n` steps and storage items, the bookings of item `i` are numbered `i`, `i + n`, `i + 2n`, ..."""

    def __init__(self, snapshot: Snapshot, query: Query, checkpoint: Checkpoint, rigid: Rigid) -> None:
        assert isinstance(query.plans, Layouts)
        self._snapshot = snapshot
        self._query = query
        self._checkpoint = checkpoint
        self._rigid = rigid
        self._layouts = query.plans
        self._graph = query.plans.graph
        self._items = [*self._graph.steps, *self._graph.storage]
        self._options = Options(snapshot, query)
        self._calendar = Calendar(snapshot, query)
        self._kept_bookings = grouped(query.finished, lambda booking: booking.number % len(self._items))

    def run(self) -> Fit:
        """A rule's "no" takes its owner out of the choices for `*`, and its "not before" delays the start."""
        start, shunned, first = self._query.start, set[str](), None
        for _ in range(MOST_REFUSALS):
            fit = self._fit(start, shunned)
            if not fit.bookings or not (refused := self._refusal(fit)):
                return self._after_refusal(first, fit, start) if first else fit
            owner, refusal = refused
            first = first or Fit(
                status=Status(refusal.outcome.value),
                start=fit.start,
                end=fit.end,
                price=fit.price,
                warnings=[refusal.detail],
            )
            if owner not in shunned and self._can_avoid(owner, shunned):
                shunned.add(owner)
            elif refusal.delay_s and not self._query.running:
                start, shunned = fit.start + refusal.delay_s, set()
            else:
                break
        assert first is not None
        return first

    def _after_refusal(self, refused: Fit, fit: Fit, start: int) -> Fit:
        """A flexible plan may wait, so a later one that is admitted is the answer."""
        if not fit.bookings:
            return refused
        return structs.replace(fit, warnings=fit.warnings + refused.warnings * (start > self._query.start))

    def _fit(self, start: int, shunned: set[str]) -> Fit:
        options = [self._allowed(number, shunned) for number in range(len(self._items))]
        for number, item in enumerate(self._items):
            if not options[number] and number not in self._kept_bookings:
                return self._why_never(item)
        if not all(booking.resource in self._snapshot.resources for booking in self._query.finished):
            return self._without_plan(Status.UNKNOWN, "A resource of the steps that have started is unknown")
        fit = None
        for tier in self._by_price(options):
            if (fit := self._soonest(start, tier)).bookings:
                break
        assert fit is not None
        return fit

    def _by_price(self, options: list[list[Option]]) -> Iterator[list[list[Option]]]:
        """Ever more choices for each item: its cheapest, its two cheapest, and so on, and at last all."""
        if self._query.prefer is Prefer.CHEAPEST:
            prices = [
                [self._price(item, each) for each in own]
                for item, own in zip(self._items, options, strict=True)
            ]
            limits = [sorted(set(own)) for own in prices]
            tiers = max(map(len, limits))
            for tier in range(tiers - 1):
                yield [
                    [each for each, price in zip(own, costs, strict=True) if price in limit[: tier + 1]]
                    for own, costs, limit in zip(options, prices, limits, strict=True)
                ]
        yield options

    def _price(self, item: WorkItem, option: Option) -> int:
        spot = Spot(0, item.duration or 3600, option, [(option.zones[0][0], 1)])
        return sum(
            price_of(quotes.quoted(self._snapshot, self._query, self._bookings(0, item, spot))).values()
        )

    def _soonest(self, start: int, options: list[list[Option]]) -> Fit:
        query, kept, calendar = self._query, self._spots(self._kept_bookings), self._calendar.copy()
        for number, spot in kept.items():
            if number < len(self._graph.steps):
                calendar.take(spot)
        scheduler = Scheduler(
            self._graph,
            options,
            calendar,
            kept,
            self._snapshot.bandwidths,
            start,
            query.max_wait_s,
            self._checkpoint,
        )
        best, why = _best_of_orders(scheduler)
        rigid = None if kept else self._rigid_schedule(scheduler, start, best.end if best else FOREVER)
        if not (best := rigid or best):
            return self._without_plan(Status.BUSY, why)
        if best.end > query.finish_by:
            asked, found = spell_time(query.finish_by), spell_time(best.end)
            late = f"It cannot finish by {asked}: the best plan found ends at {found}"
            return structs.replace(self._without_plan(Status.BUSY, late), end=best.end, late=True)
        return self._as_fit(scheduler.closed_up(best) if best.storage else best)

    def _rigid_schedule(self, scheduler: Scheduler, start: int, end: int) -> Schedule | None:
        """The rigid plan as a schedule, if it ends before `end` and keeps to the scheduler's options."""
        layouts = self._layouts.numbered()
        latest = end - layouts.shortest.length - 1
        if latest < start:
            return None
        query = structs.replace(
            self._query, plans=layouts, start=start, when_possible=True, finish_by=FOREVER, max_price=None
        )
        fit = self._rigid(self._snapshot, structs.replace(query, latest=min(query.latest, latest)))
        if fit.status is not Status.AVAILABLE or fit.end >= end:
            return None
        spots = self._spots(grouped(fit.bookings, lambda booking: int(booking.step or 0)))
        if any(
            all(each.resource != spot.option.resource for each in scheduler.options[n])
            for n, spot in spots.items()
        ):
            return None
        listed, count = [spots[number] for number in sorted(spots)], len(self._graph.steps)
        return Schedule(listed[:count], listed[count:]) if scheduler.is_within_waits(listed[:count]) else None

    def _spots(self, by_item: dict[int, list[PlannedBooking]]) -> dict[int, Spot]:
        spots = {}
        for number, own in by_item.items():
            first, indexes = own[0], self._snapshot.resources[own[0].resource].fleet.indexes
            option = Option(
                resource=first.resource,
                peer=first.owner,
                demand=first.of_one_copy(),
                zones=[],
                count=len(own),
                most_on_one=1,
                pack=False,
                single_instance=self._snapshot.resources[first.resource].fleet.offer.single_instance,
            )
            shares = [(indexes[each.instance], each.copies) for each in own if each.instance in indexes]
            spots[number] = Spot(first.start, first.end, option, shares)
        return spots

    def _as_fit(self, schedule: Schedule) -> Fit:
        bookings: list[PlannedBooking] = []
        for number, spot in enumerate((*schedule.steps, *schedule.storage)):
            if kept := self._kept_bookings.get(number):
                bookings += [structs.replace(each, end=spot.end) for each in kept]
            else:
                bookings += self._bookings(number, self._items[number], spot)
        bookings = quotes.quoted(self._snapshot, self._query, bookings)
        peers, ends = [spot.option.peer for spot in schedule.steps], [spot.end for spot in schedule.steps]
        moved, warnings = transfers(self._graph, peers, ends, self._snapshot.bandwidths)
        return Fit(
            status=Status.AVAILABLE,
            start=min(each.start for each in bookings),
            end=schedule.end,
            bookings=bookings,
            price=price_of(bookings),
            transfers=moved,
            pinned=sorted({each.resource for each in bookings if self._is_selected(each)}),
            warnings=warnings,
        )

    def _is_selected(self, booking: PlannedBooking) -> bool:
        asked = self._items[booking.number % len(self._items)].target.resource
        return asked in self._query.selected or booking.resource in self._query.selected

    def _bookings(self, number: int, item: WorkItem, spot: Spot) -> list[PlannedBooking]:
        names, selector = self._snapshot.resources[spot.option.resource].fleet.names, item.target.selector
        selector = structs.replace(selector, part=number + 1) if selector.same else selector
        return [
            PlannedBooking(
                number=number + position * len(self._items),
                resource=spot.option.resource,
                instance=names[index],
                start=spot.start,
                end=spot.end,
                demand=self._calendar.demand(spot, index, copies),
                step=item.name,
                whole=not item.demand,
                environments=item.environments,
                selector=None if selector == ANY_ONE else selector,
                copies=copies,
            )
            for position, (index, copies) in enumerate(spot.shares)
        ]

    def _allowed(self, number: int, shunned: set[str]) -> list[Option]:
        options = self._options.of(self._items[number])
        if resource := self._query.committed.get(number):
            return [each for each in options if each.resource == resource]
        return [each for each in options if each.peer not in shunned] or options if shunned else options

    def _can_avoid(self, owner: str, shunned: set[str]) -> bool:
        """Whether some item could go to this owner or to another."""
        peers = ({each.peer for each in self._options.of(item)} - shunned for item in self._items)
        return any(owner in each and len(each) > 1 for each in peers)

    def _refusal(self, fit: Fit) -> tuple[str, Refusal] | None:
        """The owner to avoid, and the refusal. If the plan as a whole is refused, it is the dearest owner."""
        if known := self._query.known_refusal(fit.start, fit.bookings):
            return known
        for owner, rules, lines in quotes.judges(self._snapshot, fit.bookings):
            if owner != ANY and (refused := rules.refusal(lines, ())):
                return owner, refused
        if refused := quotes.refusal(self._snapshot, self._query, fit.bookings, {}):
            by_owner = grouped(fit.bookings, lambda booking: booking.owner)
            return max(by_owner, key=lambda owner: sum(price_of(by_owner[owner]).values())), refused
        return None

    def _why_never(self, item: WorkItem) -> Fit:
        """A rigid check of that item alone gives the reason."""
        query = structs.replace(
            self._query, plans=Layouts(alone(item)), finished=[], running=False, finish_by=FOREVER
        )
        fit = self._rigid(self._snapshot, query)
        status = Status.UNKNOWN if fit.status is Status.UNKNOWN else Status.NEVER_FITS
        return self._without_plan(
            status, f"{item.name!r} has no place on {item.target.resource}", *fit.warnings
        )

    def _without_plan(self, status: Status, *warnings: str) -> Fit:
        start = self._query.start
        return Fit(
            status=status, start=start, end=start + self._layouts.shortest.length, warnings=list(warnings)
        )


def _best_of_orders(scheduler: Scheduler) -> tuple[Schedule | None, str]:
    """The schedule that ends soonest, or else None and the reason why the first order found none."""
    graph, random = scheduler.graph, Random(0)
    count = max(FEWEST_ORDERS, min(MOST_ORDERS, PLACEMENTS // len(graph.steps)))
    bound = scheduler.lower_bound() if count > 2 * FEWEST_ORDERS else 0
    best, why = None, ""
    peers = _peers(scheduler.options)
    for number in range(count + len(peers)):
        if number <= len(peers):
            order = Order(graph.tails, peer=peers[number - 1] if number else None)
        else:
            tails = _tails_as_planned(scheduler, best) if best and number % 3 else graph.tails
            noise = NOISE * (number > len(peers) + 2)
            order = Order(
                [each * random.uniform(1 - noise, 1 + noise) for each in tails], tight=number % 2 == 1
            )
        try:
            found = scheduler.schedule(order, PLACEMENTS if best else PLACEMENTS_FOR_WAITS)
            best = found if not best or found.end < best.end else best
        except Stuck as stuck:
            why = why or str(stuck)
        if (best and best.end <= bound) or scheduler.placed > PLACEMENTS_FOR_WAITS + count * len(graph.steps):
            break
    return best, why


def _peers(options: Sequence[list[Option]]) -> list[str]:
    """Those with the most instances, of the peers among which steps can choose."""
    sizes = {
        each.resource: sum(map(len, each.zones))
        for own in {id(own): own for own in options}.values()
        if len({each.peer for each in own}) > 1
        for each in own
    }
    return list(dict.fromkeys(map(peer_of, sorted(sizes, key=lambda name: -sizes[name]))))[:MOST_PEERS]


def _tails_as_planned(scheduler: Scheduler, schedule: Schedule) -> list[float]:
    """For each step, the longest path from when it is ready to the end, with the waits that this plan has."""
    graph = scheduler.graph
    tails = [0.0] * len(graph.steps)
    for index in sorted(range(len(tails)), key=graph.tails.__getitem__):
        spot = schedule.steps[index]
        ready = max(scheduler.start, scheduler.ready(index, spot.option.peer, schedule.steps))
        tails[index] = (
            spot.end
            - min(ready, spot.start)
            + max((tails[each] for each in graph.successors[index]), default=0)
        )
    return tails
