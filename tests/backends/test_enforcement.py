"""What a site and its users see of a back end, whichever it is."""

import pytest

from scheduler_svc.backends.enforcement.cluster import Busy
from tests.backends.memory import MemoryCluster
from tests.sites import at, path_of, step

NODES = ("n1", "n2", "n3")
GRANTS = {"peer:lyon": {"users": ["climate"]}, "peer:paris": {"users": ["guest"]}}
MORNING = "10:00-11:00"


@pytest.fixture
async def cluster(federation, lyon):
    cluster = MemoryCluster(lyon, NODES)
    await lyon.offer(instances=NODES, cpu=8, backend={"kind": "slurm", "grants": GRANTS})
    await federation.work()
    return cluster


def seconds(clock_time):
    return int(at(clock_time).timestamp())


def job(node, until, cores=8):
    return Busy(what="job 17", node=node, end=seconds(until), amounts={"cpu": cores * 1000})


async def standing(site, scheduling):
    bookings = (await site.get(scheduling)).bookings
    return [(each.instance, each.enforcement, each.enforcement_detail) for each in bookings]


@pytest.mark.parametrize("asker", ["lyon", "paris"])
async def test_a_confirmed_booking_is_one_reservation_for_the_granted_user(
    federation, cluster, lyon, paris, asker
):
    site = {"lyon": lyon, "paris": paris}[asker]
    held = await site.hold(steps=[step("lyon/pool", {"cpu": 8}, id="main", nodes=2)], during=MORNING)
    await federation.work()
    assert not cluster.held

    booked = await site.confirm(held)
    ((name, reservation),) = cluster.held.items()
    assert reservation.nodes == {"n1": {"cpu": 8000}, "n2": {"cpu": 8000}}
    assert reservation.grant.users == GRANTS[f"peer:{asker}"]["users"]
    for bookings in (booked.bookings, (await site.get(booked)).bookings):
        assert [(b.enforcement, b.access) for b in bookings] == [
            ("enforced", {"slurm_reservation": name})
        ] * 2
    assert [each["enforcement"] for each in await lyon.bookings()] == ["enforced"] * 2
    assert not booked.warnings


async def test_a_reservation_follows_a_move_and_goes_with_a_cancellation(federation, cluster, paris):
    booked = await paris.book(on="lyon/pool", cpu=8, during=MORNING)
    (name,) = cluster.held
    moved = await paris.change(booked, start="10:30")
    assert (cluster.held[name].start, cluster.held[name].end) == (seconds("10:30"), seconds("11:30"))
    assert moved.bookings[0].enforcement == "enforced"
    await paris.cancel(booked)
    await federation.work()
    assert not cluster.held


async def test_a_running_booking_stays_one_reservation_of_one_name_through_resizes(
    federation, cluster, paris
):
    booked = await paris.book(steps=[step("lyon/pool", {"cpu": 2}, nodes=2)], during=MORNING)
    (name,) = cluster.held
    for time, size, nodes, cpu in [
        ("10:10", {"nodes": 3}, NODES, 2000),
        ("10:20", {"demand": {"cpu": 4}}, NODES, 4000),
        ("10:30", {"nodes": 1}, NODES[:1], 4000),
        ("10:40", {"end": "12:00"}, NODES[:1], 4000),
    ]:
        await federation.at(time)
        await paris.change(booked, **size)
        await federation.work()
        wanted = {node: {"cpu": cpu} for node in nodes}
        assert {key: each.nodes for key, each in cluster.held.items()} == {name: wanted}


async def test_a_reservation_goes_at_its_end(federation, cluster, lyon):
    await lyon.book(cpu=8, during=MORNING)
    await federation.at("10:59:59")
    assert cluster.held
    await federation.at("11:00")
    assert not cluster.held


@pytest.mark.parametrize("asker", ["lyon", "paris"])
async def test_a_refusal_comes_before_the_confirmation_and_leaves_nothing(
    federation, cluster, lyon, paris, asker
):
    site = {"lyon": lyon, "paris": paris}[asker]
    await paris.offer(cpu=8)
    steps = [
        step("lyon/pool", {"cpu": 8}),
        step("lyon/pool", {"cpu": 8}, id="b", nodes=2),
        step("paris/pool"),
    ]
    held = await site.hold(steps=steps, during=MORNING)
    cluster.refusing = {"n3"}
    problem = await site.call("POST", f"{path_of(held)}/confirm", expect=409)
    assert problem["code"] == "backend_refused"
    assert "On lyon, Slurm refuses it: Requested nodes are busy" in problem["detail"]
    await federation.work()
    assert (cluster.held, await lyon.bookings(), await paris.bookings()) == ({}, [], [])


async def test_a_refused_change_leaves_the_booking_and_its_reservation(federation, cluster, paris):
    booked = await paris.book(on="lyon/pool", cpu=8, during=MORNING)
    before, cluster.refusing = dict(cluster.held), set(NODES)
    problem = await paris.change(booked, end="12:00", expect=409)
    assert "Requested nodes are busy" in problem["detail"]
    await federation.work()
    assert cluster.held == before
    assert await standing(paris, booked) == [("n1", "enforced", None)]


