import asyncio

import pytest

from scheduler_svc.ledger.log import BATCH_COMMANDS, READ_AHEAD, pack, row
from scheduler_svc.ledger.records.site import Counter
from scheduler_svc.model.errors import Misconfigured, Refused, Unavailable
from scheduler_svc.model.resource import Instance, Resource
from scheduler_svc.owner.resources import put_resource
from scheduler_svc.store.interface import Entry, Snapshot
from tests.ledger.flaky import reply_lost, request_lost

POOL = Resource(instances=[Instance(id="a", capacity={"gpu": 4})])


def tickets(state):
    return state.counters.get("tickets", Counter(value=0)).value


def take_ticket(tx):
    return tx.counters.put("tickets", Counter(value=tickets(tx) + 1)).value


def take_ticket_and_fail(tx):
    take_ticket(tx)
    put_resource(tx, "pool", POOL)
    raise Refused("no")


async def take_together(ledger, count):
    return await asyncio.gather(*(ledger.execute(take_ticket) for _ in range(count)))


async def test_commands_that_wait_together_share_one_entry(ledger):
    assert await take_together(ledger, 50) == list(range(1, 51))
    assert len(await ledger.store.read(0, 100)) == 1


async def test_more_commands_than_fit_an_entry_keep_their_order(ledger):
    assert await take_together(ledger, BATCH_COMMANDS + 1) == list(range(1, BATCH_COMMANDS + 2))
    assert ledger.seq == 2


async def test_a_command_that_changes_nothing_writes_nothing(ledger):
    assert await ledger.execute(tickets) == 0
    assert await ledger.store.read(0, 100) == []


async def test_nobody_learns_of_a_change_before_it_is_durable(ledger):
    commits, meanwhile = [], []
    ledger.listen(commits.append)

    async def look(store, entry):
        meanwhile.append((tickets(ledger.state), list(commits), taking.done()))

    ledger.store.mishaps = [look]
    taking = asyncio.create_task(ledger.execute(take_ticket))

    assert await taking == 1
    assert meanwhile == [(0, [], False)]
    assert [(commit.seq, commit.own) for commit in commits] == [(1, True)]


async def test_a_failing_command_is_undone_and_its_neighbours_are_kept(ledger, open_ledger):
    commands = [take_ticket, take_ticket_and_fail, take_ticket]
    first, failure, second = await asyncio.gather(*map(ledger.execute, commands), return_exceptions=True)

    assert (first, type(failure), second) == (1, Refused, 2)
    assert await ledger.execute(lambda tx: (dict(tx.resources), tx.planner.offers)) == ({}, {})
    reopened = await open_ledger()
    assert (tickets(reopened.state), len(reopened.state.resources)) == (2, 0)


async def test_a_caller_that_gives_up_disturbs_no_other(ledger):
    impatient, patient = (asyncio.create_task(ledger.execute(take_ticket)) for _ in range(2))
    await asyncio.sleep(0)
    impatient.cancel()
    assert await patient == tickets(ledger.state)


async def test_racing_replicas_never_hand_out_a_ticket_twice(ledger, open_ledger):
    replicas = [ledger, await open_ledger()]

    async def take_in_turn(replica):
        return [await replica.execute(take_ticket) for _ in range(10)]

    taken = await asyncio.gather(*map(take_in_turn, replicas * 3))
    assert sorted(ticket for some in taken for ticket in some) == list(range(1, 61))
    assert [tickets(await replica.latest()) for replica in replicas] == [60, 60]


async def test_a_replica_that_is_behind_catches_up_before_it_refuses(ledger, open_ledger):
    behind = await open_ledger()
    await ledger.execute(take_ticket)

    def take_a_later_ticket(tx):
        if not tickets(tx):
            raise Refused("the first is not taken yet")
        return take_ticket(tx)

    assert await behind.execute(take_a_later_ticket) == 2
    assert tickets(await ledger.latest()) == 2


