"""What the cache knows of the resources that a question names."""

from collections.abc import Iterable, Mapping

from msgspec import Struct, structs

from scheduler_svc.federation.cache import PlannerCache
from scheduler_svc.federation.loads import Loads, Reading
from scheduler_svc.model.resource import Placement
from scheduler_svc.planning.fit import FreeCapacity
from scheduler_svc.planning.instance import InstancePlanner


class Survey(Struct, frozen=True, kw_only=True):
    """All by resource. Rooms never change, whereas `instances` go on with the cache."""

    rooms: dict[str, list[FreeCapacity]] = {}  # of the instances that may be used
    instances: dict[str, dict[str, InstancePlanner]] = {}
    placements: dict[str, Placement] = {}
    readings: dict[str, dict[str, Reading]] = {}  # where placement is dynamic
    unknown: list[str] = []  # a sentence for each resource of which nothing is known
    failed: list[str] = []  # one for each instance that could not be evaluated
    missing: list[str] = []  # a sentence for each resource or instance that its peer does not have

    @property
    def widest(self) -> int:
        """The most instances of one resource."""
        return max(map(len, self.rooms.values()), default=1)

    def without(self, places: list[tuple[str, str]]) -> "Survey":
        lost = set(places)
        rooms = {
            name: [r for r in each if (name, r.instance) not in lost] for name, each in self.rooms.items()
        }
        return structs.replace(
            self,
            rooms={name: each for name, each in rooms.items() if each},
            unknown=self.unknown
            + [f"{name} is unknown: no instance answered" for name in rooms if not rooms[name]],
            failed=self.failed
            + [f"{name} could not be evaluated on {instance}" for name, instance in places],
        )


class Surveyor(Struct, frozen=True):
    cache: PlannerCache
    loads: Loads

    def survey(
        self, resources: Iterable[str], selected: Mapping[str, str | int], group: str | None
    ) -> Survey:
        found = Survey()
        for resource in resources:
            peer, _, resource_id = resource.partition("/")
            planner = self.cache.fresh(peer)
            if planner is None:
                found.unknown.append(f"{resource} is unknown: there is no fresh planner of the peer {peer}")
            elif not (offer := planner.offers.get(resource_id)):
                offered = _some(planner.offers) or "none"
                found.missing.append(f"{resource} does not exist: the resources of {peer} are {offered}")
            elif instances := _selected(planner.instances(resource_id), selected.get(resource)):
                found.rooms[resource] = [instance.room_without(group) for instance in instances]
                found.instances[resource] = {instance.instance: instance for instance in instances}
                found.placements[resource] = offer.placement
                if offer.placement is Placement.DYNAMIC:
                    found.readings[resource] = self.loads.fresh(resource)
            elif resource in selected:
                offered = _some(offer.capacities) or "none"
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
