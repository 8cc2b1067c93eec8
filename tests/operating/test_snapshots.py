import pytest

from scheduler_svc.store.mongo import MongoStore
from scheduler_svc.store.sqlite import SqliteStore


@pytest.fixture(params=["sqlite", "mongo"])
def store(request, new_store):
    return new_store(request.param)


async def book_mornings(site, minutes):
    for minute in minutes:
        await site.book(gpu=1, during=f"09:{minute:02}-09:{minute + 1:02}")


async def test_a_restart_reads_only_the_snapshot_and_the_tail(federation, store, monkeypatch):
    lyon = await federation.site("lyon", store=store, snapshot_after=10)
    await lyon.offer(gpu=1)
    await book_mornings(lyon, range(10))
    await lyon.book(gpu=1, during="14:00-15:00")
    for time in ("11:00", "11:10"):
        await federation.at(time)
    saved = await lyon.store.load_snapshot()
    await lyon.book(gpu=1, during="15:00-16:00")
    before, last, read = await lyon.items("/v1/schedulings"), lyon.peer.ledger.seq, []

    for kind in (SqliteStore, MongoStore):

        async def noting(self, after, limit, original=kind.read):
            found = await original(self, after, limit)
            read.extend(entry.seq for entry in found)
            return found

        monkeypatch.setattr(kind, "read", noting)
    await lyon.restart()

    assert saved.seq > 20
    assert read == list(range(saved.seq, last + 1))  # the snapshot's own entry gives its id
    assert len(lyon.peer.ledger.state.schedulings) == 2
    assert await lyon.items("/v1/schedulings") == before
    assert {entry.data for entry in await lyon.store.read(0, 20)} == {None}


async def test_a_replica_that_fell_behind_a_compaction_catches_up_before_it_books(federation, store):
    leader = await federation.site("lyon", store=store, snapshot_after=10)
    await leader.offer(gpu=1)
    behind = await federation.site("lyon", store=store, snapshot_after=10)
    await behind.bus.close()
    await book_mornings(leader, range(10))
    for chore in leader.peer.chores:
        await chore.work()
    (next_entry,) = await behind.store.read(behind.peer.ledger.seq, 1)
    assert next_entry.data is None

    assert not (await behind.hold(gpu=1, during="09:00-09:01")).available
    await behind.book(gpu=1, during="09:10-09:11")
    assert len(await leader.bookings()) == 11
    assert await behind.bookings() == await leader.bookings()
