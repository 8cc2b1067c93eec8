"""Answering a query from a snapshot: filter the instances, fit, score, ask the admission rules, and explain.

All of it is synchronous and pure, so it can run inline, inside a ledger command, or on a thread.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence

from msgspec import Struct, structs

from scheduler_svc.model import limits
from scheduler_svc.model.booking import Booking
from scheduler_svc.model.check import NO_SUCH_PEER, CheckResult, Occurrence, Status
from scheduler_svc.model.errors import Unavailable
from scheduler_svc.model.names import peer_of, with_peer
from scheduler_svc.model.time import FOREVER, LATEST, later, to_end
from scheduler_svc.planning import explain, placement, preemption, series
from scheduler_svc.planning.explain import Fit, Shortages, some_of
from scheduler_svc.planning.fit import (
    Candidate,
    Candidates,
    FreeCapacity,
    assign,
    earliest_start,
    fits,
    next_slot,
    shortages,
)
from scheduler_svc.planning.plan import Plan, lines_for
from scheduler_svc.planning.query import Query, Refusal, Snapshot

MOST_REFUSALS = 200  # that are passed in looking for a start that both capacity and the rules allow

_RANKS = {Status.AVAILABLE: 0, Status.BUSY: 1, Status.OVER_QUOTA: 1, Status.UNKNOWN: 2, Status.NEVER_FITS: 3}


class FitResult(Struct, frozen=True):
    fit: Fit
    reply: CheckResult


def find(snapshot: Snapshot, query: Query, abandoned: Callable[[], bool] = bool) -> FitResult:
    """It gives up, with `Unavailable`, soon after `abandoned` says that nobody waits for the answer."""
    if query.plans.anywhere:
        fit = _on_best_peer(snapshot, query, abandoned)
    else:
        fit = _Search(snapshot, query, abandoned).run()
    return FitResult(fit, explain.reply(fit, query))


def _on_best_peer(snapshot: Snapshot, query: Query, abandoned: Callable[[], bool]) -> Fit:
    """For a workflow with `*`, the fit on the peer where it starts soonest."""
    found = []
    for peer in snapshot.anywhere:
        selected = {with_peer(resource, peer): each for resource, each in query.selected.items()}
        there = structs.replace(query, plans=query.plans.on_peer(peer), selected=selected)
        found.append(_Search(snapshot, there, abandoned).run())
    if not found:
        end = later(query.length or query.plans.shortest.length, query.start)
        warning = f"No known peer offers {' and '.join(f'*/{name}' for name in query.plans.anywhere)}"
        return Fit(status=Status.NEVER_FITS, start=query.start, end=end, warnings=[warning])
    best = min(found, key=_rank)
    if best.status is Status.BUSY:
        return structs.replace(best, next_slot=min(f.next_slot for f in found if f.status is Status.BUSY))
    return best


def _rank(fit: Fit) -> tuple[int, int, bool, int]:
    missed = sum(not occurrence.available for occurrence in fit.occurrences)
    return _RANKS[fit.status], missed, bool(fit.victims), fit.start if fit.bookings else fit.earliest_start


class _Search:
    """One query whose resources all have a named peer."""

    def __init__(self, snapshot: Snapshot, query: Query, abandoned: Callable[[], bool]) -> None:
        self.snapshot = snapshot
        self.query = query
        self.abandoned = abandoned
        self.instances: dict[str, list[FreeCapacity]] = {}  # that may be used, by resource
        self.plans: list[Plan] = []  # that have enough instances which are large enough
        self.candidates: list[Candidates] = []  # of each plan
        self.unknown: list[str] = []  # a warning for each resource of which nothing is known
        self.failed: list[str] = []  # for each instance whose free capacity cannot be worked out
        self.missing: list[str] = []  # for each resource or instance that its peer does not have
        self.refused: list[str] = []  # what the admission rules said of the starts that were passed over

    def run(self) -> Fit:
        query = self.query
        for resource in query.plans.resources:
            self._filter(resource)
        if never_fits := self._find_candidates():
            return never_fits
        fit = self._fit_series() if query.series else self._fit_once()
        return self._admit(fit) if self.snapshot.rules or query.refusals else fit

    # Filter

    def _filter(self, resource: str) -> None:
        if not (known := self.snapshot.resources.get(resource)):
            peer, others = peer_of(resource), self.snapshot.missing.get(resource)
            if others is None and peer not in self.snapshot.known_peers:
                known_peers = some_of(self.snapshot.known_peers)
                self.unknown.insert(0, f"{resource} is unknown: {NO_SUCH_PEER}. The peers are {known_peers}")
            elif others is None:
                self.unknown.append(f"{resource} is unknown: there is no fresh planner of the peer {peer}")
            else:
                listed = some_of(others)
                self.missing.append(f"{resource} does not exist: the resources of {peer} are {listed}")
            return
        names = list(known.instances)
        if (chosen := self.query.selected.get(resource)) is not None:
            names = [name for index, name in enumerate(names) if chosen in (index, name)]
        if not names:
            lacks = "instances" if chosen is None else f"instance {chosen}: it has {some_of(known.instances)}"
            self.missing.append(f"{resource} has no {lacks}")
            return
        for name in names:
            try:
                free = known.instances[name].free_for(self.query.group)
            except ArithmeticError:
                self.failed.append(f"{resource} could not be evaluated on {name}")
            else:
                self.instances.setdefault(resource, []).append(free)
        if resource not in self.instances:
            self.unknown.append(f"{resource} is unknown: no instance answered")

    def _find_candidates(self) -> Fit | None:
        """Keep the plans that would fit if nothing were booked. Without any, say why it never fits."""
        query, plans = self.query, self.query.plans.suiting(self.instances)
        for plan in plans:
            booked = plan.at_peak(query.length) if query.length else plan
            candidates = plan.candidates(self.instances, booked)
            if assign(candidates) is not None:
                self.plans.append(booked)
                self.candidates.append(candidates)
        if self.plans and not self.missing:
            return None
        too_small = [] if self.plans else explain.too_small_warnings(plans[-1], self.instances)
        return Fit(
            status=Status.UNKNOWN if self.failed and not self.missing else Status.NEVER_FITS,
            start=query.start,
            end=later(query.length or plans[0].length, query.start),
            warnings=self.missing + too_small + self.unknown + self.failed,
        )

    # Fit and score

    def _fit_once(self) -> Fit:
        query, start = self.query, self.query.start
        if query.running:
            return self._fit_the_rest()
        if query.when_possible:
            if (soonest := earliest_start(self.candidates, start, query.latest)) < FOREVER:
                start = soonest
            elif query.latest < LATEST:
                return Fit(status=Status.BUSY, start=start, end=start)
        return self._fit_at(start, query.preemption)

    def _fit_the_rest(self) -> Fit:
        """What has run needs no room. If the rest does not fit, the earliest start is that of the whole."""
        whole, offset = self.candidates, self.query.now - self.query.start
        self.candidates = [
            {t: [Candidate(c.free, c.demand.since(offset)) for c in each] for t, each in plan.items()}
            for plan in whole
        ]
        fit, self.candidates = self._fit_at(self.query.start), whole
        if fit.status is Status.BUSY:
            return structs.replace(fit, earliest_start=earliest_start(whole, self.query.now))
        return structs.replace(fit, bookings=self.query.finished + fit.bookings)

    def _fit_at(self, start: int, may_preempt: bool = False) -> Fit:
        """The first plan that fits at this start, on the best instances. If none does, why not and when."""
        tried = []
        for plan, candidates in zip(self.plans, self.candidates, strict=True):
            fitting = {t: [c for c in each if self._fits(c, start)] for t, each in candidates.items()}
            if assign(fitting) is not None:
                return self._place(plan, fitting, start)
            tried.append(fitting)

        short = [_shortages(*each, start) for each in zip(self.candidates, tried, strict=True)]
        ranked, victims = tried[0], {}
        if may_preempt:
            victims = preemption.ways(self.snapshot, self.query, self.candidates[0], ranked)
        fit = self._place(self.plans[0], ranked, start, victims)
        first_fit = earliest_start(self.candidates, start)
        warnings = explain.short_warnings(short[0]) + fit.warnings
        if fit.status is Status.BUSY:
            warnings += [explain.NO_END] * (first_fit == FOREVER) + [explain.NOT_EVICTABLE] * may_preempt
            warnings += explain.remarks(self.plans[0])
        query, has_window = self.query, self.query.length or self.query.changing
        return structs.replace(
            fit,
            shortages=short[0],
            warnings=warnings,
            earliest_start=first_fit,
            next_slot=next_slot(self.candidates, start, first_fit, query.slot_step_s, query.slot_horizon_s),
            longest_fit_s=_longest_fit(self.candidates, short, start) if has_window else None,
        )

    def _fits(self, candidate: Candidate, start: int) -> bool:
        if self.abandoned():
            raise Unavailable("The check was dropped")
        return fits(candidate.free, candidate.demand, start)

    def _place(
        self, plan: Plan, fitting: Candidates, start: int, by_evicting: preemption.Ways | None = None
    ) -> Fit:
        """Book the best of the instances that fit, and after those, the ones where evicting makes room."""
        warnings, ways, end = self.unknown + self.failed, by_evicting or {}, later(plan.length, start)
        ranked = self._score(plan, fitting, start, warnings)
        assignment = assign({target: each + list(ways.get(target, ())) for target, each in ranked.items()})
        if assignment is None:
            return Fit(status=Status.BUSY, start=start, end=end, warnings=warnings)
        victims: dict[str, list[Booking]] = {}
        needed_at: dict[str, int] = {}
        for target, evictions in ways.items():
            for chosen in evictions.keys() & assignment[target]:
                victims.setdefault(target.resource, []).extend(lost := evictions[chosen])
                instance = self.snapshot.resources[target.resource].instances[chosen.free.instance]
                for lot, time in preemption.when_needed(instance, chosen.free, chosen.demand, start, lost):
                    time = max(time, self.query.now, min(victim.start for victim in lot))
                    needed_at |= {victim.id: time for victim in lot}
        return Fit(
            status=Status.UNKNOWN if self.unknown else Status.AVAILABLE,
            start=start,
            end=end,
            bookings=plan.bookings(assignment, start),
            pinned=list(self.query.selected),
            victims=victims,
            needed_at=needed_at,
            warnings=warnings + explain.remarks(plan),
        )

    def _score(self, plan: Plan, fitting: Candidates, start: int, warnings: list[str]) -> Candidates:
        """Each target's instances, best first."""
        ranked = dict(fitting)
        for target, each in fitting.items():
            if len(each) > 1:
                parts, resource = plan.parts[target], self.snapshot.resources[target.resource]
                window = start + min(part.start for part in parts), later(max(p.end for p in parts), start)
                usable = self.instances[target.resource]
                ranked[target] = placement.rank(resource, usable, target, each, window, self.query, warnings)
        return ranked

    def _fit_series(self) -> Fit:
        starts, warnings = self.query.series, self.unknown + self.failed
        series.require_bounded(self.plans[0], len(starts))
        suited = [series.most_suited(each, starts, self._fits) for each in self.candidates]
        best = max(range(len(suited)), key=lambda index: suited[index][1])
        plan, ranked = self.plans[best], self._score(self.plans[best], suited[best][0], starts[0], warnings)
        assignment = assign(ranked) or assign(self.candidates[best]) or {}
        fit = series.fit_series(plan, assignment, self.query, warnings + explain.remarks(plan))
        return structs.replace(fit, status=Status.UNKNOWN) if self.unknown and fit.bookings else fit

    # Admit

    def _admit(self, fit: Fit) -> Fit:
        """The fit, unless a rule refuses it. Every start and length that is offered instead is admitted."""
        query = self.query
        if fit.status is Status.BUSY and not query.series:
            return self._with_admitted_starts(fit)
        if not (refusal := self._refusal(fit)):
            return self._with_admitted_occurrences(fit) if query.series else fit
        movable = not (query.series or query.running)
        instead = self._first_admitted(fit.start + refusal.delay_s) if movable and refusal.delay_s else None
        if instead and query.when_possible:
            return instead
        has_window = (query.length or query.changing) and not query.series
        longest = self._longest_admitted(fit, fit.end - fit.start, self._refusal) if has_window else 0
        return Fit(
            status=Status(refusal.outcome.value),
            start=fit.start,
            end=fit.end,
            warnings=[refusal.detail],
            earliest_start=_start(instead),
            longest_fit_s=longest or None,
        )

    def _longest_admitted(self, fit: Fit, most: int, refusal: Callable[[Fit], Refusal | None]) -> int:
        """The longest length up to `most` that is admitted. What admits one length admits a shorter one."""

        def refused(length: int) -> bool:
            end = fit.start + length
            cut = [structs.replace(b, end=min(b.end, end)) for b in fit.bookings if b.start < end]
            return refusal(structs.replace(fit, bookings=cut)) is not None

        if not refused(most):
            return most
        return bisect_left(range(1, min(most, limits.DURATION_S + 1)), True, key=refused)

    def _with_admitted_occurrences(self, fit: Fit) -> Fit:
        def admitted(each: Occurrence) -> Occurrence:
            if not each.earliest_start:
                return each
            first = self._first_admitted(int(each.earliest_start.timestamp()))
            return structs.replace(each, earliest_start=to_end(_start(first)))

        return structs.replace(fit, occurrences=[admitted(each) for each in fit.occurrences])

    def _with_admitted_starts(self, busy: Fit) -> Fit:
        first_fit = _start(self._first_admitted(busy.earliest_start))
        slot, horizon = busy.next_slot, busy.start + self.query.slot_horizon_s
        while slot < horizon and (found := _start(self._first_admitted(slot))) > slot:
            slot = found + (busy.start - found) % self.query.slot_step_s
        if longest := busy.longest_fit_s:
            bookings = self.plans[0].bookings(assign(self.candidates[0]) or {}, busy.start)
            longest = self._longest_admitted(
                structs.replace(busy, bookings=bookings), longest, self._ruled_out
            )
        return structs.replace(
            busy,
            longest_fit_s=longest,
            earliest_start=first_fit,
            next_slot=slot if slot < horizon else FOREVER,
            warnings=busy.warnings + self.refused[:1],
        )

    def _first_admitted(self, start: int) -> Fit | None:
        """Capacity and the rules move the start up in turn, until they agree."""
        for _ in range(MOST_REFUSALS):
            if (start := earliest_start(self.candidates, start, self.query.latest)) == FOREVER:
                break
            if not (refusal := self._refusal(fit := self._fit_at(start))):
                return fit
            self.refused.append(refusal.detail)
            start += refusal.delay_s or FOREVER
        return None

    def _refusal(self, fit: Fit) -> Refusal | None:
        for owner, (until, refusal) in sorted(self.query.refusals.items()):
            if fit.start < until and any(booking.owner == owner for booking in fit.bookings):
                return structs.replace(refusal, delay_s=until - fit.start if until < FOREVER else None)
        return self._ruled_out(fit)

    def _ruled_out(self, fit: Fit) -> Refusal | None:
        """Of the owners' rules, the refusal that lasts longest."""
        refusals = []
        for owner, rules in self.snapshot.rules.items():
            victims = [v.id for name, each in fit.victims.items() if peer_of(name) == owner for v in each]
            if (lines := lines_for(owner, fit.bookings)) and (refusal := rules.refusal(lines, victims)):
                refusals.append(refusal)
        return max(refusals, key=lambda refusal: refusal.delay_s or FOREVER, default=None)


