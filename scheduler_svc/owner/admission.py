"""The admission rules: beyond capacity, whether a peer lets a scheduling have these bookings.

The owner asks them before it grants a hold. The coordinator asks the same rules while it plans, so that it
offers only what can be had. A rule yields a `Refusal` for "no" or "not before", and nothing for "yes".
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from msgspec import Struct, structs

from scheduler_svc.ledger.accounts import Holder, count, replaceable
from scheduler_svc.ledger.records.milestones import spans
from scheduler_svc.ledger.records.owned import OwnedBookings
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.ledger.records.site import StoredQuota
from scheduler_svc.ledger.state import LedgerState
from scheduler_svc.model.booking import Booking, BookingState
from scheduler_svc.model.names import ANY
from scheduler_svc.model.price import Rate
from scheduler_svc.model.protocol import Line, Outcome, OwnerRules, SharedQuota, SharedTariff
from scheduler_svc.model.quantities import spell_amount
from scheduler_svc.model.quota import OTHER_PEERS
from scheduler_svc.model.time import FOREVER, LATEST, later, spell_length, spell_span, spell_time
from scheduler_svc.owner.budgets import Budget
from scheduler_svc.owner.tariffs import member_until, offered
from scheduler_svc.planning.explain import some_of
from scheduler_svc.planning.fit import DemandProfile, FreeCapacity, earliest, lacking, shortages
from scheduler_svc.planning.instance import InstancePlanner
from scheduler_svc.planning.plan import lines_for
from scheduler_svc.planning.pricing import Use, is_committed
from scheduler_svc.planning.profile import excess, footprint
from scheduler_svc.planning.query import Query, Refusal


class Applicant(Struct, frozen=True, kw_only=True):
    """The scheduling that asks for bookings, as the rules see it."""

    coordinator: str
    project: str  # known only when this peer is the coordinator
    user: str | None = None  # also known only to the coordinator
    group: str
    now: int
    priority: int = 0
    since: int  # in a running scheduling, the time before this is past and needs no room
    needs_runners: bool = False
    priced: Collection[str] = ()  # the resources on which a change keeps its tariff, or stays free

    @classmethod
    def of(cls, coordinator: str, query: Query) -> "Applicant":
        return cls(
            coordinator=coordinator,
            project=query.project,
            user=query.user,
            group=query.group or "",
            now=query.now,
            priority=query.priority,
            since=query.now if query.running else 0,
            needs_runners=query.plans.needs_runners,
            priced=query.rates,
        )


class Admission(Struct, frozen=True, kw_only=True):
    """What the rules read: the part of an owner's state that concerns one applicant."""

    peer_id: str
    applicant: Applicant
    quotas: Mapping[str, StoredQuota]  # the quotas that apply to the applicant, by id
    allowances: Mapping[str, InstancePlanner]  # by quota id: what is left of `max_concurrent`
    budgets: Mapping[str, Budget] = {}  # by quota id: what is left of `max_use`
    tariffs: Mapping[str, Sequence[Rate]] = {}  # offered to the applicant, by id of each priced resource
    environments: Collection[str] | None = None  # None in a coordinator's own rules
    entitled: Sequence[Booking]  # its confirmed bookings, which it may keep even if over a quota
    ungranted: Collection[str] = ()  # resources whose back end has no grant for the applicant

    @property
    def subject(self) -> str:
        own = self.applicant.coordinator == self.peer_id
        return f"project:{self.applicant.project}" if own else f"peer:{self.applicant.coordinator}"

    def allowed(self, resource_id: str) -> dict[str, FreeCapacity]:
        covering = (name for name in self.allowances if self.quotas[name].covers(resource_id))
        return {name: self.allowances[name].free_for(self.applicant.group) for name in covering}

    def refusal(self, lines: list[Line], victims: Collection[str]) -> Refusal | None:
        """The refusal that lasts longest, or None if all rules agree.

        A change that takes no more than the applicant has is checked only against the budgets.
        """
        gives_back = self.entitled and _only_gives_back(self.entitled, lines)
        found = [each for rule in ([max_use] if gives_back else RULES) for each in rule(self, lines, victims)]
        return max(found, key=lambda refusal: refusal.delay_s or FOREVER) if found else None

    def refused_delays(self, lines: list[Line], most_s: int) -> Iterator[tuple[int, int]]:
        for name, quota, covered in self.under_each_quota(lines):
            if quota.max_advance_s is not None:
                last_end = max(line.end for line in covered)
                yield max(0, self.applicant.now + quota.max_advance_s - last_end + 1), FOREVER
            if budget := self.budgets.get(name):
                yield from budget.refused_delays(covered, most_s)
            if allowance := self.allowances.get(name):
                skylines = allowance.free_for(self.applicant.group).skylines
                for dimension, start, length, amount in _limited_demand(quota, covered).boxes:
                    end = later(length, start)
                    for since, until, _ in skylines[dimension].dips(amount, start, later(end, most_s)):
                        yield max(0, since - end + 1), until - start

    def frozen(self) -> "Admission":
        allowances = {name: allowance.frozen() for name, allowance in self.allowances.items()}
        budgets = {name: budget.frozen() for name, budget in self.budgets.items()}
        environments = None if self.environments is None else set(self.environments)
        return structs.replace(
            self, quotas=dict(self.quotas), allowances=allowances, budgets=budgets, environments=environments
        )

    def under_each_quota(
        self, lines: list[Line], limit: str | None = None
    ) -> list[tuple[str, StoredQuota, list[Line]]]:
        """The quotas that cover any of these lines, each with its lines. With `limit`, those that set it."""
        return [
            (name, quota, covered)
            for name, quota in self.quotas.items()
            if limit is None or getattr(quota, limit) not in (None, {})
            if (covered := [line for line in lines if quota.covers(line.resource_id)])
        ]

    def over_quota(self, name: str, detail: str, delay_s: int | None = None) -> Refusal:
        subject = self.quotas[name].subject
        return Refusal(f"{subject} would be over the quota {name} of {self.peer_id}: {detail}", delay_s)


