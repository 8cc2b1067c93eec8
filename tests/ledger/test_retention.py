import sqlite3
from contextlib import closing

import pytest

from scheduler_svc.model.errors import Unavailable
from tests.sites import at, iso, path_of

HOUR = 3600


@pytest.fixture(params=["sqlite", "mongo"])
def store(request, tmp_path):
    return request.getfixturevalue("mongo_url") if request.param == "mongo" else f"sqlite:{tmp_path}/lyon.db"


async def morning(federation, store, **settings):
    """By 10:10, the history has a booking that ran, one that was cancelled, and two holds."""
    lyon = await federation.site("lyon", store=store, snapshot_after=5, **settings)
    await lyon.offer(gpu=4)
    await lyon.put("/v1/maintenance/m", resource="pool", start=iso("08:10"), end=iso("08:20"))
    await lyon.book(gpu=1, during="09:00-10:00")
    await lyon.cancel(await lyon.book(gpu=1, start=iso("22:00")))
    await lyon.cancel(await lyon.hold(gpu=1, during="22:00-23:00"))
    await lyon.hold(gpu=1, during="22:00-23:00")
    await lyon.book(gpu=4, during="20:00-21:00")
    await pass_time(federation, "08:05", "09:00", "10:00", "10:10")
    return lyon


async def pass_time(federation, *times):
    for time in times:
        await federation.at(time)
        await federation.work()


async def listed(site, path, field):
    return sorted(each[field] for each in await site.items(f"/v1/{path}"))


async def test_by_default_nothing_is_deleted(federation, store):
    lyon = await morning(federation, store)
    await pass_time(federation, "2037-01-01 00:00")
    assert len(await lyon.items("/v1/schedulings")) == 5
    assert len(await lyon.store.read(0, 1000)) == lyon.peer.ledger.seq


async def test_unconfirmed_holds_and_their_events_go_and_what_was_confirmed_stays(federation, store):
    lyon = await morning(federation, store, keep_unconfirmed_s=3 * HOUR)
    events = await listed(lyon, "events", "type")
    assert len(await lyon.items("/v1/schedulings")) == 5

    await pass_time(federation, "11:10")

    assert await listed(lyon, "schedulings", "state") == ["cancelled", "completed", "confirmed"]
    for of_a_hold in ("cancelled", "expired"):
        events.remove(of_a_hold)
    assert await listed(lyon, "events", "type") == events


async def test_old_history_goes_and_what_is_live_stays(federation, store):
    lyon = await morning(federation, store, keep_history_s=3 * HOUR)
    await pass_time(federation, "12:59")
    assert await listed(lyon, "schedulings", "state") == ["completed", "confirmed"]
    assert len(await lyon.bookings(**{"from": iso("00:00")})) == 2

    await pass_time(federation, "13:01")
    await lyon.restart()

    assert await listed(lyon, "schedulings", "state") == ["confirmed"]
    assert await lyon.items("/v1/events") == []
    assert len(await lyon.bookings(**{"from": iso("00:00")})) == 1
    assert await lyon.store.lookup("maintenance", f"m-{int(at('08:20').timestamp())}") is None
    assert not (await lyon.hold(gpu=1, during="20:00-21:00")).available


async def test_a_replica_that_slept_while_entries_were_deleted_books_nothing_twice(federation, store):
    settings = {"store": store, "snapshot_after": 5, "keep_history_s": HOUR}
    leader = await federation.site("lyon", **settings)
    await leader.offer(gpu=1)
    asleep = await federation.site("lyon", **settings)
    await asleep.bus.close()
    booked = [await leader.book(gpu=1, during=f"{hour}:00-{hour}:30") for hour in range(10, 20)]
    for chore in leader.peer.chores:
        await chore.work()
    assert not (await leader.store.read(asleep.peer.ledger.seq, 1))[0].id

    with pytest.raises(Unavailable, match="too far behind"):
        await asleep.peer.ledger.execute(lambda tx: tx.resources.delete("pool"))
    await federation.work()

    assert asleep.peer.ledger.writable
    await asleep.call("GET", path_of(booked[0]))
    assert not (await asleep.hold(gpu=1, during="10:00-10:30")).available


async def test_the_store_levels_off_under_dropped_holds_and_keyed_refusals(federation, tmp_path):
    path = tmp_path / "lyon.db"
    lyon = await federation.site("lyon", store=f"sqlite:{path}", snapshot_after=20, keep_unconfirmed_s=HOUR)
    await lyon.offer(gpu=2)
    await lyon.book(gpu=1, start=iso("09:00"))
    rows = []
    for day in range(10, 16):
        for number in range(10):
            await lyon.cancel(await lyon.hold(gpu=1, duration_s=60))
            refused = lyon.request(gpu=2, start=iso("2027-02-01 09:00"))
            await lyon.call("POST", "/v1/check", refused, headers={"Idempotency-Key": f"{day}-{number}"})
        await pass_time(federation, f"2027-01-{day} 09:00", f"2027-01-{day} 12:00")
        with closing(sqlite3.connect(path)) as file:
            stored = [
                file.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in ("log", "archive")
            ]
        rows.append(sum(stored) + len(lyon.peer.ledger.state.keys))
    assert max(rows[3:]) <= max(rows[:3]) + 5, rows
