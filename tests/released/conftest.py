import os

import pytest

from tests.processes import Processes
from tests.released.program import NoHistory, build_released
from tests.servers import nats_cluster

# A busy machine must not pass for a dead peer.
PATIENT = {"SCHEDULER_PEER_TIMEOUT_S": 8}


@pytest.fixture(scope="session")
def released():
    try:
        return build_released()
    except NoHistory as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.fixture(scope="module")
def peers(released, tmp_path_factory):
    """A released `serve` and today's on one real NATS."""
    with nats_cluster() as bus, Processes(tmp_path_factory.mktemp("peers")) as processes:
        processes.launch("released", nats=bus.url, env=PATIENT | {"PYTHONPATH": released.tree})
        processes.launch("today", nats=bus.url, env=PATIENT)
        processes.wait()
        for peer in processes.all:
            peer.call("PUT", "/v1/quotas/priority", {"subject": "peers", "max_priority": 100}, expect=201)
        yield {peer.peer_id: peer for peer in processes.all}
        assert [peer.log for peer in processes.all if "Traceback" in peer.log] == []