def admission_for(
    state: LedgerState, applicant: Applicant, resource_ids: Collection[str]
) -> Admission | None:
    """This peer's rules as the owner of these resources, or None if no rule applies."""
    holder = Holder(applicant.coordinator, applicant.project, applicant.user)
    quotas = state.accounts.quotas(holder) if state.quotas.records else {}
    tariffs = offered(state, holder, applicant.now, resource_ids)
    ungranted = [
        key
        for key in resource_ids
        if (backend := state.backend(key))
        and not backend.grant(state.peer_id, holder.coordinator, holder.project)
    ]
    asks_for_priority = applicant.priority and applicant.coordinator != state.peer_id
    if not (quotas or tariffs or ungranted or asks_for_priority or applicant.needs_runners):
        return None
    owned = state.owned.get(applicant.group)
    confirmed = owned.having(BookingState.CONFIRMED) if owned else []
    # If a claimant is about to evict these bookings, their part of the quota is promised to it.
    claimed = confirmed and any(each.claimants(confirmed) for each in state.accounts.allowances.values())
    return Admission(
        peer_id=state.peer_id,
        applicant=applicant,
        quotas=quotas,
        allowances=_allowances(state, quotas),
        budgets=_budgets(state, quotas, owned),
        tariffs=tariffs,
        environments=state.environments.records.keys(),
        entitled=[] if claimed else confirmed,
        ungranted=ungranted,
    )


def own_admission(state: LedgerState, applicant: Applicant, record: Scheduling | None) -> Admission | None:
    """The quotas that this peer, as the coordinator, sets on what its projects book on any peer.

    The lines that they check must name each resource in full, as PEER/ID.
    """
    holder = Holder(state.peer_id, applicant.project, applicant.user, elsewhere=True)
    if not (quotas := state.accounts.quotas(holder) if state.quotas.records else {}):
        return None
    return Admission(
        peer_id=state.peer_id,
        applicant=applicant,
        quotas=quotas,
        allowances=_allowances(state, quotas),
        budgets=_budgets(state, quotas, record),
        entitled=state.accounts.bookings(record) if record and record.confirmed_at is not None else [],
    )


def _allowances(state: LedgerState, quotas: Mapping[str, StoredQuota]) -> dict[str, InstancePlanner]:
    return {
        name: state.accounts.allowance(name, each) for name, each in quotas.items() if each.max_concurrent
    }


