"""Gathering what `find` needs: planners and loads from the cache, and the owners' admission rules."""

from collections.abc import Mapping

from scheduler_svc.coordinator.rules import OwnersRules
from scheduler_svc.federation.cache import PlannerCache
from scheduler_svc.federation.loads import Loads
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.state import Transaction
from scheduler_svc.model.booking import Booking, BookingState
from scheduler_svc.model.names import ANY
from scheduler_svc.model.resource import Placement
from scheduler_svc.owner.admission import Admission, Applicant, admission_for, own_admission
from scheduler_svc.planning.candidates import units_of_work
from scheduler_svc.planning.explain import Fit
from scheduler_svc.planning.instance import InstancePlanner, Instances
from scheduler_svc.planning.query import Query, ResourceSnapshot, Snapshot

FLEXIBLE_ORDERS = 10  # how many orders of its steps a flexible search typically tries on every instance


class Snapshots:
    def __init__(self, ledger: Ledger, cache: PlannerCache, loads: Loads, rules: OwnersRules) -> None:
        self.pending: dict[str, Fit] = {}  # by group: what holds have chosen, until their owners answer
        self._ledger = ledger
        self._cache = cache
        self._loads = loads
        self._rules = rules

    async def fetch(self, query: Query) -> list[str]:
        """Ask briefly for the planners and rules that are needed and not fresh. Returns who is fresh now."""
        plans = query.plans
        peers = [*plans.peers, *self._offering(query)] if plans.anywhere else plans.peers
        await self._cache.fetch(peers)
        if peers != [self._ledger.peer_id]:
            await self._rules.fetch(peers, environments=plans.needs_runners)
        return self.fresh(peers)

    def fresh(self, peers: list[str]) -> list[str]:
        return [peer for peer in peers if self._cache.fresh(peer)]

    def take(self, query: Query, tx: Transaction | None = None, *, to_hold: bool = False) -> Snapshot:
        """The snapshot for a query. With `tx`, this peer's planner is the transaction's.

        With `to_hold`, what other holds have chosen but not yet been granted counts as taken.
        """
        plans, own = query.plans, self._ledger.peer_id
        anywhere, names = self._offering(query) if plans.anywhere else [], plans.resources
        if plans.open:
            names = self._expanded(names, anywhere)
        resources, missing, widest, anywhere_units = {}, {}, 1.0, 0.0
        for name in names:
            peer, _, resource_id = name.partition("/")
            if not (planner := tx.planner if tx and peer == own else self._cache.fresh(peer)):
                continue
            if not (fleet := planner.fleets.get(resource_id)):
                missing[name] = list(self._cache.planner(peer).offers)
                continue
            instances = planner.instances(resource_id)
            if to_hold and self.pending and (len(instances) > 1 or query.when_possible or plans.open):
                instances = self._with_pending(name, planner.offered[resource_id], query.group)
            readings = self._loads.fresh(name) if fleet.offer.placement is Placement.DYNAMIC else {}
            resources[name] = ResourceSnapshot(fleet, instances, readings)
            if isinstance(query.selected.get(name), str | int):
                units = 1.0
            elif query.flexible:
                units = len(fleet.names) * FLEXIBLE_ORDERS
            else:
                units = units_of_work(fleet, query)
            widest, anywhere_units = max(widest, units), anywhere_units + units * bool(plans.open)
        return Snapshot(
            peer_id=own,
            resources=resources,
            missing=missing,
            anywhere=anywhere,
            bandwidths=self._cache.bandwidths() if plans.has_outputs else {},
            rules={
                p: rules for p in (*plans.peers, *anywhere) if (rules := self._admission(p, query, tx, names))
            },
            own_rules=self._own_rules(query, tx) if (tx or self._ledger.state).quotas.records else None,
            unpriced=[peer for peer in (*plans.peers, *anywhere) if self._rules.are_unknown(peer)],
            known_peers=self._known_peers() if len(resources) + len(missing) < len(names) else [],
            units=int(
                (plans.steps * max(widest, anywhere_units) + (plans.size - plans.steps))
                * max(1, len(query.series))
            ),
        )

    def _expanded(self, names: list[str], anywhere: list[str]) -> list[str]:
        """The names, with each `*` expanded. An id stays `*` if its peer is unknown or offers nothing."""
        found: dict[str, None] = {}
        for name in names:
            peer, _, resource_id = name.partition("/")
            for each in anywhere if peer == ANY else [peer]:
                offered = (
                    planner.offers if resource_id == ANY and (planner := self._cache.fresh(each)) else ()
                )
                found |= {f"{each}/{key}": None for key in offered or [resource_id]}
        return list(found)

    def _admission(
        self, peer: str, query: Query, tx: Transaction | None, names: list[str]
    ) -> Admission | None:
        if peer != self._ledger.peer_id:
            return self._rules.admission(peer, query)
        own = [name.removeprefix(f"{peer}/") for name in names]
        return admission_for(tx or self._ledger.state, Applicant.of(peer, query), own)

    def _own_rules(self, query: Query, tx: Transaction | None) -> Admission | None:
        if not (state := tx or self._ledger.state).accounts.reach_elsewhere:
            return None
        record = state.schedulings.get(query.scheduling_id or "")
        return own_admission(state, Applicant.of(state.peer_id, query), record)

    def _known_peers(self) -> list[str]:
        return sorted({*self._cache.peers, *self._ledger.state.epochs})

    def _offering(self, query: Query) -> list[str]:
        """The peers that may stand for `*`: this one first, and then by id."""
        names = query.plans.anywhere
        # The steps of a rigid plan go to one peer, which must have all that they name.
        wanted = [[name] for name in names] if query.flexible else [names]
        offering = {peer for each in wanted for peer in self._cache.offering([n for n in each if n != ANY])}
        return sorted(offering, key=lambda peer: (peer != self._ledger.peer_id, peer))

    def _with_pending(
        self, resource: str, instances: Mapping[str, InstancePlanner], asker: str | None
    ) -> Instances:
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
        return Instances(
            each.with_bookings(added[name]) if name in added else each for name, each in instances.items()
        )
