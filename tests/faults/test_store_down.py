from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from tests.processes import Processes
from tests.servers import mongo_standalone
from tests.sites import step
from tests.waiting import until

POOL = {"instances": [{"id": "a", "capacity": {"gpu": 4}}]}
START = (datetime.now(UTC) + timedelta(days=7)).isoformat()


def asking(gpu, **more):
    return {
        "start": START,
        "duration_s": 3600,
        "workflow": {"steps": [step("lyon/pool", {"gpu": gpu})]},
        **more,
    }


def test_while_its_store_is_down_a_peer_looks_refuses_writes_and_then_recovers(tmp_path):
    with mongo_standalone() as mongo, Processes(tmp_path) as processes:
        lyon = processes.serve("lyon", store=mongo.fresh_url())
        lyon.call("PUT", "/v1/resources/pool", POOL, expect=201)
        lyon.call("PUT", "/v1/workflows/large", asking(2)["workflow"], expect=201)
        held = f"/v1/schedulings/{lyon.call('POST', '/v1/check', asking(3))['scheduling_id']}"

        mongo.nodes[0].kill()
        writes = [
            ("POST", "/v1/check", asking(1)),
            ("POST", f"{held}/confirm"),
            ("DELETE", held),
            ("PUT", "/v1/resources/other", POOL),
        ]
        with ThreadPoolExecutor() as clients:
            refusals = list(clients.map(lambda write: lyon.call(*write, expect=503), writes))
        assert all("store" in refusal["detail"] for refusal in refusals)
        lyon.call("GET", "/readyz", expect=503)
        lyon.call("GET", "/healthz")
        assert lyon.call("POST", "/v1/check", asking(1, hold=False))["status"] == "available"
        look = {"start": START, "duration_s": 3600, "hold": False}
        assert lyon.call("POST", "/v1/workflows/large/check", look)["status"] == "busy"

        mongo.nodes[0].start()
        until(lyon.ready, 60)
        assert lyon.call("POST", f"{held}/confirm")["state"] == "confirmed"
        assert [(each["demand"], each["state"]) for each in lyon.items("/v1/bookings")] == [
            ({"gpu": 3}, "confirmed")
        ]
