"""Answers a question from the cache, after asking briefly for the planners that it lacks."""

from functools import partial

from msgspec import structs

from scheduler_svc.coordinator.checking.finder import Finder
from scheduler_svc.coordinator.checking.finding import Finding
from scheduler_svc.coordinator.checking.question import Question
from scheduler_svc.coordinator.checking.quotas import Find, within_quotas
from scheduler_svc.coordinator.checking.survey import Surveyor
from scheduler_svc.federation.cache import PlannerCache
from scheduler_svc.federation.loads import Loads
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.scheduling import Generation
from scheduler_svc.model.check import Status
from scheduler_svc.model.names import with_peer
from scheduler_svc.model.time import later
from scheduler_svc.planning.assessment import Grid
from scheduler_svc.planning.plan import Layouts
from scheduler_svc.pool import Evaluation, Pool
from scheduler_svc.settings import Settings

_RANKS = {Status.AVAILABLE: 0, Status.BUSY: 1, Status.OVER_QUOTA: 1, Status.UNKNOWN: 2, Status.NEVER_FITS: 3}


class Lookout:
    def __init__(
        self, ledger: Ledger, cache: PlannerCache, loads: Loads, pool: Pool, settings: Settings
    ) -> None:
        self._ledger = ledger
        self._cache = cache
        self._pool = pool
        self._surveyor = Surveyor(cache, loads)
        self._grid = Grid(settings.slot_step_s, settings.slot_horizon_s)

    async def look(self, evaluation: Evaluation, layouts: Layouts, question: Question) -> Finding:
        finder = Finder(self._surveyor, self._grid, evaluation)
        if layouts.anywhere:
            return await self._look_anywhere(finder, layouts, question)
        await self._cache.fetch(layouts.peers)
        return await self._within_quotas(partial(finder.find, layouts), question)

    async def look_again(self, attempt: Generation, question: Question) -> Finding:
        """For the bookings that a scheduling has, in another window."""
        await self._cache.fetch(attempt.owners())
        with self._pool.evaluation() as evaluation:
            finder = Finder(self._surveyor, self._grid, evaluation)
            return await self._within_quotas(partial(finder.refit, attempt), question)

    def has_a_choice(self, layouts: Layouts, question: Question) -> bool:
        """Whether the answer includes when or where, and so depends on what others have just been given."""
        for resource in layouts.graph.largest:
            peer, _, resource_id = resource.partition("/")
            offer = planner.offers.get(resource_id) if (planner := self._cache.fresh(peer)) else None
            if resource not in question.selected and (not offer or len(offer.capacities) > 1):
                return True
        return question.when_possible

    async def _look_anywhere(self, finder: Finder, layouts: Layouts, question: Question) -> Finding:
        """The finding on the peer where it starts soonest. Ties go to this peer, then by id."""
        candidates, findings = self._candidates(layouts), []
        await self._cache.fetch([*layouts.peers, *candidates])
        finder.evaluation.weigh(layouts.size * len(candidates))
        for peer in candidates:
            selected = {with_peer(resource, peer): each for resource, each in question.selected.items()}
            find = partial(finder.find, await finder.evaluation.run(layouts.on_peer, peer))
            findings.append(await self._within_quotas(find, structs.replace(question, selected=selected)))
        if not findings:
            end = later(question.length or layouts.unlimited().length, question.start)
            warning = f"No known peer offers {' and '.join(f'*/{name}' for name in layouts.anywhere)}"
            return Finding(status=Status.NEVER_FITS, start=question.start, end=end, warnings=[warning])
        best = min(findings, key=_rank)
        if best.status is Status.BUSY:
            return structs.replace(
                best, next_slot=min(each.next_slot for each in findings if each.status is best.status)
            )
        return best

    async def _within_quotas(self, find: Find, question: Question) -> Finding:
        return await within_quotas(self._ledger.state, find, question, self._grid)

    def _candidates(self, layouts: Layouts) -> list[str]:
        offering = [
            peer
            for peer, cached in self._cache.peers.items()
            if all(resource_id in cached.planner.offers for resource_id in layouts.anywhere)
        ]
        return sorted(offering, key=lambda peer: (peer != self._ledger.peer_id, peer))


def _rank(finding: Finding) -> tuple[int, int, bool, int]:
    missed = sum(not occurrence.available for occurrence in finding.occurrences)
    start = finding.start if finding.bookings else finding.earliest_start
    return _RANKS[finding.status], missed, bool(finding.victims), start