async def test_a_caller_without_a_grant_is_refused_at_the_hold(cluster, nice):
    held = await nice.hold(on="lyon/pool", cpu=1, during=MORNING)
    assert (held.status, held.warnings) == (
        "never_fits",
        ["lyon/pool has no grant for peer:nice in `backend.grants`"],
    )


async def test_a_preemptor_gets_its_reservation_once_the_victim_has_gone(federation, cluster, lyon):
    everything = [step("lyon/pool", {"cpu": 8}, nodes=3)]
    await lyon.book(steps=everything, during=MORNING)
    urgent = await lyon.book(cpu=8, during=MORNING, preemption=True)
    await federation.work()
    assert cluster.places() == [["n1"]]
    assert await standing(lyon, urgent) == [("n1", "enforced", None)]


async def test_jobs_and_nodes_that_are_down_count_as_busy_on_every_peer(federation, cluster, paris):
    cluster.busy, cluster.down = [job("n1", "12:00"), job("n2", "13:00", cores=6)], {"n3": "drained"}
    await federation.work()
    busy = await paris.check(on="lyon/pool", cpu=4, during=MORNING, preemption=True, priority=0)
    assert (busy.status, busy.earliest_start) == ("busy", at("12:00"))
    assert (await paris.check(on="lyon/pool", cpu=2, during=MORNING)).bookings[0].instance == "n2"
    cluster.busy = []
    await federation.work()
    assert (await paris.check(on="lyon/pool", cpu=8, during=MORNING)).available


async def test_a_job_is_never_a_victim(federation, cluster, lyon):
    cluster.busy = [job(node, "12:00") for node in NODES]
    await federation.work()
    assert (await lyon.check(cpu=8, during=MORNING, preemption=True, priority=100)).status == "busy"


async def test_when_a_node_fails_what_has_not_started_moves_and_the_rest_is_at_risk(
    federation, cluster, paris
):
    running = await paris.book(on="lyon/pool", cpu=8, during="08:00-09:00")
    coming = await paris.book(on="lyon/pool", cpu=8, during=MORNING)
    cluster.down = {"n1": "down"}
    await federation.work()
    assert await standing(paris, running) == [("n1", "at_risk", "n1 is down")]
    assert await standing(paris, coming) == [("n2", "enforced", None)]
    assert cluster.places() == [["n1"], ["n2"]]
    cluster.down = {}
    await federation.work()
    assert await standing(paris, running) == [("n1", "enforced", None)]


async def test_a_job_that_reaches_into_a_booking_is_a_risk_and_ends_nothing(federation, cluster, lyon):
    booked = await lyon.book(steps=[step("lyon/pool", {"cpu": 4}, nodes=3)], during=MORNING)
    cluster.busy = [job("n1", "10:00"), job("n2", "10:30", cores=4)]
    await federation.work()
    assert {each[1] for each in await standing(lyon, booked)} == {"enforced"}
    cluster.busy = [job("n2", "10:30", cores=5)]
    await federation.work()
    assert {each[1:] for each in await standing(lyon, booked)} == {("at_risk", "n2 is also taken by job 17")}
    await lyon.offer(instances=NODES, cpu=8, pack=True, backend={"kind": "slurm"})
    assert (await lyon.get(booked)).state == "confirmed"


async def test_without_the_cluster_bookings_are_pending_and_later_all_agrees(federation, cluster, lyon):
    before = await lyon.book(cpu=8, during=MORNING)
    cluster.reachable = False
    during = await lyon.book(cpu=8, during=MORNING)
    assert during.warnings == ["The back end of lyon/pool does not hold it yet: Slurm does not answer"]
    await federation.at("08:01")
    assert await standing(lyon, before) == [("n1", "at_risk", "Slurm does not answer")]
    assert await standing(lyon, during) == [("n2", "pending", "Slurm does not answer")]
    (view,) = await lyon.items("/v1/backends")
    assert (view["kind"], view["reachable"], view["detail"]) == ("slurm", False, "Slurm does not answer")

    cluster.reachable, cluster.refusing = True, {"n2"}
    await federation.run_for(2)
    assert await standing(lyon, before) == [("n1", "enforced", None)]
    assert await standing(lyon, during) == [("n3", "enforced", None)]


async def test_a_round_that_finds_all_in_order_writes_nothing(federation, cluster, lyon):
    await lyon.book(cpu=8, during=MORNING)
    cluster.busy, cluster.down = [job("n2", "12:00")], {"n3": "down"}
    await federation.run_for(2)
    before = cluster.writes, lyon.peer.ledger.seq
    await federation.run_for(3)
    assert (cluster.writes, lyon.peer.ledger.seq) == before