def _shortages(candidates: Candidates, fitting: Candidates, start: int) -> Shortages:
    """On each resource where too few instances fit, what the others lack."""
    found: Shortages = {}
    for target, each in candidates.items():
        if not assign({other: fit for other, fit in fitting.items() if other.resource == target.resource}):
            for candidate in each:
                if candidate not in fitting[target]:
                    lacks = shortages(candidate.free, candidate.demand, start)
                    found.setdefault(target.resource, {})[candidate.free.instance] = lacks
    return found


def _longest_fit(plans: Sequence[Candidates], lacks: Sequence[Shortages], start: int) -> int:
    """Until the first target runs short on its best instances, with time left for their buffer."""
    longest = 0
    for candidates, short in zip(plans, lacks, strict=True):
        until = FOREVER
        for target, each in candidates.items():
            if by_instance := short.get(target.resource):
                firsts = (by_instance.get(candidate.free.instance, ()) for candidate in each)
                lasts = sorted(min([s.start for s in first], default=FOREVER) for first in firsts)
                # Targets that share a resource compete for it, so only its first shortage is sure to be safe.
                shared = sum(other.resource == target.resource for other in candidates) > 1
                until = min(until, lasts[0 if shared else -target.nodes] - each[0].free.buffer_s)
        longest = max(longest, until - start)
    return longest


def _start(fit: Fit | None) -> int:
    return fit.start if fit else FOREVER
