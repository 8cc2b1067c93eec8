"""Answering a query from a snapshot, on the best of the resources that each `*` may stand for.

All of it is synchronous and pure, so it can run inline, inside a ledger command, or on a thread.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import islice, product

from msgspec import Struct, structs

from scheduler_svc.model import limits
from scheduler_svc.model.check import CheckResult, Status
from scheduler_svc.model.codec import encode
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.names import ANY, peer_of, with_peer
from scheduler_svc.model.price import Prefer
from scheduler_svc.model.time import later, spell_length
from scheduler_svc.planning import explain
from scheduler_svc.planning.assignment import earliest_start
from scheduler_svc.planning.explain import Fit
from scheduler_svc.planning.fit import lacking
from scheduler_svc.planning.flexible.search import FlexibleSearch
from scheduler_svc.planning.graph import Target, add_defaults
from scheduler_svc.planning.plan import Layouts, PlannedBooking
from scheduler_svc.planning.query import Abandoned, Checkpoint, Query, Snapshot, checkpoint_for
from scheduler_svc.planning.quotes import unknown_prices
from scheduler_svc.planning.search import Search

MOST_COMBINATIONS = 256  #: Combinations of resources that are tried on one peer for `PEER/*`

_RANKS = {Status.AVAILABLE: 0, Status.BUSY: 1, Status.OVER_QUOTA: 1, Status.UNKNOWN: 2, Status.NEVER_FITS: 3}

Rank = tuple[int, int, bool, int]  # lower is better: by status, missed occurrences, victims and start


class FitResult(Struct, frozen=True):
    fit: Fit
    reply: CheckResult


def find(snapshot: Snapshot, query: Query, abandoned: Abandoned = lambda: False) -> FitResult:
    """It gives up, with `Unavailable`, soon after `abandoned` says that nobody waits for the answer."""
    checkpoint = checkpoint_for(abandoned)

    def rigid(snapshot: Snapshot, query: Query) -> Fit:
        if not query.plans.open:
            return _search(snapshot, query, checkpoint).run()
        if query.prefer is Prefer.CHEAPEST:
            return _cheapest(snapshot, query, checkpoint)
        return _best(searches(snapshot, query, checkpoint), query)

    fit = (
        FlexibleSearch(snapshot, query, checkpoint, rigid).run() if query.flexible else rigid(snapshot, query)
    )
    _require_within_limits(fit.bookings)
    if notes := _checkin_warnings(snapshot, fit.bookings):
        fit = structs.replace(fit, warnings=fit.warnings + notes)
    return FitResult(fit, explain.reply(fit, query))


def _checkin_warnings(snapshot: Snapshot, bookings: list[PlannedBooking]) -> list[str]:
    return [
        f"{name} requires a check-in within {spell_length(within_s)} of the start, or the booking is released"
        for name, resource in snapshot.resources.items()
        if (within_s := resource.fleet.offer.checkin_within_s)
        and any(each.resource == name and each.start + within_s < each.end for each in bookings)
    ]


def _require_within_limits(bookings: list[PlannedBooking]) -> None:
    """Each booking is stored and sent to its owner with its own copy of `where`."""
    if len(bookings) > limits.BOOKINGS:
        raise Invalid(f"`copies` would make {len(bookings)} bookings, and the limit is {limits.BOOKINGS}")
    uses = Counter(booking.selector for booking in bookings if booking.selector and booking.selector.where)
    if (size := sum(len(encode(each.where)) * count for each, count in uses.items())) > limits.WHERE_BYTES:
        raise Invalid(
            f"`where` is too long for {uses.total():,} bookings: it takes {size:,} bytes in all, and the "
            f"limit is {limits.WHERE_BYTES:,}. List fewer values, or give those instances a common label"
        )


def searches(snapshot: Snapshot, query: Query, checkpoint: Checkpoint) -> Iterator[Search]:
    """One for each choice of resources, in the order of preference. Every `*` for a peer is the same peer."""
    plans = query.plans
    for peer in snapshot.anywhere if plans.anywhere else [ANY]:
        choices = [
            _choices(snapshot, query, target, with_peer(target.resource, peer)) for target in plans.open
        ]
        for names in islice(product(*choices), MOST_COMBINATIONS):
            chosen = {target.resource: name for target, name in zip(plans.open, names, strict=True)}
            selected = {chosen.get(resource, resource): each for resource, each in query.selected.items()}
            there = structs.replace(query, plans=plans.on_resources(names), selected=selected)
            yield _search(snapshot, there, checkpoint)


def _search(snapshot: Snapshot, query: Query, checkpoint: Checkpoint) -> Search:
    per_gpu = {
        name: defaults
        for name in query.plans.resources
        if (known := snapshot.resources.get(name)) and (defaults := known.fleet.offer.default_per_gpu)
    }
    if per_gpu:
        query = structs.replace(query, plans=query.plans.with_defaults(per_gpu))
    if query.plans.has_outputs and isinstance(query.plans, Layouts) and len(query.plans.peers) > 1:
        query = structs.replace(query, plans=query.plans.with_lags(snapshot.bandwidths))
    return Search(snapshot, query, checkpoint)


def _choices(snapshot: Snapshot, query: Query, target: Target, name: str) -> list[str]:
    """For an id of `*`, the resources that match and are large enough. Failing that, the closest ones."""
    if not name.endswith(ANY):
        return [name]
    offered = {
        key: each.fleet
        for key, each in sorted(snapshot.resources.items())
        if key.startswith(name[:-1]) and each.fleet.offer.kind is target.kind
    }
    if not offered:
        return [] if any(peer_of(key) == peer_of(name) for key in snapshot.resources) else [name]
    matching = {
        key: sizes for key, fleet in offered.items() if (sizes := fleet.select(target.selector).sizes)
    }
    demands = [part.demand for part in query.plans.shortest.parts[target]]

    def is_large_enough(key: str) -> bool:
        wanted = [add_defaults(demand, offered[key].offer.default_per_gpu) for demand in demands]
        return any(not any(lacking(size, demand) for demand in wanted) for size in matching[key])

    labelled = sorted(offered, key=lambda key: not offered[key].offer.labels)
    return list(filter(is_large_enough, matching)) or list(matching) or labelled


def _cheapest(snapshot: Snapshot, query: Query, checkpoint: Checkpoint) -> Fit:
    """The cheapest of the choices that fit as fully as any.

    Currencies cannot be compared, so only prices in the currency of the soonest priced choice compete.
    """
    fits = sorted((search.run() for search in searches(snapshot, query, checkpoint)), key=_rank)
    if not fits or fits[0].status is not Status.AVAILABLE:
        return _best(searches(snapshot, query, checkpoint), query)
    rivals = [fit for fit in fits if _rank(fit)[:3] == _rank(fits[0])[:3]]
    if snapshot.unpriced:  # an unknown price must not win as if it were none
        rivals = [fit for fit in rivals if not unknown_prices(snapshot, fit.bookings)] or rivals
    currency = next((name for fit in rivals for name, amount in fit.price.items() if amount), "")
    comparable = [fit for fit in rivals if not any(n for name, n in fit.price.items() if name != currency)]
    best = min(comparable or rivals[:1], key=lambda fit: fit.price.get(currency, 0))
    if len(comparable) < len(rivals):
        warning = (
            f"Only prices in {currency} were compared. To pay in another currency, name it in `max_price`"
        )
        return structs.replace(best, warnings=[*best.warnings, warning])
    return best


def _best(choices: Iterator[Search], query: Query) -> Fit:
    """A search is run in full only if the best that it could give beats the best so far."""
    ideal: Rank = 0, 0, False, query.start
    fits: dict[int, Fit] = {}
    waiting = []
    for number, search in enumerate(choices):
        if (bound := _bound(search)) > ideal:
            waiting.append((bound, number, search))
        elif _rank(fits.setdefault(number, search.run())) == ideal and not query.series:
            return fits[number]
    for bound, number, search in sorted(waiting, key=lambda each: each[:2]):
        if not fits or bound <= min(map(_rank, fits.values())) or _may_have_next_slot(bound, fits, query):
            fits[number] = search.run()
    if not fits:
        return _nowhere(query)
    found = [fits[number] for number in sorted(fits)]
    best = min(found, key=_rank)
    if best.status is Status.BUSY:
        return structs.replace(best, next_slot=min(f.next_slot for f in found if f.status is Status.BUSY))
    if best.status is Status.NEVER_FITS and any(target.kind for target in query.plans.open):
        reasons = dict.fromkeys(warning for each in found for warning in each.warnings)
        return structs.replace(best, warnings=list(islice(reasons, explain.MOST_REASONS)))
    return best


def _bound(search: Search) -> Rank:
    """The best rank that running it could give."""
    query = search.query
    if search.never:
        return _rank(search.never)
    if query.series or query.preemption:
        return 0, 0, False, query.start
    soonest = earliest_start(search.plans, query.start)
    return int(soonest > query.start and not query.when_possible), 0, False, soonest


def _may_have_next_slot(bound: Rank, fits: dict[int, Fit], query: Query) -> bool:
    """Whether a busy search may have an earlier slot on the grid than any so far."""
    if bound[0] != _RANKS[Status.BUSY] or any(fit.status is Status.AVAILABLE for fit in fits.values()):
        return False
    first_on_grid = bound[3] + (query.start - bound[3]) % query.slot_step_s
    return first_on_grid < min(query.start + query.slot_horizon_s, *(fit.next_slot for fit in fits.values()))


def _rank(fit: Fit) -> Rank:
    missed = sum(not occurrence.available for occurrence in fit.occurrences) + fit.late
    return _RANKS[fit.status], missed, bool(fit.victims), fit.start if fit.bookings else fit.earliest_start


def _nowhere(query: Query) -> Fit:
    wanted = dict.fromkeys(
        f"{target.kind} as {target.resource}" if target.kind else target.resource
        for target in query.plans.open
    )
    end = later(query.length or query.plans.shortest.length, query.start)
    warning = f"No known peer offers {' and '.join(wanted)}"
    return Fit(status=Status.NEVER_FITS, start=query.start, end=end, warnings=[warning])