@pytest.mark.parametrize("mishap", [reply_lost, request_lost])
async def test_a_write_that_times_out_takes_effect_once(ledger, open_ledger, mishap):
    ledger.store.mishaps = [mishap]
    assert await ledger.execute(take_ticket) == 1
    assert tickets((await open_ledger()).state) == 1


async def test_a_write_that_times_out_does_not_mistake_a_rivals_entry_for_its_own(ledger, open_ledger):
    rival = await open_ledger()
    ledger.store.mishaps = [lambda *_: rival.execute(take_ticket)]
    assert await ledger.execute(take_ticket) == 2


async def test_a_write_that_keeps_failing_is_undone_and_the_ledger_recovers(ledger):
    ledger.store.mishaps = [request_lost, request_lost]
    with pytest.raises(Unavailable):
        await ledger.execute(take_ticket)
    assert (ledger.healthy, tickets(ledger.state)) == (False, 0)

    assert await ledger.execute(take_ticket) == 1
    assert ledger.healthy


async def test_a_write_that_lands_after_it_was_given_up_is_built_on(ledger):
    ledger.store.mishaps = [request_lost, request_lost]
    with pytest.raises(Unavailable):
        await ledger.execute(take_ticket)
    await ledger.store.append(ledger.store.unanswered[0])

    assert await ledger.execute(take_ticket) == 2


async def test_reopening_gives_the_same_state_planner_and_epoch(ledger, open_ledger):
    await ledger.execute(lambda tx: put_resource(tx, "pool", POOL))
    await ledger.execute(lambda tx: put_resource(tx, "gone", POOL))
    await ledger.execute(lambda tx: tx.resources.delete("gone"))

    reopened = await open_ledger()
    assert (reopened.epoch, reopened.seq, reopened.planner()) == (ledger.epoch, 3, ledger.planner())
    assert await reopened.execute(lambda tx: list(tx.planner.offers)) == ["pool"]


async def test_reopening_reads_a_log_longer_than_one_read(ledger, open_ledger):
    await asyncio.gather(*(ledger.store.append(entry(n)) for n in range(1, READ_AHEAD + 2)))
    assert tickets((await open_ledger()).state) == READ_AHEAD + 1


async def test_a_replica_that_meets_a_compacted_entry_loads_the_snapshot(ledger, open_ledger):
    slow = await open_ledger()
    for _ in range(3):
        await ledger.execute(take_ticket)
    await ledger.store.save_snapshot(Snapshot(2, [entry(2).data]))
    await ledger.store.compact(2)

    assert await slow.execute(take_ticket) == 4


async def test_the_store_of_another_peer_is_refused(ledger, open_ledger):
    with pytest.raises(Misconfigured, match="belongs to the peer lyon"):
        await open_ledger("paris")


def entry(seq):
    """As the taking of ticket `seq` writes it."""
    return Entry(seq, f"id-{seq}", pack([row("counters", "tickets", Counter(value=seq))]))


async def test_a_listener_hears_only_of_its_tables(ledger):
    heard = []
    ledger.listen(heard.append, "resources")
    await ledger.execute(take_ticket)
    await ledger.execute(lambda tx: put_resource(tx, "pool", POOL))
    assert [commit.seq for commit in heard] == [2]


async def test_a_failing_listener_harms_no_other_and_then_gets_the_whole_state(ledger):
    broken, heard, others = [True], [], []

    def fragile(commit):
        if broken:
            raise ArithmeticError
        heard.append(commit)

    ledger.listen(fragile)
    ledger.listen(others.append)
    assert [await ledger.execute(take_ticket) for _ in range(2)] == [1, 2]
    assert (len(others), ledger.behind) == (2, {fragile})

    broken.clear()
    ledger.revive_listeners()
    assert [(commit.full, commit.changes[0].new.value) for commit in heard] == [(True, 2)]
    assert not ledger.behind
