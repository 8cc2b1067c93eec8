"""Two stores under one peer's name."""

import asyncio
import shutil
from functools import partial

import pytest
from msgspec import structs
from structlog.testing import capture_logs

from scheduler_svc.ledger.lineage import begin_epoch
from scheduler_svc.model.errors import Misconfigured
from scheduler_svc.owner.settlement import LOST
from tests.operating import commands
from tests.processes import Processes
from tests.waiting import until

run = partial(asyncio.to_thread, commands.run)


@pytest.fixture
async def booked(federation, lyon, paris):
    """Twenty schedulings of paris on lyon."""
    await lyon.offer(gpu=20)
    await federation.work()
    return [await paris.book(on="lyon/pool", gpu=1, during="10:00-11:00") for _ in range(20)]


@pytest.fixture
def wrong_store(tmp_path):
    return f"sqlite:{tmp_path}/elsewhere/lyon.db"


async def states(site, schedulings):
    return {(await site.get(each)).state for each in schedulings}


async def test_a_stranger_does_not_start_beside_the_real_peer(federation, lyon, paris, booked, wrong_store):
    with pytest.raises(Misconfigured, match="Another lyon is running on another store"):
        await federation.site("lyon", store=wrong_store)
    await federation.run_for(3)
    assert await states(paris, booked) == {"confirmed"}
    await paris.book(on="lyon/pool", gpu=1, during="11:00-12:00")


@pytest.mark.parametrize("partner_restarts", [False, True])
async def test_a_stranger_stops_while_the_real_peer_is_down(
    federation, lyon, paris, booked, wrong_store, partner_restarts
):
    await lyon.stop()
    if partner_restarts:
        await paris.restart()
    with capture_logs() as logged:
        stranger = await federation.site("lyon", store=wrong_store)
        await asyncio.wait_for(asyncio.shield(stranger.peer.ledger.stopped), 30)
    assert (
        "paris knows lyon by another store" in (await stranger.call("GET", "/readyz", expect=503))["detail"]
    )
    assert any("stranger is ignored" in line["event"] and line["peer"] == "lyon" for line in logged)
    await stranger.call("PUT", "/v1/resources/pool", {"instances": []}, expect=503)
    await paris.cancel(booked.pop())
    await federation.run_for(3)
    assert await states(paris, booked) == {"confirmed"}

    await stranger.stop()
    await lyon.start()
    await federation.run_for(3)
    assert len(await lyon.bookings()) == 19
    assert "A stranger runs under its name" in (await paris.items("/v1/peers"))[0]["warning"]
    await paris.book(on="lyon/pool", gpu=1, during="10:00-11:00")


async def test_one_command_replaces_a_store_for_good(federation, lyon, paris, booked, wrong_store):
    await lyon.stop()
    await paris.stop()
    new = await federation.site("lyon", store=wrong_store)
    await new.offer(gpu=15)
    await new.stop()
    assert "now replaces" in await run("replace-store", "--store", wrong_store)

    await paris.start()
    await new.start()
    await federation.run_for(6)
    after = [await paris.get(each) for each in booked]
    assert (
        sorted((each.state, each.reason) for each in after)
        == [("confirmed", None)] * 15 + [("preempted", LOST)] * 5
    )
    assert len(await new.bookings()) == 15

    await new.stop()
    with pytest.raises(Misconfigured, match="paris knows lyon by another store"):
        await lyon.start()


async def test_one_partner_in_error_does_not_stop_a_peer(federation, lyon, paris, booked, wrong_store):
    await lyon.stop()
    await paris.stop()
    stranger, nice = await federation.site("lyon", store=wrong_store), await federation.site("nice")
    await federation.run_for(2)
    await stranger.stop()

    await paris.start()
    await lyon.start()
    await nice.offer(gpu=1)
    await federation.run_for(2)
    await paris.book(on="lyon/pool", gpu=1, during="11:00-12:00")
    assert (await lyon.hold(on="nice/pool", gpu=1, during="11:00-12:00")).status == "unknown"
    warnings = {each["peer_id"]: each.get("warning") for each in await lyon.items("/v1/peers")}
    assert (warnings["paris"], "knows lyon by another store" in warnings["nice"]) == (None, True)


@pytest.fixture
async def copy(lyon, booked, tmp_path):
    await lyon.stop()
    shutil.copy(lyon.settings.store.removeprefix("sqlite:"), tmp_path / "copy.db")
    await lyon.start()
    return f"sqlite:{tmp_path}/copy.db"


async def test_an_older_copy_does_not_start_beside_the_real_peer(federation, lyon, copy):
    await lyon.book(gpu=1, during="12:00-13:00")
    with pytest.raises(Misconfigured, match="another copy of this one"):
        await federation.site("lyon", store=copy)
    await federation.work()
    await lyon.book(gpu=1, during="12:00-13:00")


async def test_a_replica_that_has_begun_an_epoch_since_it_spoke_is_no_twin(lyon):
    ledger = lyon.peer.ledger
    spoken = ledger.position()
    await ledger.execute(lambda tx: begin_epoch(tx, "later"))
    assert await lyon.peer._twins._is_replica(spoken)
    assert not await lyon.peer._twins._is_replica(structs.replace(spoken, entry="another"))


async def test_an_exact_copy_stops_at_the_first_entry_that_it_lacks(federation, lyon, copy, monkeypatch):
    monkeypatch.setattr("scheduler_svc.federation.twins.READ_AGAIN_AFTER_S", 0)
    twin = await federation.site("lyon", store=copy)
    await lyon.book(gpu=20, during="12:00-13:00")
    await twin.peer.background.wait()
    await twin.call("POST", "/v1/check", twin.request(gpu=20, during="12:00-13:00"), expect=503)
    await lyon.call("GET", "/readyz")


async def test_a_peer_in_memory_comes_back_as_a_new_one(federation, paris):
    for _ in range(2):
        lyon = await federation.site("lyon", store="sqlite::memory:")
        await lyon.offer(gpu=1)
        await federation.run_for(3)
        await paris.book(on="lyon/pool", gpu=1, during="10:00-11:00", when_possible=True)
        await lyon.stop()


def test_a_process_in_the_wrong_folder_exits_and_says_why(tmp_path, nats_url, wrong_store):
    with Processes(tmp_path) as processes:
        lyon, paris = (processes.serve(name, nats=nats_url) for name in ("lyon", "paris"))
        lyon.call(
            "PUT", "/v1/resources/pool", {"instances": [{"id": "a", "capacity": {"gpu": 1}}]}, expect=201
        )
        until(lambda: paris.items("/v1/resources"))
        workflow = {"steps": [{"id": "main", "resource": "lyon/pool", "duration_s": 600}]}
        assert paris.call("POST", "/v1/check", {"workflow": workflow})["scheduling_id"]
        lyon.terminate()

        lyon.flags += ["--store", wrong_store]
        lyon.launch()
        assert lyon.process.wait(60) == 1
        assert "scheduler-svc replace-store" in lyon.log.splitlines()[-1]
        assert "a stranger is ignored" in paris.log
