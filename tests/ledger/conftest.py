from random import Random

import pytest

from scheduler_svc.ledger.log import Ledger
from scheduler_svc.model.time import SteadyClock
from scheduler_svc.store import open_store
from tests.ledger.flaky import FlakyStore
from tests.sites import Clock


@pytest.fixture(params=["sqlite", "mongo"])
async def open_ledger(request, tmp_path):
    """Each call opens another replica on the same store."""
    url = request.getfixturevalue("mongo_url") if request.param == "mongo" else f"sqlite:{tmp_path}/log.db"
    stores = []

    async def open_one(peer_id="lyon"):
        stores.append(FlakyStore(await open_store(url)))
        return await Ledger.open(stores[-1], peer_id, SteadyClock(Clock(), Clock(), 0), Random(len(stores)))

    yield open_one
    for store in stores:
        await store.close()


@pytest.fixture
async def ledger(open_ledger):
    return await open_ledger()
