"""A step's output between two sites, as docs/book/pipelines.md describes it."""

import json

import nats

from tests.flexible.test_flexible import chain
from tests.processes import Processes
from tests.released.test_clusters import offer


async def test_output_takes_its_time_between_two_sites_on_nats(nats_url, tmp_path):
    with Processes(tmp_path) as processes:
        lyon, paris = (
            processes.launch(name, nats=nats_url, env={"SCHEDULER_BANDWIDTH": bandwidth})
            for name, bandwidth in (("lyon", "10GB"), ("paris", "1GB"))
        )
        processes.wait()
        pools = [offer(each, lyon, [{"id": "a", "capacity": {"gpu": 8}}]) for each in (lyon, paris)]
        workflow = {"steps": chain(*pools, output="600GB")}
        body = {"workflow": workflow, "layout": "flexible", "start": "2100-01-04T10:00:00Z"}
        async with await nats.connect(nats_url) as bus:
            reply = await bus.request("scheduler.v1.api.lyon.ci.check", json.dumps(body).encode(), 10)
    held = json.loads(reply.data)
    assert held["end"] == "2100-01-04T12:10:00Z"
    assert [(each["from"], each["to"]) for each in held["transfers"]] == [("lyon", "paris")]
