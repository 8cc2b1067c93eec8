"""The largest resource and a step on 1,000 nodes, between two real peers: one on MongoDB, one on SQLite."""

from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from scheduler_svc.model import limits
from tests.processes import Processes
from tests.servers import nats_cluster
from tests.sites import step
from tests.waiting import until

pytestmark = pytest.mark.xdist_group("large clusters")

BEGINS = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) + timedelta(days=7)
# A busy machine must not pass for a dead peer.
PATIENT = {"SCHEDULER_PEER_TIMEOUT_S": 20}
HALL = 2_500


def hour(number):
    return (BEGINS + timedelta(hours=number)).isoformat().replace("+00:00", "Z")


def fleet():
    """Its random serial numbers keep it above a message's 1 MiB even when it is compressed."""
    random = Random(1)
    return [
        {
            "id": f"g{n:05}",
            "capacity": {"gpu": 8, "cpu": 64, "memory": "1Ti"},
            "labels": {"hall": f"h{n // HALL}", "model": "h100", "serial": random.randbytes(120).hex()},
        }
        for n in range(limits.INSTANCES)
    ]


def check(peer, on, nodes=1_000, *, expect=200, where=None, **more):
    steps = [
        step(f"{on.peer_id}/hpc", {"gpu": 8}, nodes=nodes, same="hall", where=where or {"model": "h100"})
    ]
    request = {"workflow": {"steps": steps}, "start": hour(0), "end": hour(1), **more}
    return peer.call("POST", "/v1/check", request, expect=expect)


def halls(scheduling):
    assert len({each["instance"] for each in scheduling["bookings"]}) == 1_000
    return {int(each["instance"][1:]) // HALL for each in scheduling["bookings"]}


def free_in_one_hall(peer, on, hall):
    result = check(peer, on, HALL, where={"hall": f"h{hall}"}, hold=False)
    return (
        HALL if result["available"] else next((each["free"] for each in result.get("shortfalls", [])), None)
    )


@pytest.fixture(scope="module")
def peers(mongo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("peers")
    stores = {"mongodb": mongo.fresh_url(), "sqlite": f"sqlite:{folder / 'peer.db'}"}
    with nats_cluster() as bus, Processes(folder) as processes:
        for name, store in stores.items():
            processes.launch(name, store=store, nats=bus.url, env=PATIENT)
        processes.wait()
        for peer in processes.all:
            peer.call("PUT", "/v1/resources/hpc", {"instances": fleet(), "pack": True}, expect=201)
        yield processes.all
        assert [peer.log for peer in processes.all if "Traceback" in peer.log] == []


@pytest.mark.parametrize("turn", [1, -1], ids=["owned on sqlite", "owned on mongodb"])
def test_a_thousand_of_ten_thousand_nodes_are_booked_moved_kept_and_released(peers, turn):
    here, owner = peers[::turn]
    until(lambda: free_in_one_hall(here, owner, 3) == HALL, 60)

    held = check(here, owner)
    path = f"/v1/schedulings/{held['scheduling_id']}"
    assert halls(here.call("POST", f"{path}/confirm")) == {0}
    assert here.call("PATCH", path, {"end": hour(2)})["end"] == hour(2)

    window = {"resource": "hpc", "where": {"hall": "h0"}, "start": hour(0), "end": hour(3), "force": True}
    until(lambda: "preempted" not in owner.call("PUT", "/v1/maintenance/m?dry_run=true", window))
    assert len(owner.call("PUT", "/v1/maintenance/m", window, expect=201)["moved"]) == 1_000
    until(lambda: halls(here.call("GET", path)) == {1}, 30)

    owner.restart()
    assert [free_in_one_hall(owner, owner, hall) for hall in range(3)] == [0, HALL - 1_000, HALL]
    until(lambda: free_in_one_hall(here, owner, 1) == HALL - 1_000, 60)
    here.call("DELETE", path, expect=204)
    until(lambda: free_in_one_hall(here, owner, 1) == HALL, 60)


def test_past_the_limits_the_cause_is_named_and_nothing_is_held(peers):
    here = owner = peers[0]
    assert "<= 10000" in check(here, owner, limits.INSTANCES + 1, expect=400)["detail"]
    assert "the limit is 25000" in check(here, owner, cron="0 * * * *", count=26, expect=400)["detail"]
    wordy = {"hall": [f"h{n}" for n in range(1_000)]}
    assert "`where` is too long for 2,000" in check(here, owner, 2_000, where=wordy, expect=400)["detail"]
    window = {"resource": "hpc", "cron": "@daily", "count": 6, "duration_s": 60}
    assert "10,000 instances 6 times" in owner.call("PUT", "/v1/maintenance/n", window, expect=400)["detail"]
    assert [each for each in owner.items("/v1/bookings") if each["state"] == "draft"] == []
