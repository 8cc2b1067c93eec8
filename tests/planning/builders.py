"""Small builders, and strategies whose finite times all lie well within the brute-force model's span."""

from hypothesis import strategies as st

from scheduler_svc.model.booking import Booking
from scheduler_svc.model.feed import Delta
from scheduler_svc.model.resource import Offer
from scheduler_svc.model.selector import Selector, read_where
from scheduler_svc.model.time import FOREVER
from scheduler_svc.model.workflow import Step, Storage, Workflow
from scheduler_svc.planning.fit import DemandProfile
from scheduler_svc.planning.graph import Target, read_workflow
from scheduler_svc.planning.instance import InstancePlanner
from scheduler_svc.planning.plan import Part, Plans
from scheduler_svc.planning.planner import Planner
from scheduler_svc.planning.profile import footprint
from scheduler_svc.planning.query import Query, ResourceSnapshot, Snapshot
from scheduler_svc.planning.search import Search

SETTLED = 80  # nothing that the strategies draw starts, ends or lingers after this


def booking(name, start, end, demand, **fields):
    fields = {"group": name, "resource_id": "pool", "instance": "node", **fields}
    return Booking(id=name, start=start, end=end, demand=demand, **fields)


def instance(capacity, bookings=(), buffer_s=0, name="node"):
    planner = InstancePlanner(name)
    planner.reshape(capacity, buffer_s)
    planner.update([], list(bookings))
    return planner


def planner_of(nodes, buffer_s=0, **terms):
    """The resource "pool", of nodes that are (capacity, bookings) or (capacity, bookings, labels)."""
    capacities = {str(index): node[0] for index, node in enumerate(nodes)}
    labels = {str(index): node[2] for index, node in enumerate(nodes) if node[2:]}
    planner = Planner()
    planner.apply(
        Delta(offers={"pool": Offer(capacities=capacities, labels=labels, buffer_s=buffer_s, **terms)})
    )
    for index, node in enumerate(nodes):
        planner.offered["pool"][str(index)].update([], list(node[1]))
    return planner


def snapshot_of(**planners):
    resources = {
        name: ResourceSnapshot(each.fleets["pool"], each.instances("pool")) for name, each in planners.items()
    }
    return Snapshot(peer_id="site", resources=resources)


def search(plan, **planners):
    return Search(snapshot_of(**planners), Query(plans=Plans(plan), now=0, project="", start=0), lambda: None)


def on_pool(selector, wish):
    return [Part(Target("pool", selector, selector.count), *use) for use in wish]


def need(length, buffer_s=0, **demand):
    return DemandProfile(footprint([(0, length, demand)], buffer_s))


def step(name, duration_s=None, after=(), on="site/pool", **demand):
    return Step(id=name, resource=on, demand=demand, duration_s=duration_s, after=list(after))


def stored(name, used_by=(), on="site/disk", **demand):
    return Storage(id=name, resource=on, demand=demand, used_by=list(used_by))


def graph(*items):
    steps = [item for item in items if isinstance(item, Step)]
    return read_workflow(Workflow(steps=steps, storage=[item for item in items if isinstance(item, Storage)]))


def spans(last_start=50, longest=20):
    """One in `longest` + 1 is open-ended."""
    return st.tuples(st.integers(0, last_start), st.integers(1, longest + 1)).map(
        lambda drawn: (drawn[0], FOREVER if drawn[1] > longest else sum(drawn))
    )


def pieces(amounts, **sizes):
    return st.lists(st.tuples(spans(), amounts).map(lambda drawn: (*drawn[0], drawn[1])), **sizes)


def uses(demands, times, **sizes):
    return st.lists(st.tuples(times, demands).map(lambda drawn: (*drawn[0], drawn[1])), **sizes)


buffers = st.sampled_from([0, 0, 1, 4])
capacities = st.sampled_from([{"cpu": 6, "gpu": 3}, {"cpu": 4, "gpu": 2}, {"cpu": 8, "gpu": 4}, {"cpu": 5}])
demands = st.sampled_from([{"cpu": cpu, "gpu": gpu} for cpu in range(5) for gpu in range(3)] + [{"cpu": 2}])
demands_or_whole = st.one_of(demands, demands, demands, st.sampled_from([{}, {"cpu": 1}, {"gpu": 1}]))
wishes = uses(demands, spans(12, 10), min_size=1, max_size=4)
backlogs = uses(demands_or_whole, spans(), max_size=12).map(
    lambda drawn: [booking(f"b{number}", *use) for number, use in enumerate(drawn)]
)
labels = st.fixed_dictionaries(
    {"size": st.sampled_from(["40Gi", "80Gi", "80Gi"])}, optional={"rack": st.sampled_from("aab")}
)
labelled_nodes = st.tuples(capacities, backlogs.map(lambda each: each[:4]), labels)
clusters = st.lists(labelled_nodes, min_size=2, max_size=7)
selectors = st.builds(
    lambda count, where, same: Selector(**count, where=read_where(where, "where"), same=same),
    st.sampled_from([{"nodes": 2}, {"copies": 3}, {}, {"nodes": 3}, {"copies": 2}, {"copies": 7}]),
    st.sampled_from([{}, {}, {"size": ">=50Gi"}, {"rack": ["a", "c"]}]),
    st.sampled_from([None, None, "rack"]),
)
