"""Requests for the stateful test, and what brute force says that their answers must be."""

from hypothesis import strategies as st
from msgspec import Struct, structs

from scheduler_svc.model.check import CheckRequest
from scheduler_svc.model.time import to_time
from scheduler_svc.model.workflow import Step, Workflow
from tests.simulation.arithmetic import by
from tests.simulation.brute_force import GRID_S, Use
from tests.simulation.sites import H100
from tests.simulation.world import ASAP_BUFFER_S, PEERS

OCCURRENCES = 3
RECURRING = ("series", "skip_conflicts")

resources = st.sampled_from(["lyon/small", "paris/big", "lyon/big", "paris/small"])
offsets = st.integers(0, 8).map(lambda n: n * GRID_S)
lengths = st.sampled_from([60, 20, 40, 120])
selectors = st.sampled_from(
    [
        {},
        {"nodes": 2},
        {"nodes": 2, "same": "rack"},
        {"nodes": 2, "where": H100},
        {"where": H100},
        {"nodes": 3},
    ]
)


class Wish(Struct, frozen=True, kw_only=True):
    steps: tuple  # (resource, gpu, length)
    chained: bool = False
    mode: str = "plain"
    priority: int = 0
    nodes: int = 1  # for each step on a big resource
    where: dict = {}
    same: str | None = None

    def nodes_on(self, resource):
        return self.nodes if resource.endswith("big") else 1

    def request(self, start, **more):
        steps = [
            Step(
                id=str(number),
                resource=resource,
                demand={"gpu": gpu},
                nodes=self.nodes_on(resource),
                where=self.where,
                same=self.same,
                duration_s=length,
                after=["0"] if number and self.chained else [],
            )
            for number, (resource, gpu, length) in enumerate(self.steps)
        ]
        if self.mode in RECURRING:
            more |= {"cron": "* * * * *", "count": OCCURRENCES}
        if self.mode not in ("plain", "series"):
            more[self.mode] = True
        return CheckRequest(
            workflow=Workflow(steps=steps), start=to_time(start), priority=self.priority, **more
        )

    def ways(self, start):
        """What it would use from this start: one list for each peer that `*` may stand for."""
        uses = []
        for resource, gpu, length in self.steps:
            begins = uses[-1].end if uses and self.chained else start
            uses.append(Use(resource, begins, begins + length, gpu, self.nodes_on(resource)))
        peers = PEERS if self.steps[0][0].startswith("*") else PEERS[:1]
        return [[structs.replace(u, resource=u.resource.replace("*", peer)) for u in uses] for peer in peers]


@st.composite
def wishes(draw):
    mode = draw(st.sampled_from(["plain", "when_possible", "preemption", *RECURRING]))
    priority = draw(st.sampled_from([50, 20, 80] if mode == "preemption" else [0, 20]))
    gpus = st.sampled_from([2, 3, 1, 2, 3, 1, 4])
    terms = {"mode": mode, "priority": priority, **draw(selectors)}
    if mode in RECURRING:
        return Wish(steps=((draw(resources), draw(gpus), 20),), **terms)
    steps = draw(st.lists(st.tuples(resources, gpus, lengths), min_size=1, max_size=2))
    if draw(st.integers(0, 4)) == 4:
        steps = [("*/" + resource.partition("/")[2], gpu, length) for resource, gpu, length in steps]
    chained = draw(st.booleans()) or len({step[0] for step in steps}) < len(steps)
    return Wish(steps=tuple(steps), chained=chained, **terms)


def seconds(time):
    return time and int(time.timestamp())


def uses_of(bookings):
    """One for each step of each occurrence. It takes a user's bookings, and a coordinator's own."""
    uses = []
    for first, *others in by(lambda booking: (booking.occurrence, booking.step), bookings).values():
        times = [time if isinstance(time, int) else seconds(time) for time in (first.start, first.end)]
        nodes = len({booking.instance for booking in (first, *others)})
        assert nodes == 1 + len(others)
        uses.append(Use(first.resource, *times, first.demand["gpu"], nodes))
    return uses


def instances_of(bookings):
    return {name: {b.instance for b in own} for name, own in by(lambda b: b.resource, bookings).items()}


def judge(brute, wish, start, result, owners):
    """Assert that the result is right. Only the quotas of `owners` can have been known."""
    if result.available:
        for own in by(lambda booking: booking.occurrence, result.bookings).values():
            assert brute.fits(
                uses_of(own), on=instances_of(own), without=[each.id for each in result.victims]
            )
        assert all(victim.priority < wish.priority for victim in result.victims)
    else:
        assert result.warnings
        assert bool(result.conflicts) == (result.status == "busy")
        assert all(conflict.free < conflict.needed for conflict in result.conflicts)
    (_judge_series if wish.mode in RECURRING else _judge_one)(brute, wish, start, result, owners)


def _judge_one(brute, wish, start, result, owners):
    def fits(time, priority=0):
        return any(brute.fits(uses, priority=priority) for uses in wish.ways(time))

    def works(time):
        return any(brute.fits(uses) and brute.within_quotas(uses, owners) for uses in wish.ways(time))

    if wish.mode == "when_possible":
        first = brute.first_start(works, max(start, brute.now + ASAP_BUFFER_S))
        assert (seconds(result.start) if result.available else None) == first
    elif result.available:
        assert uses_of(sorted(result.bookings, key=lambda booking: booking.step)) in wish.ways(start)
        assert bool(result.victims) != works(start)
    elif result.status == "over_quota":
        assert not works(start)
        assert result.earliest_start or not brute.first_start(works, start)
    else:
        assert not works(start)
        if len(wish.ways(start)) == 1:
            assert not fits(start, wish.priority if wish.mode == "preemption" else 0)
            assert seconds(result.earliest_start) == brute.first_start(works, start)


def _judge_series(brute, wish, start, result, owners):
    ((first,),) = wish.ways(-(-start // 60) * 60)
    uses = [first.later(60 * number) for number in range(OCCURRENCES)]
    fitting = [use for use in uses if brute.fits([use])]  # each on any instances
    enough = len(fitting) >= (OCCURRENCES if wish.mode == "series" else 1)
    if result.status == "over_quota":
        assert not brute.within_quotas(uses, owners)
        return
    assert result.available == enough
    if result.available:
        assert uses_of(result.bookings) == fitting
        assert brute.within_quotas(uses_of(result.bookings), owners)
