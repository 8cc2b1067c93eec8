"""Answers a question from the cache, after asking briefly for the planners that it lacks."""

from scheduler_svc.federation.cache import PlannerCache
from scheduler_svc.model.names import peer_of
from scheduler_svc.planning.assessment import Grid
from scheduler_svc.planning.plan import Layouts
from scheduler_svc.scheduling.checking.finder import find
from scheduler_svc.scheduling.checking.finding import Finding
from scheduler_svc.scheduling.checking.question import Question
from scheduler_svc.settings import Settings


class Lookout:
    def __init__(self, cache: PlannerCache, settings: Settings) -> None:
        self.cache = cache
        self.grid = Grid(settings.slot_step_s, settings.slot_horizon_s)

    async def look(self, layouts: Layouts, question: Question) -> Finding:
        await self.cache.fetch(map(peer_of, layouts.graph.largest))
        return find(self.cache, layouts, question, self.grid)

    def has_a_choice(self, layouts: Layouts, question: Question) -> bool:
        """Whether the answer includes when or where, and so depends on what others have just been given."""
        for resource in layouts.graph.largest:
            peer, _, resource_id = resource.partition("/")
            offer = planner.offers.get(resource_id) if (planner := self.cache.fresh(peer)) else None
            if resource not in question.selected and (not offer or len(offer.capacities) > 1):
                return True
        return question.when_possible