def _budgets(
    state: LedgerState, quotas: Mapping[str, StoredQuota], own: OwnedBookings | Scheduling | None
) -> dict[str, Budget]:
    budgets = {}
    for name, quota in quotas.items():
        if quota.max_use:
            replaced: dict[int, Use] = {}
            if own:
                count(replaced, quota, replaceable(own))
            used = state.accounts.used.get((name, quota.subject), {})
            committed = [b for b in _confirmed(own) if is_committed(b) and quota.covers(b.resource_id)]
            budgets[name] = Budget(quota, used, replaced, committed)
    return budgets


def _confirmed(record: OwnedBookings | Scheduling | None) -> Sequence[Booking | Line]:
    if isinstance(record, OwnedBookings):
        return record.having(BookingState.CONFIRMED)
    return lines_for(ANY, record.standing()) if record and record.confirmed_at is not None else []


def rules_for(state: LedgerState, coordinator: str, groups: Collection[str]) -> OwnerRules:
    """The rules that another peer may see: only the quotas and tariffs that apply to it."""
    holder, quotas = Holder(coordinator), {}
    for name, quota in state.accounts.quotas(holder).items():
        counted = state.accounts.allowance(name, quota).groups if quota.max_concurrent else {}
        used = {
            period: {key: use[key] for key in quota.max_use if key in use}
            for period, use in state.accounts.used.get((name, quota.subject), {}).items()
        }
        quotas[name] = SharedQuota(
            **structs.asdict(quota), used=used, groups=[g for g in groups if g in counted]
        )
    tariffs = {
        key: [SharedTariff(rate=rate, until=member_until(state, holder, rate.partnership)) for rate in rates]
        for key, rates in offered(state, holder, 0, state.resources).items()
    }
    return OwnerRules(quotas=quotas, environments=list(state.environments), tariffs=tariffs)


def _only_gives_back(had: Sequence[Booking], lines: list[Line]) -> bool:
    """Whether the lines take no more than `had` of any resource at any time."""
    for resource_id in {line.resource_id for line in lines}:
        before = footprint((b.start, b.end, b.demand) for b in had if b.resource_id == resource_id)
        after = footprint((b.start, b.end, b.demand) for b in lines if b.resource_id == resource_id)
        if any(excess(after, before).values()):
            return False
    return True


def _limited_demand(quota: StoredQuota, lines: list[Line]) -> DemandProfile:
    """The lines' combined demand, in the dimensions that `max_concurrent` limits."""
    load = footprint((line.start, line.end, line.demand) for line in lines)
    return DemandProfile({key: load[key] for key in load if key in quota.max_concurrent})


def environments_exist(admission: Admission, lines: list[Line], _: Collection[str]) -> Iterator[Refusal]:
    if not admission.applicant.needs_runners or admission.environments is None:
        return
    for name in sorted({name for line in lines for name in line.environments}):
        if name not in admission.environments:
            yield Refusal(f"{admission.peer_id} has no environment {name}", outcome=Outcome.NEVER_FITS)


def has_grant(admission: Admission, lines: list[Line], _: Collection[str]) -> Iterator[Refusal]:
    for resource_id in sorted(admission.ungranted):
        if all(line.resource_id != resource_id for line in lines):
            continue
        detail = f"{admission.peer_id}/{resource_id} has no grant for {admission.subject} in `backend.grants`"
        yield Refusal(detail, outcome=Outcome.NEVER_FITS)


def has_tariff(admission: Admission, lines: list[Line], _: Collection[str]) -> Iterator[Refusal]:
    for line in lines:
        if line.rate and line.end == FOREVER:
            yield Refusal(f"{line.resource_id} has a price, so a booking of it needs an end")
            return
        if line.rate or line.resource_id not in admission.tariffs:
            continue
        name = f"{admission.peer_id}/{line.resource_id}"
        if name in admission.applicant.priced:
            continue
        kinds = (
            f"{each.buying} {each.strategy}" + f" for {each.partnership}" * bool(each.partnership)
            for each in admission.tariffs[line.resource_id]
        )
        detail = f"{name} has no tariff for {admission.subject}"
        if admission.tariffs[line.resource_id]:
            detail += f" that matches what is selected. It offers {some_of(dict.fromkeys(kinds))}"
        yield Refusal(detail)
        return


