"""What the cache knows of the resources that a question names."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from scheduler_svc.federation.cache import PlannerCache
from scheduler_svc.planning.fit import Room
from scheduler_svc.planning.instance import InstancePlanner
from scheduler_svc.planning.planner import Planner


class Survey(Struct, frozen=True, kw_only=True):
    rooms: dict[str, list[Room]] = {}  # by resource: the instances that may be used
    planners: dict[str, Planner] = {}  # by resource
    unknown: list[str] = []  # resources on peers with no fresh planner
    missing: list[str] = []  # a sentence for each resource or instance that its peer does not have

    def instance(self, resource: str, instance: str) -> InstancePlanner:
        return self.planners[resource].instance(resource.partition("/")[2], instance)


def survey(
    cache: PlannerCache, resources: Iterable[str], selected: Mapping[str, str | int], group: str | None
) -> Survey:
    found = Survey()
    for resource in resources:
        peer, _, resource_id = resource.partition("/")
        planner = cache.fresh(peer)
        if planner is None:
            found.unknown.append(resource)
        elif resource_id not in planner.offers:
            offered = _some(planner.offers) or "none"
            found.missing.append(f"{resource} does not exist: the resources of {peer} are {offered}")
        elif instances := _selected(planner.instances(resource_id), selected.get(resource)):
            found.planners[resource] = planner
            found.rooms[resource] = [instance.room_without(group) for instance in instances]
        elif resource in selected:
            offered = _some(planner.offers[resource_id].capacities) or "none"
            found.missing.append(f"{resource} has no instance {selected[resource]}: it has {offered}")
        else:
            found.missing.append(f"{resource} has no instances")
    return found


def _selected(instances: list[InstancePlanner], choice: str | int | None) -> list[InstancePlanner]:
    if choice is None:
        return instances
    if isinstance(choice, int):
        return instances[choice : choice + 1]
    return [instance for instance in instances if instance.instance == choice]


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed if len(listed) <= 10 else [*listed[:10], "..."])
