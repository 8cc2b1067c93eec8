"""One query on named resources: filter the instances, fit, score, and ask the admission rules."""

from bisect import bisect_left
from collections.abc import Callable
from copy import copy
from dataclasses import replace

from msgspec import structs

from scheduler_svc.grouping import grouped
from scheduler_svc.model import limits
from scheduler_svc.model.booking import Booking
from scheduler_svc.model.check import NO_SUCH_PEER, Occurrence, Status, Transfer
from scheduler_svc.model.names import peer_of
from scheduler_svc.model.selector import ANY_ONE
from scheduler_svc.model.time import FOREVER, LATEST, later, to_end
from scheduler_svc.planning import explain, preemption, quotes, series
from scheduler_svc.planning.assignment import (
    Assignment,
    PlanCandidates,
    assign,
    best_at,
    earliest_start,
    next_slot,
)
from scheduler_svc.planning.candidates import FEW, Candidates, Lack, candidates_class
from scheduler_svc.planning.explain import Fit, some_of
from scheduler_svc.planning.fit import FreeCapacity
from scheduler_svc.planning.fleet import Fleet, Selection
from scheduler_svc.planning.graph import Target
from scheduler_svc.planning.plan import Layouts, Plan, PlannedBooking
from scheduler_svc.planning.pricing import price_of
from scheduler_svc.planning.profile import footprint
from scheduler_svc.planning.query import Checkpoint, Query, Refusal, ResourceSnapshot, Snapshot, selected_ids
from scheduler_svc.planning.resize import repriced
from scheduler_svc.planning.transfers import transfers

MOST_REFUSALS = 200  # by the rules, after which the search for a later start that they admit gives up


