"""What a claimed runner takes of a bookable node, and of its project's quotas.

The *charge* is a booking that belongs to no scheduling. It is stored in the runner's record, so it goes in
the same log entry as the runner, however that ends. Nothing evicts it, and it evicts nothing.
"""

from collections.abc import Iterable, Iterator

from msgspec import structs

from scheduler_svc.ledger.accounts import Holder
from scheduler_svc.ledger.records.nomad import StoredRunner
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.booking import NEVER_EVICTED, OUTSIDE, Booking
from scheduler_svc.model.errors import Refused
from scheduler_svc.model.time import spell_length, spell_time
from scheduler_svc.owner.bookings import expire_drafts
from scheduler_svc.planning.instance import InstancePlanner


def first_with_room(
    tx: Transaction, runner_ids: Iterable[str], project: str, end: int
) -> tuple[str, Booking | None]:
    """Of these idle runners, the first that the project may have until `end`, and its charge."""
    expire_drafts(tx)
    places, refusals = _places(tx), []
    for runner_id in runner_ids:
        if not (charges := list(_charges(tx, runner_id, places, end))):
            return runner_id, None
        for charge in charges:
            until, refusal = _limit(tx, charge, project, tx.now)
            if not refusal:
                return runner_id, charge
            refusals.append((until, refusal))
    until, refusal = max(refusals, key=lambda pair: pair[0])
    if until > tx.now:
        refusal.detail += f". An `inactivity_timeout_s` of {until - tx.now} would fit"
    raise refusal


def prolonged(tx: Transaction, runner: StoredRunner, end: int) -> StoredRunner:
    """The claim until `end`, or for as much of that as is free. It never loses time that it has."""
    if not (charge := runner.charge) or charge.instance not in tx.planner.offered.get(charge.resource_id, {}):
        return structs.replace(runner, expires_at=end, charge=None)
    expire_drafts(tx)
    until, _ = _limit(tx, structs.replace(charge, end=end), runner.project or "", charge.end)
    end = max(until, charge.end)
    return structs.replace(runner, expires_at=end, charge=structs.replace(charge, end=end))


def _places(tx: Transaction) -> dict[str, list[tuple[str, str]]]:
    """By the name or id of a Nomad node: the instances that name it, each with its resource."""
    places: dict[str, list[tuple[str, str]]] = {}
    for resource_id, resource in sorted(tx.resources.items()):
        for instance, node in () if resource.backend else resource.nodes.items():
            places.setdefault(node, []).append((resource_id, instance))
    return places


def _charges(
    tx: Transaction, runner_id: str, places: dict[str, list[tuple[str, str]]], end: int
) -> Iterator[Booking]:
    """One for each instance that offers cores or memory of the runner's node."""
    runner, name = tx.runners[runner_id], f"{OUTSIDE}{runner_id}"
    task = tx.environments[runner.environment].task
    size = {"cpu": task.cpu, "memory": task.memory}
    for resource_id, instance in (place for node in runner.node for place in places.get(node, ())):
        capacity = tx.resources[resource_id].offer.capacities[instance]
        if demand := {key: amount for key, amount in size.items() if capacity.get(key)}:
            yield Booking(
                id=name,
                group=name,
                resource_id=resource_id,
                instance=instance,
                start=tx.now,
                end=end,
                demand=demand,
                priority=NEVER_EVICTED,
            )


def _limit(tx: Transaction, charge: Booking, project: str, since: int) -> tuple[int, Refused | None]:
    """How long the charge can last, going by the time from `since`, and why if that is not to its end."""
    until = _free_until(tx.planner.instance(charge.resource_id, charge.instance), charge, since)
    place = f"{charge.instance} of {tx.peer_id}/{charge.resource_id}"
    limits = [(until, "busy", f"The idle runner is on {place}, which has no room from {spell_time(until)}")]
    for name, quota in tx.accounts.quotas(Holder(tx.peer_id, project)).items():
        if quota.covers(charge.resource_id):
            over = f"{quota.subject} would be over the quota {name} of {tx.peer_id}"
            if quota.max_concurrent:
                until = _free_until(tx.accounts.allowance(name, quota), charge, since)
                limits.append((until, "over_quota", f"{over} from {spell_time(until)}"))
            if (most_s := quota.max_duration_s) is not None:
                detail = f"{over}: the limit is {spell_length(most_s)}"
                limits.append((charge.start + most_s, "over_quota", detail))
    until, code, detail = min(limits)
    return until, Refused(detail, code=code) if until < charge.end else None


def _free_until(planner: InstancePlanner, charge: Booking, since: int) -> int:
    """The latest end, up to its own, that leaves time for the cleaning buffer."""
    skylines, end = planner.free_for(charge.group).skylines, charge.end + planner.buffer_s
    taken = (skylines[key].first_below(n, since, end) for key, n in charge.demand.items() if key in skylines)
    return max(since, min(taken, default=end) - planner.buffer_s)
