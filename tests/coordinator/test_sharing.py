"""Holds that arrive together share log entries, and still choose different instances."""

import asyncio
from collections import Counter

import pytest

from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.check import CheckRequest
from scheduler_svc.model.codec import convert
from scheduler_svc.model.scheduling import ConfirmRequest

CALLER = Caller("default", Role.USER)


def hold(site, key=None, **fields):
    request = convert(site.request(during="10:00-11:00", **fields), CheckRequest)
    return site.peer.checks.check(CALLER, request, idempotency_key=key)


def confirm(site, held, key):
    return site.peer.schedulings.confirm(CALLER, held.scheduling_id, ConfirmRequest(), key)


async def test_keyed_holds_with_a_choice_of_instance_share_one_entry(lyon):
    await lyon.offer(gpu=2, instances="abcdefgh")
    before = lyon.peer.ledger.seq
    held = await asyncio.gather(*(hold(lyon, f"hold-{number}", gpu=1) for number in range(16)))
    assert lyon.peer.ledger.seq == before + 1
    assert Counter(each.bookings[0].instance for each in held) == dict.fromkeys("abcdefgh", 2)

    await asyncio.gather(*(confirm(lyon, each, each.scheduling_id) for each in held))
    assert lyon.peer.ledger.seq == before + 2


@pytest.mark.parametrize("heavy_from", [1, 200], ids=["heavy", "light"])
async def test_holds_on_another_peer_do_not_choose_the_same_instance(federation, paris, heavy_from):
    lyon = await federation.site("lyon", pool_heavy_from=heavy_from)
    await paris.offer(gpu=1, instances="abcdefgh")
    held = await asyncio.gather(*(hold(lyon, on="paris/pool", gpu=1) for _ in range(8)))
    assert sorted(each.bookings[0].instance for each in held) == list("abcdefgh")
    # A step that an owner refused would have taken two more turns.
    records = lyon.peer.ledger.state.schedulings.values()
    assert {record.turn - record.generation.number for record in records} == {1}
    assert {record.generation.number for record in records} == {lyon.peer.ledger.now()}


async def test_a_key_costs_no_entry(lyon, paris):
    await lyon.offer(gpu=4)
    await paris.offer(gpu=4)

    async def entries_for_a_booking(key):
        before = lyon.peer.ledger.seq + paris.peer.ledger.seq
        held = await hold(lyon, key, on=["lyon/pool", "paris/pool"], gpu=1)
        await confirm(lyon, held, key and f"{key}-confirm")
        return lyon.peer.ledger.seq + paris.peer.ledger.seq - before

    assert await entries_for_a_booking("key") == await entries_for_a_booking(None) == 8
