"""The admission rules: beyond capacity, whether a peer lets a scheduling have these bookings.

The owner asks them before it grants a hold. The coordinator asks the same rules while it plans, so that it
offers only what can be had. A rule yields a `Refusal` for "no" or "not before", and nothing for "yes".
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from msgspec import Struct, structs

from scheduler_svc.ledger.records.scheduling import spans
from scheduler_svc.ledger.records.site import StoredQuota
from scheduler_svc.ledger.state import LedgerState
from scheduler_svc.model.booking import Booking, BookingState
from scheduler_svc.model.protocol import Line, Outcome, OwnerRules, SharedQuota
from scheduler_svc.model.quantities import spell_amount
from scheduler_svc.model.quota import OTHER_PEERS
from scheduler_svc.model.time import FOREVER, LATEST, later, spell_length, spell_span
from scheduler_svc.planning.fit import DemandProfile, earliest, lacking, shortages
from scheduler_svc.planning.instance import InstancePlanner
from scheduler_svc.planning.profile import excess, footprint
from scheduler_svc.planning.query import Query, Refusal


class Applicant(Struct, frozen=True, kw_only=True):
    """The scheduling that asks."""

    coordinator: str
    project: str  # known only when this peer is the coordinator
    group: str
    priority: int
    since: int  # what lies before this has run
    needs_runners: bool

    @classmethod
    def of(cls, coordinator: str, query: Query) -> "Applicant":
        return cls(
            coordinator=coordinator,
            project=query.project,
            group=query.group or "",
            priority=query.priority,
            since=query.now if query.running or query.siblings else 0,
            needs_runners=query.plans.needs_runners,
        )


class Admission(Struct, frozen=True, kw_only=True):
    """What the rules read: the part of an owner's state that concerns one applicant."""

    peer_id: str
    applicant: Applicant
    quotas: Mapping[str, StoredQuota]  # that bind the applicant
    allowances: Mapping[str, InstancePlanner]  # what each of those has left
    environments: Collection[str]
    entitled: Sequence[Booking]  # confirmed bookings, within which it may always stay
    ungranted: Collection[str] = ()  # resources whose back end has no grant for the applicant

    @property
    def subject(self) -> str:
        own = self.applicant.coordinator == self.peer_id
        return f"project:{self.applicant.project}" if own else f"peer:{self.applicant.coordinator}"

    def refusal(self, lines: list[Line], victims: Collection[str]) -> Refusal | None:
        """The refusal that lasts longest. A change that only gives back is always admitted."""
        if self.entitled and _only_gives_back(self.entitled, lines):
            return None
        refusals = (refusal for rule in RULES for refusal in rule(self, lines, victims))
        return max(refusals, key=lambda refusal: refusal.delay_s or FOREVER, default=None)

    def refused_delays(self, lines: list[Line], most_s: int) -> Iterator[tuple[int, int]]:
        """Of the rules, only `max_concurrent` depends on when the lines lie."""
        for name, quota, covered in self.under_each_quota(lines):
            if allowance := self.allowances.get(name):
                skylines = allowance.free_for(self.applicant.group).skylines
                for dimension, start, length, amount in _limited(quota, covered).boxes:
                    end = later(length, start)
                    for since, until, _ in skylines[dimension].dips(amount, start, later(end, most_s)):
                        yield max(0, since - end + 1), until - start

    def frozen(self) -> "Admission":
        allowances = {name: allowance.frozen() for name, allowance in self.allowances.items()}
        return structs.replace(
            self, quotas=dict(self.quotas), allowances=allowances, environments=set(self.environments)
        )

    def under_each_quota(self, lines: list[Line]) -> Iterator[tuple[str, StoredQuota, list[Line]]]:
        for name, quota in self.quotas.items():
            if covered := [line for line in lines if quota.resource_id in (None, line.resource_id)]:
                yield name, quota, covered

    def over(self, name: str, detail: str, delay_s: int | None = None) -> Refusal:
        subject = self.quotas[name].subject
        return Refusal(f"{subject} would be over the quota {name} of {self.peer_id}: {detail}", delay_s)


def admission_for(state: LedgerState, applicant: Applicant) -> Admission | None:
    """None if no rule could refuse this applicant anything, which saves asking them."""
    quotas = {
        name: quota
        for name, quota in state.quotas.records.items()
        if quota.binds(state.peer_id, applicant.coordinator, applicant.project)
    }
    asks_for_priority = applicant.priority and applicant.coordinator != state.peer_id
    ungranted = [
        key
        for key, each in state.resources.records.items()
        if each.backend and not each.backend.grant(state.peer_id, applicant.coordinator, applicant.project)
    ]
    if not (quotas or ungranted or asks_for_priority or applicant.needs_runners):
        return None
    owned = state.owned.get(applicant.group)
    confirmed = owned.having(BookingState.CONFIRMED) if owned else []
    # A claimant already counts on those bookings' part of its quota.
    claimed = any(allowance.claimants(confirmed) for allowance in state.allowances.values())
    return Admission(
        peer_id=state.peer_id,
        applicant=applicant,
        quotas=quotas,
        allowances={name: state.allowances[name] for name in quotas if name in state.allowances},
        environments=state.environments.records.keys(),
        entitled=[] if claimed else confirmed,
        ungranted=ungranted,
    )