def max_priority(admission: Admission, lines: list[Line], _: Collection[str]) -> Iterator[Refusal]:
    """The most specific quota decides.

    Without a quota, this peer's projects may use any priority, and other peers only 0.
    """
    applicant = admission.applicant
    if not applicant.priority:
        return
    own = applicant.coordinator == admission.peer_id
    for resource_id in dict.fromkeys(line.resource_id for line in lines):
        grants = [
            # These sort a named subject before all other peers, and one resource before all resources.
            (quota.subject == OTHER_PEERS, quota.resource_id is None, quota.max_priority)
            for quota in admission.quotas.values()
            if quota.max_priority is not None and quota.covers(resource_id)
        ]
        limit = min(grants)[2] if grants else applicant.priority if own else 0
        if applicant.priority > limit:
            yield Refusal(
                f"{admission.peer_id}/{resource_id} grants {admission.subject} a `max_priority` of {limit}, "
                f"and this asks for {applicant.priority}"
            )


def max_duration(admission: Admission, lines: list[Line], _: Collection[str]) -> Iterator[Refusal]:
    """Occurrences that overlap, or follow each other without a gap, count as one long booking."""
    for name, quota, covered in admission.under_each_quota(lines, "max_duration_s"):
        longest = since = until = 0
        for start, end in sorted(spans(covered).values()):
            since, until = (since, max(until, end)) if start <= until else (start, end)
            longest = max(longest, FOREVER if until == FOREVER else until - since)
        if longest > (limit := quota.max_duration_s or 0):
            asked = "has no end" if longest == FOREVER else f"asks for {spell_length(longest)}"
            yield admission.over_quota(name, f"the limit is {spell_length(limit)}, and this {asked}")


def max_advance(admission: Admission, lines: list[Line], _: Collection[str]) -> Iterator[Refusal]:
    """A change may keep the end that is already confirmed, even if that is past the limit."""
    for name, quota, covered in admission.under_each_quota(lines, "max_advance_s"):
        limit, end = quota.max_advance_s or 0, max(line.end for line in covered)
        if end > max([admission.applicant.now + limit, *(booking.end for booking in admission.entitled)]):
            asked = "has no end" if end == FOREVER else f"can be booked from {spell_time(end - limit)} on"
            yield admission.over_quota(
                name, f"a booking must end within {spell_length(limit)} from now, and this {asked}"
            )


def max_use(admission: Admission, lines: list[Line], _: Collection[str]) -> Iterator[Refusal]:
    for name, budget in admission.budgets.items():
        if refused := budget.refusal([line for line in lines if budget.quota.covers(line.resource_id)]):
            yield admission.over_quota(name, *refused)


def max_concurrent(admission: Admission, lines: list[Line], victims: Collection[str]) -> Iterator[Refusal]:
    for name, quota, covered in admission.under_each_quota(lines, "max_concurrent"):
        if not (allowance := admission.allowances.get(name)):
            continue
        limit, applicant = quota.max_concurrent, admission.applicant
        evicted = [allowance.bookings[victim] for victim in victims if victim in allowance.bookings]
        free = allowance.free_for(applicant.group).plus(allowance.freed_by(evicted))
        demand = _limited_demand(quota, covered).since(applicant.since)
        if too_much := lacking(limit, demand.peak):
            most, asked = (spell_amount(too_much[0], each[too_much[0]]) for each in (limit, demand.peak))
            yield admission.over_quota(name, f"the limit is {most} at once, and this asks for {asked}")
        elif delay_s := earliest(free, demand, 0, LATEST):
            first = min(shortages(free, demand, 0), key=lambda shortage: shortage.start)
            key = first.dimension
            in_use = limit[key] - free.skylines[key].least(first.start, first.end)
            most, used, asked = (spell_amount(key, amount) for amount in (limit[key], in_use, first.needed))
            detail = f"{used} is in use {spell_span(first.start, first.end)}, and this asks for {asked}"
            detail = f"the limit is {most} at once, {detail}"
            yield admission.over_quota(name, detail, delay_s if delay_s < FOREVER else None)


Rule = Callable[[Admission, list[Line], Collection[str]], Iterator[Refusal]]

RULES: tuple[Rule, ...] = (
    environments_exist,
    has_grant,
    has_tariff,
    max_priority,
    max_duration,
    max_advance,
    max_concurrent,
    max_use,
)
