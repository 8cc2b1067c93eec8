import asyncio
import json

import pytest

from tests.sites import iso, step


async def types(site, **query):
    return [event["type"] for event in await site.items("/v1/events", **query)]


async def listen(federation):
    heard = []
    bus = federation.network.connect()
    await bus.listen("scheduler.v1.events.>", lambda subject, data: heard.append((subject, json.loads(data))))
    return heard, bus


async def test_coordinator_and_owner_both_tell_a_whole_life(federation, lyon, paris):
    heard, bus = await listen(federation)
    await paris.offer(gpu=1)
    booked = await lyon.book(on="paris/pool", gpu=1, during="10:00-11:00")
    await lyon.change(booked, end="12:00")
    life = ["confirmed", "moved"]
    for time, event in (("10:00", "started"), ("11:55", "ending"), ("12:00", "completed")):
        await federation.at(time)
        life.append(event)
        assert await types(lyon) == await types(paris) == life

    for peer in ("lyon", "paris"):
        subjects = [subject for subject, _ in heard if f".{peer}." in subject]
        assert subjects == [f"scheduler.v1.events.{peer}.{event}" for event in life]
    envelope = next(body for subject, body in heard if subject.endswith("paris.started"))
    assert (envelope["specversion"], envelope["subject"]) == ("1.0", booked.scheduling_id)
    assert envelope["data"]["bookings"][0]["instance"] == "a"
    assert not lyon.peer.ledger.state.events
    await bus.close()


async def test_a_running_one_that_is_shortened_to_a_few_minutes_still_warns_of_its_end(
    federation, lyon, paris
):
    await paris.offer(gpu=1)
    booked = await lyon.book(on="paris/pool", gpu=1, during="10:00-11:00")
    await federation.at("10:01")
    await lyon.change(booked, end="10:04")
    await federation.at("10:02")
    assert await types(lyon) == await types(paris) == ["confirmed", "started", "moved", "ending"]


@pytest.mark.parametrize(("duration_s", "changed_at"), [(180, "10:01"), (600, "10:06")])
async def test_an_owner_is_not_warned_again_of_an_end_that_a_change_left_alone(
    federation, lyon, paris, duration_s, changed_at
):
    await paris.offer(gpu=1)
    await lyon.offer(gpu=1)
    first = step("paris/pool", {"gpu": 1}, duration_s=duration_s)
    second = step("lyon/pool", {"gpu": 1}, duration_s=3000, after=["paris/pool"])
    booked = await lyon.book(steps=[first, second], start=iso("10:00"))
    await federation.at(changed_at)
    await lyon.change(booked, end="12:00")
    await federation.at("13:00")
    assert await types(paris) == ["confirmed", "started", "ending", "moved", "completed"]


async def test_what_fell_due_while_the_peer_was_down_is_told_afterwards(federation, lyon):
    heard, bus = await listen(federation)
    await lyon.offer(gpu=2)
    await lyon.book(gpu=1, during="10:00-11:00")
    await lyon.hold(gpu=1, during="10:00-11:00")
    await lyon.stop()
    federation.clock.set("12:00")
    await lyon.start()
    await federation.work()

    expected = ["completed", "confirmed", "ending", "expired", "started"]
    assert sorted(await types(lyon)) == expected
    assert sorted({body["id"]: body["data"]["type"] for _, body in heard}.values()) == expected
    await bus.close()


async def test_a_cursor_goes_on_from_the_history_to_the_newest(federation, lyon):
    await lyon.offer(gpu=9)
    booked = [await lyon.book(gpu=1, during="10:00-11:00") for _ in range(3)]
    await federation.work()
    booked.append(await lyon.book(gpu=1, during="10:00-11:00"))

    seen, cursor = [], ""
    while cursor is not None:
        page = await lyon.call("GET", "/v1/events", params={"limit": 2, "cursor": cursor})
        seen, cursor = seen + page["items"], page["next"]

    assert [each["scheduling_id"] for each in seen] == [each.scheduling_id for each in booked]
    assert "`cursor`" in (await lyon.call("GET", "/v1/events?cursor=x", expect=400))["detail"]
    assert (await lyon.call("GET", "/v1/events?cursor=5", expect=409))["code"] == "cursor_ahead"


async def test_a_reader_can_wait_for_the_next_event(lyon):
    await lyon.offer(gpu=1)
    booked = await lyon.book(gpu=1, during="10:00-11:00")
    cursor = (await lyon.call("GET", "/v1/events?cursor=now"))["next"]
    waiting = asyncio.create_task(lyon.items("/v1/events", cursor=cursor, wait_s=30))
    await lyon.cancel(booked)
    assert [(each["type"], each["start"]) for each in await waiting] == [("cancelled", iso("10:00"))]


async def test_an_event_too_large_for_the_bus_goes_without_its_bookings(federation, lyon, monkeypatch):
    heard, bus = await listen(federation)
    await lyon.offer(gpu=100)
    monkeypatch.setattr(type(lyon.bus), "max_payload", 3_000)
    steps = [step("lyon/pool", {"gpu": 1}, id=str(number), duration_s=60) for number in range(50)]
    await lyon.book(steps=steps, start=iso("10:00"))
    await lyon.book(gpu=1, during="12:00-13:00")
    await federation.work()
    assert [len(body["data"].get("bookings", [])) for _, body in heard] == [0, 1]
    assert [len(event["bookings"]) for event in await lyon.items("/v1/events")] == [50, 1]
    await bus.close()


@pytest.mark.parametrize("noticed_by", ["sweep", "get", "cancel"])
@pytest.mark.parametrize("coordinators", ["lyon lyon", "lyon paris", "paris lyon"])
async def test_at_one_instant_ends_come_before_starts(federation, lyon, paris, coordinators, noticed_by):
    await lyon.offer(gpu=1)
    earlier, later = ({"lyon": lyon, "paris": paris}[name] for name in coordinators.split())
    second = await later.book(on="lyon/pool", gpu=1, during="10:02-10:04")
    first = await earlier.book(on="lyon/pool", gpu=1, during="10:00-10:02")

    federation.clock.set("10:02")
    if noticed_by != "sweep" and later is lyon:
        await getattr(lyon, noticed_by)(second)
    await federation.work()

    told = [(each["type"], each["scheduling_id"]) for each in await lyon.items("/v1/events")]
    assert told.index(("completed", first.scheduling_id)) < told.index(("started", second.scheduling_id))