def rules_for(state: LedgerState, coordinator: str, groups: Collection[str]) -> OwnerRules:
    """What another peer may know of the rules: the quotas that bind it, and no others."""
    quotas = {}
    for name, quota in state.quotas.records.items():
        if quota.binds(state.peer_id, coordinator, ""):
            counted = state.allowances[name].groups if name in state.allowances else {}
            quotas[name] = SharedQuota(**structs.asdict(quota), groups=[g for g in groups if g in counted])
    return OwnerRules(quotas=quotas, environments=list(state.environments))


def _only_gives_back(had: Sequence[Booking], lines: list[Line]) -> bool:
    """Whether it takes no more of any resource at any time."""
    for resource_id in {line.resource_id for line in lines}:
        before = footprint((b.start, b.end, b.demand) for b in had if b.resource_id == resource_id)
        after = footprint((b.start, b.end, b.demand) for b in lines if b.resource_id == resource_id)
        if any(excess(after, before).values()):
            return False
    return True


def _limited(quota: StoredQuota, lines: list[Line]) -> DemandProfile:
    """What they take together, in the dimensions that `max_concurrent` limits."""
    load = footprint((line.start, line.end, line.demand) for line in lines)
    return DemandProfile({key: load[key] for key in load if key in quota.max_concurrent})


def environments_exist(admission: Admission, lines: list[Line], _: Collection[str]) -> Iterator[Refusal]:
    for name in sorted({name for line in lines for name in line.environments}):
        if name not in admission.environments:
            yield Refusal(f"{admission.peer_id} has no environment {name}", outcome=Outcome.NEVER_FITS)


def has_grant(admission: Admission, lines: list[Line], _: Collection[str]) -> Iterator[Refusal]:
    for resource_id in sorted({line.resource_id for line in lines}.intersection(admission.ungranted)):
        detail = f"{admission.peer_id}/{resource_id} has no grant for {admission.subject} in `backend.grants`"
        yield Refusal(detail, outcome=Outcome.NEVER_FITS)


def max_priority(admission: Admission, lines: list[Line], _: Collection[str]) -> Iterator[Refusal]:
    """The narrowest quota decides. Without any, this peer's projects are free, and other peers have 0."""
    applicant = admission.applicant
    own = applicant.coordinator == admission.peer_id
    for resource_id in dict.fromkeys(line.resource_id for line in lines):
        grants = [
            (quota.subject == OTHER_PEERS, quota.resource_id is None, quota.max_priority)
            for quota in admission.quotas.values()
            if quota.max_priority is not None and quota.resource_id in (None, resource_id)
        ]
        limit = min(grants)[2] if grants else applicant.priority if own else 0
        if applicant.priority > limit:
            yield Refusal(
                f"{admission.peer_id}/{resource_id} grants {admission.subject} a `max_priority` of {limit}, "
                f"and this asks for {applicant.priority}"
            )


def max_duration(admission: Admission, lines: list[Line], _: Collection[str]) -> Iterator[Refusal]:
    for name, quota, covered in admission.under_each_quota(lines):
        longest = max(FOREVER if end == FOREVER else end - start for start, end in spans(covered).values())
        if quota.max_duration_s is not None and longest > quota.max_duration_s:
            asked = "has no end" if longest == FOREVER else f"asks for {spell_length(longest)}"
            yield admission.over(name, f"the limit is {spell_length(quota.max_duration_s)}, and this {asked}")


def max_concurrent(admission: Admission, lines: list[Line], victims: Collection[str]) -> Iterator[Refusal]:
    for name, quota, covered in admission.under_each_quota(lines):
        if not (allowance := admission.allowances.get(name)):
            continue
        limit, applicant = quota.max_concurrent, admission.applicant
        evicted = [allowance.bookings[victim] for victim in victims if victim in allowance.bookings]
        free = allowance.free_for(applicant.group).plus(allowance.freed_by(evicted))
        demand = _limited(quota, covered).since(applicant.since)
        if too_much := lacking(limit, demand.peak):
            most, asked = (spell_amount(too_much[0], each[too_much[0]]) for each in (limit, demand.peak))
            yield admission.over(name, f"the limit is {most} at once, and this asks for {asked}")
        elif delay_s := earliest(free, demand, 0, LATEST):
            first = min(shortages(free, demand, 0), key=lambda shortage: shortage.start)
            key = first.dimension
            in_use = limit[key] - free.skylines[key].least(first.start, first.end)
            most, used, asked = (spell_amount(key, amount) for amount in (limit[key], in_use, first.needed))
            detail = f"{used} is in use {spell_span(first.start, first.end)}, and this asks for {asked}"
            detail = f"the limit is {most} at once, {detail}"
            yield admission.over(name, detail, delay_s if delay_s < FOREVER else None)


Rule = Callable[[Admission, list[Line], Collection[str]], Iterator[Refusal]]

RULES: tuple[Rule, ...] = (environments_exist, has_grant, max_priority, max_duration, max_concurrent)
