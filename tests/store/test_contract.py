"""What every store promises."""

import asyncio
import random

import pytest

from scheduler_svc.model.errors import Misconfigured, Unavailable
from scheduler_svc.model.time import FOREVER
from scheduler_svc.store.interface import FORMAT, Archived, Entry, Identity, Search, Snapshot
from tests.servers import mongo_standalone


@pytest.fixture(scope="module")
def standalone():
    with mongo_standalone() as servers:
        yield servers


@pytest.fixture(params=["sqlite", "standalone", "mongo"], ids=["sqlite", "standalone", "replica-set"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:{tmp_path}/store.db"
    return request.getfixturevalue(request.param).fresh_url()


@pytest.fixture
async def store(connect, url):
    return await connect(url)


@pytest.fixture
async def replica(connect, url):
    return await connect(url)


def entry(seq):
    return Entry(seq, f"id-{seq}", b"\x00\xff%d" % seq)


def record(key, **fields):
    defaults = {"kind": "booking", "project": "a", "state": "done", "start": 10, "end": 20, "data": b"\xff"}
    return Archived(key=key, **defaults | fields)


async def fill(store, *numbers):
    for seq in numbers:
        assert await store.append(entry(seq))


async def keys(store, **filters):
    return [found.key for found in await store.search(Search(kind="booking", **filters))]


async def test_a_new_store_is_empty(store):
    await store.compact(5)
    await store.archive([])
    assert await store.identity() is None
    assert await store.read(0, 10) == []
    assert await store.load_snapshot() is None
    assert await store.lookup("booking", "x") is None
    assert await keys(store) == []


async def test_replicas_that_start_together_agree_on_one_identity(connect, url):
    stores = await asyncio.gather(*(connect(url) for _ in range(4)))
    offers = [Identity(peer_id="a", epoch=str(number)) for number in range(4)]
    (standing,) = set(await asyncio.gather(*(s.adopt(o) for s, o in zip(stores, offers, strict=True))))
    assert standing in offers
    assert await stores[0].adopt(Identity(peer_id="b", epoch="late")) == standing
    assert await stores[1].identity() == standing


async def test_the_log_is_read_in_order_and_in_pages(store):
    await fill(store, 1, 2, 3, 4)
    assert await store.read(0, 3) == [entry(1), entry(2), entry(3)]
    assert await store.read(3, 3) == [entry(4)]
    assert await store.read(4, 3) == []
    assert await store.read(0, 0) == []


async def test_a_read_stops_at_a_gap_and_shows_it(store):
    await fill(store, 1, 3)
    assert await store.read(0, 10) == [entry(1), Entry(2, "", None)]
    assert await store.read(1, 10) == [Entry(2, "", None)]


async def test_forgotten_entries_keep_their_numbers(store, replica):
    await fill(store, 1, 2, 3, 4)
    await store.compact(3)
    for upto in (2, 1):
        await store.forget(upto)
    for seq in (1, 2):
        assert not await replica.append(entry(seq))
        assert await replica.read(seq - 1, 1) == [Entry(seq, "", None)]
    assert await replica.read(2, 10) == [Entry(3, "id-3", None), entry(4)]
    await fill(replica, 5)


async def test_only_the_named_records_are_discarded(store):
    await store.archive([record("a"), record("b"), record("a", kind="other")])
    await store.discard("booking", ["a", "unknown"])
    assert await keys(store) == ["b"]
    assert await store.lookup("other", "a")


async def test_entries_and_records_may_be_larger_than_a_mongodb_document(store, replica):
    data = random.Random(1).randbytes(17 * 2**20)
    assert await store.append(large := Entry(1, "large", data))
    assert not await replica.append(Entry(1, "rival", data[::-1]))
    await store.archive(records := [record("a", data=data), record("b")])

    assert await replica.read(0, 10) == [large]
    assert await replica.lookup("booking", "a") == records[0]
    assert await replica.search(Search(kind="booking")) == records


async def test_one_of_many_writers_gets_a_sequence_number(store, replica):
    offers = [Entry(1, str(number), b"x") for number in range(10)]
    won = await asyncio.gather(*((store, replica)[n % 2].append(offer) for n, offer in enumerate(offers)))
    assert won.count(True) == 1
    assert await replica.read(0, 10) == [offers[won.index(True)]]


async def test_compaction_empties_entries_and_keeps_their_numbers(store):
    await fill(store, 1, 2, 3, 4)
    for upto in (1, 3, 2):
        await store.compact(upto)
    assert await store.read(0, 10) == [*(Entry(seq, f"id-{seq}", None) for seq in (1, 2, 3)), entry(4)]
    assert not await store.append(entry(2))


async def test_compaction_past_the_end_spares_later_entries_until_the_next(store):
    await fill(store, 1)
    await store.compact(9)
    await fill(store, 2)
    assert await store.read(1, 10) == [entry(2)]
    await store.compact(9)
    assert await store.read(1, 10) == [Entry(2, "id-2", None)]


async def test_the_newest_snapshot_is_kept(store, replica):
    await store.save_snapshot(Snapshot(1, []))
    assert await replica.load_snapshot() == Snapshot(1, [])
    await store.save_snapshot(Snapshot(9, [b"a", b"", b"c"]))
    await replica.save_snapshot(Snapshot(5, [b"old"]))
    assert await store.load_snapshot() == Snapshot(9, [b"a", b"", b"c"])


async def test_a_snapshot_may_be_larger_than_a_document(store):
    snapshot = Snapshot(1, [random.Random(1).randbytes(17 * 2**20), b"tail"])
    await store.save_snapshot(snapshot)
    assert await store.load_snapshot() == snapshot


async def test_snapshots_are_whole_while_replicas_save_and_load_at_once(store, replica):
    def snapshot(seq):
        return Snapshot(seq, [b"%d.%d" % (seq, part) for part in range(5)])

    async def save(to):
        for seq in range(2, 10):
            await to.save_snapshot(snapshot(seq))

    async def load():
        while (loaded := await replica.load_snapshot()).seq < 9:
            assert loaded == snapshot(loaded.seq)

    await store.save_snapshot(snapshot(1))
    await asyncio.gather(save(store), save(replica), load())
    assert await store.load_snapshot() == snapshot(9)


async def test_a_record_is_replaced_by_kind_and_key(store):
    await store.archive([record("x"), record("x", kind="other")])
    await store.archive([record("x", state="first"), record("x", state="last", end=FOREVER)])
    assert await store.lookup("booking", "x") == record("x", state="last", end=FOREVER)
    assert await store.search(Search(kind="other")) == [record("x", kind="other")]
    assert await keys(store) == ["x"]


async def test_a_search_filters_by_project_state_and_overlap(store):
    await store.archive([record("1"), record("2", project="b"), record("3", state="", start=20, end=30)])
    assert await keys(store, project="a") == ["1", "3"]
    assert await keys(store, state="") == ["3"]
    assert await keys(store, project="a", state="done") == ["1"]
    assert await keys(store, since=20) == ["3"]
    assert await keys(store, until=20) == ["1", "2"]
    assert await keys(store, since=19, until=21) == ["1", "2", "3"]


async def test_a_search_pages_in_the_order_of_keys(store):
    await store.archive([record(key) for key in ("é", "a", "B", "$x", "10", "9")])
    assert await keys(store, limit=3) == ["$x", "10", "9"]
    assert await keys(store, after="9") == ["B", "a", "é"]
    assert await keys(store, limit=0) == []
    assert await keys(store, descending=True, limit=2) == ["é", "a"]
    assert await keys(store, descending=True, after="9") == ["10", "$x"]


async def test_a_lease_has_one_holder_until_it_ends(store, replica):
    assert await store.lease("a", 100, 10)
    assert not await replica.lease("b", 105, 10)
    assert await store.lease("a", 105, 10)
    assert not await replica.lease("b", 114.9, 10)
    assert await replica.lease("b", 115, 10)
    assert not await store.lease("a", 116, 10)


async def test_a_lease_from_a_clock_that_was_ahead_is_void(store, replica):
    assert await store.lease("a", 3700, 10)
    assert not await replica.lease("b", 3650, 10)
    assert await replica.lease("b", 100, 10)


async def test_one_of_many_takes_a_free_lease(store, replica):
    won = await asyncio.gather(*((store, replica)[n % 2].lease(str(n), 0, 10) for n in range(8)))
    assert won.count(True) == 1


async def test_a_closed_store_is_unavailable_and_its_data_stays(store, connect, url):
    await fill(store, 1)
    await store.close()
    with pytest.raises(Unavailable):
        await store.read(0, 10)
    assert await (await connect(url)).read(0, 10) == [entry(1)]


async def test_a_newer_format_is_refused(store, connect, url):
    await store.adopt(Identity(peer_id="a", epoch="e", format=FORMAT + 1))
    with pytest.raises(Misconfigured, match=f"format {FORMAT + 1}, newer"):
        await connect(url)