class Search:
    """Making one filters the instances, which is cheap. `run` does the rest."""

    def __init__(self, snapshot: Snapshot, query: Query, checkpoint: Checkpoint) -> None:
        self.snapshot = snapshot
        self.query = query
        self.checkpoint = checkpoint
        self.frees: dict[str, list[FreeCapacity]] = {}  # of every instance, by resource
        self.matching: dict[Target, Selection] = {}
        self.plans: list[PlanCandidates] = []  # that would fit if nothing were booked
        self.unknown: list[str] = []  # a warning for each resource of which nothing is known
        self.failed: list[str] = []  # for each instance whose free capacity cannot be worked out
        self.missing: list[str] = []  # for each resource or instance that its peer does not have
        self.refused: list[str] = []  # what the admission rules said of the starts that were passed over
        for resource in query.plans.resources:
            self._filter(resource)
        self.never = self._find_candidates()  # the answer, if no plan would fit even with nothing booked

    def run(self) -> Fit:
        if self.never:
            return self.never
        has_deadline = self.query.finish_by < FOREVER and not self.query.series
        return self._answer_by_deadline() if has_deadline else self._answer()

    def _answer(self) -> Fit:
        fit = self._fit_series() if self.query.series else self._fit_once()
        return self._priced(self._admit(fit), fit) if self._has_rules else fit

    @property
    def _has_rules(self) -> bool:
        snapshot, query = self.snapshot, self.query
        return bool(snapshot.rules or snapshot.own_rules or query.refusals or any(query.rates.values()))

    def _priced(self, fit: Fit, before_admission: Fit) -> Fit:
        """A refused fit shows the price that it would have had. A busy one is priced on any instances."""
        if not (bookings := fit.bookings or before_admission.bookings) and not self.query.series:
            bookings = quotes.quoted(self.snapshot, self.query, self._on_any_instances(fit.start))
        return structs.replace(fit, price=price) if (price := price_of(bookings)) else fit

    def _on_any_instances(self, start: int) -> list[PlannedBooking]:
        places = {each.target: each.any_places() for each in self.plans[0].targets}
        return self.plans[0].plan.bookings(places, start)

    def _answer_by_deadline(self) -> Fit:
        """Only starts that meet the deadline are offered. Without any, the first that misses it is named."""
        query, timely, regardless = self.query, copy(self), copy(self)
        plans = [plan.finishing_by(query.finish_by) for plan in self.plans]
        timely.plans = [plan for plan in plans if query.start <= plan.latest]
        fit = timely._answer() if timely.plans else None
        if fit and (fit.bookings or fit.earliest_start < FOREVER):
            return fit

        regardless.query = structs.replace(query, when_possible=False, preemption=False)
        plain = regardless._answer()
        if plain.bookings:
            plain = Fit(status=Status.BUSY, start=plain.start, end=plain.end, warnings=plain.warnings)
            plain = structs.replace(plain, earliest_start=plain.start, longest_fit_s=query.length)
        fit = fit if fit and not query.when_possible else plain
        if plain.earliest_start == FOREVER:
            return structs.replace(fit, late=True)
        warnings = [each for each in fit.warnings if each != explain.NO_END]
        return structs.replace(
            fit,
            status=Status.BUSY if query.when_possible else fit.status,
            late=True,
            warnings=[*warnings, explain.too_late(query.finish_by, plain.earliest_start)],
            earliest_start=plain.earliest_start,
            next_slot=FOREVER,
            longest_fit_s=fit.longest_fit_s and min(fit.longest_fit_s, query.finish_by - query.start),
        )

    # Filter

    def _filter(self, resource: str) -> None:
        """Find the instances that each target on it may use, by their labels and by the user's choice."""
        if not (known := self.snapshot.resources.get(resource)):
            self._explain_absent(resource)
            return
        fleet, only = known.fleet, None
        if (chosen := self.query.selected.get(resource)) is not None:
            only, absent = selected_ids(fleet, chosen)
            if absent:
                self.missing.append(f"{resource} has no instance {absent[0]}: it has {some_of(fleet.names)}")
                return
        if not fleet.names:
            self.missing.append(f"{resource} has no instances")
            return
        if (only := self._read_frees(resource, known, only)) == []:
            self.unknown.append(f"{resource} is unknown: no instance answered")
            return
        targets = [target for target in self.query.plans.targets if target.resource == resource]
        for target in targets:
            if target.fixed:
                self.matching[target] = fleet.select(ANY_ONE, dict(target.instances))
            elif target.joins:
                self.matching[target] = _joining(fleet, target, only)
            else:
                self.matching[target] = fleet.select(target.selector, only)
        if fleet.offer.single_instance and (len(targets) > 1 or targets[0].count > 1):
            self.missing.append(
                f"{resource} cannot be booked with `nodes` or `copies`, nor by steps that differ in them: "
                f"{peer_of(resource)} runs a release that gives a scheduling one instance of each resource"
            )

    def _explain_absent(self, resource: str) -> None:
        peer, others = peer_of(resource), self.snapshot.missing.get(resource)
        if others is not None:
            self.missing.append(f"{resource} does not exist: the resources of {peer} are {some_of(others)}")
        elif peer in self.snapshot.known_peers:
            self.unknown.append(f"{resource} is unknown: there is no fresh planner of the peer {peer}")
        else:
            known_peers = some_of(self.snapshot.known_peers)
            self.unknown.insert(0, f"{resource} is unknown: {NO_SUCH_PEER}. The peers are {known_peers}")

    def _read_frees(self, resource: str, known: ResourceSnapshot, only: list[str] | None) -> list[str] | None:
        """The scheduling's own bookings are not in its way. Returns `only`, less any instance that fails."""
        group, names = self.query.group, known.fleet.names
        frees = self.frees[resource] = known.instances.frees.copy()
        asked = known.instances if group or len(frees) <= FEW else ()
        for index, instance in enumerate(asked):
            try:
                frees[index] = instance.free_for(group)
            except ArithmeticError:
                self.failed.append(f"{resource} could not be evaluated on {names[index]}")
                only = [name for name in (names if only is None else only) if name != names[index]]
        siblings = [each for each in self.query.siblings if each.resource == resource]
        for name, own in grouped(siblings, lambda each: each.instance).items():
            if name in known.fleet.indexes:
                free = frees[index := known.fleet.indexes[name]]
                load = footprint([(each.start, each.end, each.demand) for each in own], free.buffer_s)
                frees[index] = free.minus_booked({key: load[key] for key in load if key in free.capacity})
        return only

    def _find_candidates(self) -> Fit | None:
        """Keep the plans that would fit if nothing were booked. Without any, say why it never fits."""
        query, reasons = self.query, list[str]()
        plans = query.plans.suiting({target: each.sizes for target, each in self.matching.items()})
        for plan in plans:
            booked = plan.at_peak(query.length) if query.length else plan
            found = PlanCandidates.of(
                booked, [self._candidates(each, plan, booked) for each in self.matching]
            )
            reasons = [reason for each in found.targets if (reason := explain.why_never(each, plan))]
            if found.shared and not reasons:
                crowded = best_at(found.each(Candidates.emptied), query.start, []).short
                reasons = [explain.TOGETHER.format(each.target.resource) for each in crowded[:1]]
            if not reasons:
                self.plans.append(found)
        if self.plans and not self.missing:
            return None
        return Fit(
            status=Status.UNKNOWN if self.failed and not self.missing else Status.NEVER_FITS,
            start=query.start,
            end=later(query.length or plans[0].length, query.start),
            warnings=self.missing + ([] if self.plans else reasons) + self.unknown + self.failed,
        )

    def _candidates(self, target: Target, plan: Plan, booked: Plan) -> Candidates:
        """The instances that are large enough for `plan`, and what `booked` takes of them."""
        matching, resource = self.matching[target], self.snapshot.resources[target.resource]
        buffer_s = resource.fleet.offer.buffer_s
        usable = matching.of_sizes(tuple([plan.suits(target, size, buffer_s) for size in matching.sizes]))
        cls, frees = candidates_class(target, booked, usable), self.frees[target.resource]
        return cls(target, booked, resource, frees, matching, usable, self.query, self.checkpoint)

    # Fit and score

    def _fit_once(self) -> Fit:
        query, start = self.query, self.query.start
        if query.running:
            return self._fit_the_rest()
        if query.when_possible:
            if (soonest := earliest_start(self.plans, start, query.latest)) < FOREVER:
                start = soonest
            elif query.latest < LATEST:
                return Fit(status=Status.BUSY, start=start, end=start)
        return self._fit_at(start, query.preemption)

    def _fit_the_rest(self) -> Fit:
        """What has run needs no room. If the rest does not fit, the earliest start is that of the whole."""
        whole, ran_s = self.plans, self.query.now - self.query.start
        self.plans = [plan.each(lambda candidates: replace(candidates, ran_s=ran_s)) for plan in whole]
        fit, self.plans = self._fit_at(self.query.start), whole
        if fit.status is Status.BUSY:
            return structs.replace(fit, earliest_start=earliest_start(whole, self.query.now))
        return structs.replace(fit, bookings=repriced(self.query.finished + fit.bookings))

    def _fit_at(self, start: int, may_preempt: bool = False) -> Fit:
        """The first plan that fits at this start, on the best instances. If none does, why not and when."""
        query, short, warned = self.query, [], []
        for plan in self.plans:
            warnings = self.unknown + self.failed
            if not (assignment := best_at(plan, start, warnings)).short:
                return self._place(plan.plan, assignment, start, warnings)
            short.append([candidates.lack(start) for candidates in assignment.short])
            warned.append(warnings)

        first, first_fit = self.plans[0], earliest_start(self.plans, start)
        if not (fit := self._preempt(first, start) if may_preempt else None):
            warnings = warned[0] + [explain.NO_END] * (first_fit == FOREVER)
            warnings += [explain.NOT_EVICTABLE] * may_preempt + explain.remarks(first.plan)
            fit = Fit(status=Status.BUSY, start=start, end=later(first.plan.length, start), warnings=warnings)
        lasts_until = max([min([lack.until for lack in lacks]) for lacks in short])
        return structs.replace(
            fit,
            lacks=short[0],
            warnings=explain.short_warnings(short[0]) + fit.warnings,
            earliest_start=first_fit,
            next_slot=next_slot(self.plans, start, first_fit, query.slot_step_s, query.slot_horizon_s),
            longest_fit_s=max(0, lasts_until - start) if query.length or query.changing else None,
            largest_fit=self._largest_fit(first, short[0], start) if fit.status is Status.BUSY else 0,
        )

    def _largest_fit(self, plan: PlanCandidates, lacks: list[Lack], start: int) -> int:
        """The most nodes or copies that could be had instead. It is 0 unless that is sure to fit."""
        if len(lacks) > 1 or not lacks[0].free or plan.shared or self.unknown or self.query.changing:
            return 0
        target, free = lacks[0].target, lacks[0].free
        if not self._has_rules:
            return free
        places = {each.target: each.any_places() for each in plan.targets}
        instance, capacity, _ = places[target][0]

        def refused(count: int) -> bool:
            copies = min(count, target.most_on_one)
            bookings = plan.plan.bookings(
                places | {target: [(instance, capacity, copies)] * (count // copies)}, start
            )
            return bool(self._refusal(Fit(status=Status.BUSY, start=start, end=start, bookings=bookings)))

        return bisect_left(range(1, free + 1), True, key=refused) if refused(free) else free

    def _preempt(self, plan: PlanCandidates, start: int) -> Fit | None:
        warnings, doomed = self.unknown + self.failed, set[preemption.Lot]()
        assignment = assign(plan, start, lambda each: preemption.make_room(each, start, doomed, warnings))
        if assignment.short:
            return None
        victims: dict[str, dict[str, Booking]] = {}
        needed_at: dict[str, int] = {}
        for target, chosen in assignment.chosen.items():
            for each in chosen:
                instance = self.snapshot.resources[target.resource].instances[each.index]
                for lot, time in preemption.when_needed(
                    instance, each.free, each.demand, start, each.victims
                ):
                    time = max(time, self.query.now, min(victim.start for victim in lot))
                    needed_at |= {victim.id: min(time, needed_at.get(victim.id, time)) for victim in lot}
                for victim in each.victims:
                    victims.setdefault(target.resource, {})[victim.id] = victim
        listed = {resource: list(each.values()) for resource, each in victims.items()}
        fit = self._place(plan.plan, assignment, start, warnings)
        return structs.replace(fit, victims=listed, needed_at=needed_at)

    def _place(self, plan: Plan, assignment: Assignment, start: int, warnings: list[str]) -> Fit:
        moved, transfer_warnings = self._transfers(plan, start) if plan.ends else ([], [])
        return Fit(
            status=Status.UNKNOWN if self.unknown else Status.AVAILABLE,
            start=start,
            end=later(plan.length, start),
            bookings=quotes.quoted(self.snapshot, self.query, plan.bookings(assignment.places(), start)),
            pinned=list(self.query.selected),
            transfers=moved,
            warnings=warnings + explain.remarks(plan) + transfer_warnings,
        )

    def _transfers(self, plan: Plan, start: int) -> tuple[list[Transfer], list[str]]:
        assert isinstance(self.query.plans, Layouts)
        graph = self.query.plans.graph
        peers = [peer_of(step.target.resource) for step in graph.steps]
        return transfers(graph, peers, [start + end for end in plan.ends], self.snapshot.bandwidths)

    def _fit_series(self) -> Fit:
        fit = series.fit_series(self.plans, self.query, self.unknown + self.failed)
        fit = structs.replace(fit, bookings=quotes.quoted(self.snapshot, self.query, fit.bookings))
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
            bookings = self._on_any_instances(busy.start)
            longest = self._longest_admitted(
                structs.replace(busy, bookings=bookings), longest, self._refusal_by_rules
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
            if (start := earliest_start(self.plans, start, self.query.latest)) == FOREVER:
                break
            if not (refusal := self._refusal(fit := self._fit_at(start))):
                return fit
            self.refused.append(refusal.detail)
            start += refusal.delay_s or FOREVER
        return None

    def _refusal(self, fit: Fit) -> Refusal | None:
        known = self.query.known_refusal(fit.start, fit.bookings)
        return known[1] if known else self._refusal_by_rules(fit)

    def _refusal_by_rules(self, fit: Fit) -> Refusal | None:
        return quotes.refusal(self.snapshot, self.query, fit.bookings, fit.victims)


def _joining(fleet: Fleet, target: Target, only: list[str] | None) -> Selection:
    """The instances that a running step may gain: those in its zone. Copies may also share its own."""
    selector, matching = target.selector, fleet.select(target.selector, only)
    own = {fleet.indexes[name] for name, _ in target.joins if name in fleet.indexes}
    zones = {fleet.labels(index).get(selector.same or "") for index in own}
    near = {index for index in matching.indexes if {fleet.labels(index).get(selector.same or "")} == zones}
    return matching.among(near if selector.copies > 1 else near - own)


def _start(fit: Fit | None) -> int:
    return fit.start if fit else FOREVER
