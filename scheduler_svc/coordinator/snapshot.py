"""Gathering what `find` needs: planners and loads from the cache, and this peer's admission rules."""

from collections.abc import Mapping

from scheduler_svc.federation.cache import PlannerCache
from scheduler_svc.federation.loads import Loads
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.state import LedgerState, Transaction
from scheduler_svc.model.booking import Booking, BookingState
from scheduler_svc.model.names import with_peer
from scheduler_svc.model.resource import Placement
from scheduler_svc.owner.admission import Admission, Applicant, admission_for
from scheduler_svc.planning.explain import Fit
from scheduler_svc.planning.plan import Plans
from scheduler_svc.planning.planner import InstancePlanner
from scheduler_svc.planning.query import Query, ResourceSnapshot, Snapshot


class Snapshots:
    def __init__(self, ledger: Ledger, cache: PlannerCache, loads: Loads) -> None:
        self.pending: dict[str, Fit] = {}  # by group: what holds have chosen, until their owners answer
        self._ledger = ledger
        self._cache = cache
        self._loads = loads

    async def fetch(self, plans: Plans) -> None:
        """Ask briefly for the planners that are needed and not fresh."""
        await self._cache.fetch([*plans.peers, *self._offering(plans)] if plans.anywhere else plans.peers)

    def take(self, query: Query, tx: Transaction | None = None, *, to_hold: bool = False) -> Snapshot:
        """Inside a command, this peer's own planner is that of `tx`. A hold also counts the pending ones."""
        plans, own = query.plans, self._ledger.peer_id
        anywhere, names = self._offering(plans) if plans.anywhere else [], plans.resources
        if anywhere:
            names = list(dict.fromkeys(with_peer(name, peer) for peer in anywhere for name in names))
        resources, missing, widest = {}, {}, 1
        for name in names:
            peer, _, resource_id = name.partition("/")
            if not (planner := tx.planner if tx and peer == own else self._cache.fresh(peer)):
                continue
            if (instances := planner.offered.get(resource_id)) is None:
                missing[name] = list(self._cache.planner(peer).offers)
                continue
            if to_hold and self.pending and (len(instances) > 1 or query.when_possible or anywhere):
                instances = self._with_pending(name, instances, query.group)
            placement = planner.offers[resource_id].placement
            readings = self._loads.fresh(name) if placement is Placement.DYNAMIC else {}
            resources[name] = ResourceSnapshot(instances, placement, readings)
            widest = widest if name in query.selected else max(widest, len(instances))
        return Snapshot(
            peer_id=own,
            resources=resources,
            missing=missing,
            anywhere=anywhere,
            rules=_admission(tx or self._ledger.state, query) if own in (*plans.peers, *anywhere) else None,
            units=plans.size * max(len(anywhere), widest * max(1, len(query.series))),
        )

    def _offering(self, plans: Plans) -> list[str]:
        """The peers that may stand for `*`: this one first, and then by id."""
        offering = self._cache.offering(plans.anywhere)
        return sorted(offering, key=lambda peer: (peer != self._ledger.peer_id, peer))

    def _with_pending(
        self, resource: str, instances: Mapping[str, InstancePlanner], asker: str | None
    ) -> dict[str, InstancePlanner]:
        """The instances, with the pending holds that their planners do not show yet."""
        added: dict[str, list[Booking]] = {}
        for group, fit in self.pending.items():
            victims = tuple(victim.id for victim in fit.victims.get(resource, ()))
            for each in fit.bookings if group != asker else ():
                instance = instances.get(each.instance) if each.resource == resource else None
                if instance and group not in instance.groups:
                    booking = Booking(
                        id=f"{group}-pending-{each.number}",
                        resource_id=resource,
                        instance=each.instance,
                        start=each.start,
                        end=each.end,
                        demand=each.demand,
                        group=group,
                        state=BookingState.PREPARED,
                        replaces=victims,
                    )
                    added.setdefault(each.instance, []).append(booking)
        return {**instances, **{name: instances[name].with_bookings(added[name]) for name in added}}


def _admission(state: LedgerState, query: Query) -> Admission | None:
    applicant = Applicant(
        coordinator=state.peer_id,
        project=query.project,
        group=query.group or "",
        priority=query.priority,
        since=query.now if query.running else 0,
        needs_runners=query.plans.needs_runners,
    )
    return admission_for(state, applicant)
