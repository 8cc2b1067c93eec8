"""What `find` is given: a query, and a snapshot of all that it needs to answer it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Protocol

from msgspec import Struct, structs

from scheduler_svc.model.caller import Act
from scheduler_svc.model.errors import Unavailable
from scheduler_svc.model.price import Choice, Prefer, Price, Rate
from scheduler_svc.model.protocol import Line, Outcome
from scheduler_svc.model.time import FOREVER, LATEST
from scheduler_svc.model.workflow import Workflow
from scheduler_svc.planning.fit import FreeCapacity
from scheduler_svc.planning.fleet import Fleet
from scheduler_svc.planning.instance import Instances
from scheduler_svc.planning.plan import PlannedBooking, Plans

Abandoned = Callable[[], bool]  # whether the caller has stopped waiting for the answer
Checkpoint = Callable[[], None]  # a long search calls it now and then, and it raises if that is abandoned


def checkpoint_for(abandoned: Abandoned) -> Checkpoint:
    def checkpoint() -> None:
        if abandoned():
            raise Unavailable("The check was dropped")

    return checkpoint


class Refusal(Struct, frozen=True):
    """An admission rule's "no", or with `delay_s`, its "not before"."""

    detail: str
    delay_s: int | None = None  # the same bookings would be admitted this much later
    outcome: Outcome = Outcome.OVER_QUOTA


class Rules(Protocol):
    """An owner's admission rules, as they apply to one scheduling."""

    @property
    def tariffs(self) -> Mapping[str, Sequence[Rate]]:
        """The tariffs that the scheduling is offered, by the id of each resource that has any."""

    def allowed(self, resource_id: str) -> dict[str, FreeCapacity]:
        """For each quota on this resource, what the scheduling may still take over time."""

    def refusal(self, lines: list[Line], victims: Collection[str]) -> Refusal | None: ...

    def refused_delays(self, lines: list[Line], most_s: int) -> Iterator[tuple[int, int]]:
        """The intervals of delays, up to `most_s`, with which these lines would get a "not before"."""

    def frozen(self) -> "Rules": ...


class Query(Struct, frozen=True, kw_only=True):
    """A request, resolved against the clock, the settings and the caller's role."""

    plans: Plans
    now: int
    project: str
    user: str | None = None
    act: Act | None = None  # who asks, which need not be the scheduling's `user`
    title: str | None = None
    metadata: dict[str, str] | None = None
    start: int
    asked_start: int | None = None
    length: int | None = None  # of a given window, for the whole of which the plan is booked at its peak
    selected: Mapping[str, str | int | list[str]] = {}  # by resource: the only ids to use, or one index
    choices: Mapping[str, Choice] = {}  # of tariffs, by resource
    prefer: Prefer = Prefer.SOONEST
    max_price: Price | None = None
    rates: Mapping[str, Rate | None] = {}  # by resource: those that a change keeps. None is free
    preferred: Mapping[str, Collection[str]] = {}  # by resource: instances that are kept if they fit
    scheduling_id: str | None = None  # of one that has bookings already
    group: str | None = None  # the scheduling that asks, whose own bookings are not in its way
    priority: int = 0
    preemption: bool = False
    when_possible: bool = False
    latest: int = LATEST  # with `when_possible`, a later start is of no use
    finish_by: int = FOREVER
    flexible: Workflow | None = None  # the workflow of `plans`, if each of its steps takes its own place
    max_wait_s: int = FOREVER
    # By the number of a step or storage item that has a committed tariff: the resource that it must stay on.
    committed: Mapping[int, str] = {}
    series: list[int] = []  # the starts of a recurring request
    skip_conflicts: bool = False
    assume_available: bool = False  # whether an unknown peer counts as free
    slot_step_s: int = 1  # between the starts that may be offered as `next_slot`
    slot_horizon_s: int = 0
    changing: bool = False  # the plan is that of bookings that exist
    running: bool = False  # they have started, so only what lies after `now` needs room
    finished: list[PlannedBooking] = []  # they stay as they are: over, or kept by a flexible plan
    siblings: list[PlannedBooking] = []  # of the other occurrences, where one of a series is changed
    refusals: Mapping[str, tuple[int, Refusal]] = {}  # by owner: until when it refuses this query, and why

    def known_refusal(self, start: int, bookings: list[PlannedBooking]) -> tuple[str, Refusal] | None:
        """An owner of these bookings that has already refused this start, and its refusal."""
        for owner, (until, refusal) in sorted(self.refusals.items()):
            if start < until and any(booking.owner == owner for booking in bookings):
                return owner, structs.replace(refusal, delay_s=until - start if until < FOREVER else None)
        return None


def selected_ids(fleet: Fleet, chosen: str | int | list[str]) -> tuple[list[str], list[str]]:
    """For a value of `Query.selected`: the instances, once each, and those of them that do not exist."""
    if isinstance(chosen, int):
        return fleet.names[chosen : chosen + 1], [str(chosen)] * (chosen >= len(fleet.names))
    names = list(dict.fromkeys(chosen)) if isinstance(chosen, list) else [chosen]
    return names, [name for name in names if name not in fleet.indexes]


class Reading(Struct, frozen=True):
    """The measured load of an instance."""

    taken_at: int
    used: dict[str, float]


class ResourceSnapshot(Struct, frozen=True):
    fleet: Fleet
    instances: Instances
    readings: Mapping[str, Reading] = {}  # by instance, where placement is dynamic


class Snapshot(Struct, frozen=True, kw_only=True):
    """What is known of the resources that a query names. One in neither `resources` nor `missing` is unknown.

    It shares the planners' own indexes, so it holds only until the next `await`, unless it is `frozen`.
    """

    peer_id: str
    resources: dict[str, ResourceSnapshot] = {}
    missing: dict[str, list[str]] = {}  # by a resource that its peer lacks: the ids that the peer does have
    anywhere: list[str] = []  # the peers that may stand for `*`, in the order of preference
    rules: Mapping[str, Rules] = {}  # by owner. Rules that an owner has not shared show only as its refusals
    own_rules: Rules | None = None  # this peer's, on what its projects and users book anywhere
    unpriced: list[str] = []  # owners that may have tariffs, which they have not told
    bandwidths: Mapping[str, int] = {}  # bytes a second, of the peers that publish one
    known_peers: list[str] = []  # all that were ever heard of. It is filled only if a resource is unknown
    units: int = 0  # of work for `find`: about one for each booking that is tried on an instance

    def frozen(self) -> "Snapshot":
        """One that no later booking changes, for a thread."""
        resources = {
            name: structs.replace(each, instances=each.instances.frozen)
            for name, each in self.resources.items()
        }
        rules = {owner: each.frozen() for owner, each in self.rules.items()}
        own_rules = self.own_rules.frozen() if self.own_rules else None
        return structs.replace(self, resources=resources, rules=rules, own_rules=own_rules)