async def test_a_replica_that_does_not_lead_learns_of_a_refusal(federation, cluster):
    second = await federation.site("lyon")
    held = await second.hold(cpu=8, during=MORNING)
    cluster.refusing = set(NODES)
    assert (await second.call("POST", f"{path_of(held)}/confirm", expect=409))["code"] == "backend_refused"


async def test_a_service_that_is_not_connected_says_so(lyon):
    await lyon.offer(cpu=8, backend={"kind": "kubernetes", "grants": GRANTS})
    (booking,) = (await lyon.book(cpu=8, during=MORNING)).bookings
    assert (booking.enforcement, booking.enforcement_detail) == (
        "pending",
        "lyon was started without `--kubeconfig`",
    )


async def test_a_resource_that_leaves_its_back_end_is_let_go(federation, cluster, lyon):
    booked = await lyon.book(cpu=8, during=MORNING)
    cluster.down = {"n3": "down"}
    await federation.work()
    await lyon.offer(instances=NODES, cpu=8)
    await federation.work()
    assert not cluster.held
    assert await standing(lyon, booked) == [("n1", None, None)]
    assert (await lyon.check(steps=[step("lyon/pool", nodes=2)], during=MORNING)).available


async def test_grants_stay_when_they_are_left_out_and_lists_do_not_show_them(cluster, lyon):
    await lyon.offer(instances=NODES, cpu=8, backend={"kind": "slurm"})
    assert (await lyon.call("GET", "/v1/resources/pool"))["backend"]["grants"] == GRANTS
    assert (await lyon.items("/v1/resources"))[0]["backend"] == {"kind": "slurm"}


@pytest.mark.parametrize(
    ("grant", "cause"),
    [
        ({"users": ["a,root"]}, "got 'a,root'"),
        ({"users": ["-a"]}, "not begin with"),
        ({"groups": ["a"]}, "`accounts`"),
        ({}, "`users`"),
    ],
)
async def test_a_grant_that_slurm_would_misread_is_refused(lyon, grant, cause):
    body = {"instances": [], "backend": {"kind": "slurm", "grants": {"peers": grant}}}
    assert cause in (await lyon.call("PUT", "/v1/resources/pool", body, expect=400))["detail"]


async def test_a_running_booking_gives_nothing_back_before_that_is_decided(federation, cluster, lyon, paris):
    await paris.offer(cpu=8)
    booked = await lyon.book(on=["lyon/pool", "paris/pool"], cpu=8, during="08:00-11:00")
    writes = cluster.writes
    await paris.stop()
    await lyon.change(booked, end="09:00", expect=503)
    await federation.work()
    assert cluster.writes == writes
    await paris.start()
    await federation.work()
    await lyon.change(booked, end="09:00")
    await federation.work()
    assert [each.end for each in cluster.held.values()] == [seconds("09:00")]


@pytest.mark.parametrize("asker", ["lyon", "paris"])
async def test_a_running_booking_that_shrinks_is_pending_until_the_cluster_has_answered(
    federation, cluster, lyon, paris, asker
):
    site = {"lyon": lyon, "paris": paris}[asker]
    booked = await site.book(on="lyon/pool", cpu=8, during="08:00-11:00")
    cluster.refusing = set(NODES)
    shrunk = await site.call("PATCH", path_of(booked), {"demand": {"cpu": 4}})
    assert shrunk["bookings"][-1]["enforcement"] == "pending"
    await federation.work()
    await federation.work()
    assert (await standing(site, booked))[-1] == (
        "n1",
        "at_risk",
        "Slurm refuses it: Requested nodes are busy",
    )

    await site.change(booked, end="12:00", expect=409)
    await site.change(booked, end="10:00")
    cluster.refusing = set()
    await federation.at("08:01")
    assert (await standing(site, booked))[-1] == ("n1", "enforced", None)
    assert [(each.nodes, each.end) for each in cluster.held.values()] == [
        ({"n1": {"cpu": 4000}}, seconds("10:00"))
    ]


async def test_a_running_booking_on_a_node_that_is_down_can_be_shortened_but_not_extended(
    federation, cluster, paris
):
    booked = await paris.book(on="lyon/pool", cpu=8, during="08:00-11:00")
    cluster.down = {"n1": "drained"}
    await federation.at("09:00")
    assert (await paris.change(booked, end="12:00", expect=409))["code"] == "busy"
    assert (await paris.change(booked, end="09:30")).end == at("09:30")


async def test_a_fresh_import_keeps_the_prices(cluster, lyon):
    await lyon.offer(
        instances=NODES, cpu=8, backend={"kind": "slurm", "grants": GRANTS}, tariffs=[{"rates": {"cpu": 1}}]
    )
    await lyon.offer(instances=NODES, cpu=8, backend={"kind": "slurm"})
    assert (await lyon.check(cpu=2, during=MORNING)).price == {"credits": "2.00"}
    await lyon.offer(instances=NODES, cpu=8, backend={"kind": "slurm", "grants": GRANTS})
    assert not (await lyon.check(cpu=2, during=MORNING)).price
