"""Every flexible plan is sound, by sums of its own, and ends no later than the rigid plan."""

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from scheduler_svc.model.time import FOREVER
from scheduler_svc.model.workflow import Step, Storage, Workflow
from scheduler_svc.planning.find import find
from scheduler_svc.planning.graph import read_workflow
from scheduler_svc.planning.plan import Layouts
from scheduler_svc.planning.query import Query
from tests.planning.builders import booking, planner_of, snapshot_of

PEERS, GPUS = ("a", "b"), 4


@st.composite
def resources(draw):
    """Three nodes in two racks, on each of which bookings follow one another."""
    buffer_s, nodes = draw(st.sampled_from([0, 0, 3])), []
    for index in range(3):
        time, booked = 0, []
        for gap, length, gpus in draw(
            st.lists(st.tuples(*(st.integers(1, n) for n in (15, 15, GPUS))), max_size=4)
        ):
            booked.append(booking(f"{index}-{time}", time + gap, time + gap + length, {"gpu": gpus}))
            time += gap + length + buffer_s
        nodes.append(({"gpu": GPUS}, booked, {"rack": f"r{index // 2}"}))
    return buffer_s, nodes


@st.composite
def workflows(draw):
    steps = []
    for number in range(draw(st.integers(1, 6))):
        size = draw(st.sampled_from([{}, {}, {"nodes": 2}, {"nodes": 2, "same": "rack"}, {"copies": 3}]))
        steps.append(
            Step(
                id=str(number),
                resource=f"{draw(st.sampled_from(['*', *PEERS]))}/pool",
                demand=draw(st.sampled_from([{}, *({"gpu": n} for n in (1, 2, GPUS))])),
                duration_s=draw(st.integers(1, 10)),
                after=draw(st.lists(st.sampled_from([each.id for each in steps]), unique=True))
                if steps
                else [],
                output=draw(st.integers(0, 40)),
                **size,
            )
        )
    users = st.lists(st.sampled_from([each.id for each in steps]), unique=True)
    storage = [
        Storage(id="files", resource="disk/pool", demand={"gpu": 2}, used_by=each)
        for each in draw(st.lists(users, max_size=1))
    ]
    return Workflow(steps=steps, storage=storage)


@settings(max_examples=200)
@given(
    st.fixed_dictionaries({peer: resources() for peer in (*PEERS, "disk")}),
    workflows(),
    st.fixed_dictionaries({peer: st.integers(1, 20) for peer in PEERS}),
    st.sampled_from([FOREVER, FOREVER, 0, 4]),
)
def test_a_plan_keeps_its_order_transfers_and_capacities(sites, workflow, bandwidths, max_wait_s):
    planners = {f"{peer}/pool": planner_of(nodes, buffer_s) for peer, (buffer_s, nodes) in sites.items()}
    snapshot = structs.replace(snapshot_of(**planners), anywhere=list(PEERS), bandwidths=bandwidths)
    rigid = Query(plans=Layouts(read_workflow(workflow)), now=0, project="", start=2, when_possible=True)
    query = structs.replace(rigid, flexible=workflow, max_wait_s=max_wait_s)
    fit = find(snapshot, query).fit
    assert fit == find(snapshot, query).fit
    if max_wait_s < FOREVER and fit.status == "busy":
        assert "max_wait_s" in fit.warnings[0] or "has no room" in fit.warnings[0]
        return
    assert fit.status == "available", fit.warnings

    own = {
        item.id: [each for each in fit.bookings if each.step == item.id]
        for item in (*workflow.steps, *workflow.storage)
    }
    for step in workflow.steps:
        ((start, end, peer),) = {(each.start, each.end, each.owner) for each in own[step.id]}
        assert (end - start, start >= 2, step.resource[0] in ("*", peer)) == (step.duration_s, True, True)
        assert sum(each.copies for each in own[step.id]) == (step.nodes or step.copies or 1)
        assert len({each.instance for each in own[step.id]}) == len(own[step.id])
        assert not step.same or {each.instance for each in own[step.id]} == {"0", "1"}
        arrivals = [
            before.end
            + (before.owner != peer) * -(-workflow.steps[int(name)].output // min(bandwidths.values()))
            for name in step.after
            for before in own[name]
        ]
        assert not arrivals or 0 <= start - max(arrivals) <= max_wait_s
    for item in workflow.storage:
        users = [each for name in item.used_by or own for each in own[name] if name != item.id]
        ((start, end),) = {(each.start, each.end) for each in own[item.id]}
        assert (start, end) == (min(each.start for each in users), max(each.end for each in users))

    for peer, (buffer_s, nodes) in sites.items():
        for index, (_, others, _) in enumerate(nodes):
            ours = [each for each in fit.bookings if (each.owner, each.instance) == (peer, str(index))]
            level = [
                sum(each.demand["gpu"] for each in ours if each.start <= t < each.end)
                for t in range(fit.end + 9)
            ]
            for time in range(len(level)):
                theirs = sum(
                    each.demand["gpu"] for each in others if each.start <= time < each.end + buffer_s
                )
                assert theirs + max(level[max(0, time - buffer_s) : time + 1]) <= GPUS
    if max_wait_s == FOREVER and (whole := find(snapshot, rigid).fit).bookings:
        assert fit.end <= whole.end
