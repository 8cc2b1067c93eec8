"""Answers a question from the cache, after asking briefly for the planners that it lacks."""

from msgspec import structs

from scheduler_svc.federation.cache import PlannerCache
from scheduler_svc.federation.loads import Loads
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.scheduling import Attempt
from scheduler_svc.model.check import Status
from scheduler_svc.model.names import ANY_PEER, peer_of, with_peer
from scheduler_svc.model.time import later
from scheduler_svc.planning.assessment import Grid
from scheduler_svc.planning.plan import Layouts
from scheduler_svc.scheduling.checking.finder import find
from scheduler_svc.scheduling.checking.finding import Finding
from scheduler_svc.scheduling.checking.question import Question
from scheduler_svc.scheduling.checking.quotas import within_quotas
from scheduler_svc.scheduling.checking.refit import refit
from scheduler_svc.scheduling.checking.survey import Surveyor
from scheduler_svc.settings import Settings

_RANKS = {Status.AVAILABLE: 0, Status.BUSY: 1, Status.OVER_QUOTA: 1, Status.UNKNOWN: 2, Status.NEVER_FITS: 3}


class Lookout:
    def __init__(self, ledger: Ledger, cache: PlannerCache, loads: Loads, settings: Settings) -> None:
        self._ledger = ledger
        self._cache = cache
        self._surveyor = Surveyor(cache, loads)
        self._grid = Grid(settings.slot_step_s, settings.slot_horizon_s)

    async def look(self, layouts: Layouts, question: Question) -> Finding:
        await self._cache.fetch(self.peers(layouts))
        return self._find_anywhere(layouts, question) if layouts.anywhere else self._find(layouts, question)

    async def look_again(self, attempt: Attempt, question: Question) -> Finding:
        """For the bookings that a scheduling has, in another window."""
        await self._cache.fetch(attempt.owners())
        return within_quotas(
            self._ledger.state, lambda asked: refit(self._surveyor, attempt, asked, self._grid), question
        )

    def peers(self, layouts: Layouts) -> list[str]:
        """Those on whose planners the answer depends."""
        named = [peer for peer in map(peer_of, layouts.graph.largest) if peer != ANY_PEER]
        return named + self._candidates(layouts) if layouts.anywhere else named

    def has_a_choice(self, layouts: Layouts, question: Question) -> bool:
        """Whether the answer includes when or where, and so depends on what others have just been given."""
        for resource in layouts.graph.largest:
            peer, _, resource_id = resource.partition("/")
            offer = planner.offers.get(resource_id) if (planner := self._cache.fresh(peer)) else None
            if resource not in question.selected and (not offer or len(offer.capacities) > 1):
                return True
        return question.when_possible

    def _find(self, layouts: Layouts, question: Question) -> Finding:
        return within_quotas(
            self._ledger.state, lambda asked: find(self._surveyor, layouts, asked, self._grid), question
        )

    def _find_anywhere(self, layouts: Layouts, question: Question) -> Finding:
        """The finding on the peer where it starts soonest. Ties go to this peer, then by id."""
        findings = []
        for peer in self._candidates(layouts):
            selected = {with_peer(resource, peer): each for resource, each in question.selected.items()}
            findings.append(self._find(layouts.on_peer(peer), structs.replace(question, selected=selected)))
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
