import pytest
from icalendar import Calendar

from scheduler_svc.model import limits
from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.errors import NotFound
from scheduler_svc.reports import calendar
from tests.sites import at, path_of, step, window


@pytest.fixture
async def site(lyon):
    await lyon.offer(gpu=8, access={"ssh": "door.example"})
    return lyon


async def fetch(site, scheduling=None):
    response = await site.http.get(f"{path_of(scheduling) if scheduling else '/v1'}/calendar.ics")
    assert response.status_code == 200, response.text
    assert response.headers["content-type"] == "text/calendar; charset=utf-8"
    return response.content


async def events(site, scheduling=None):
    return Calendar.from_ical(await fetch(site, scheduling)).events


def shown(event):
    return f"{event['status']} {event.start:%d %H:%M}-{event.end:%H:%M}"


def is_one_event_revised(*versions):
    sequences = [event["sequence"] for event in versions]
    return len({event["uid"] for event in versions}) == 1 and sequences == sorted(set(sequences))


async def test_an_event_follows_its_scheduling_from_hold_to_cancellation(site):
    held = await site.hold(gpu=2, during="10:00-11:00")
    versions = await events(site, held)
    await site.hold(gpu=2, during="12:00-13:00", scheduling_id=held.scheduling_id)
    versions += await events(site, held)
    await site.confirm(held)
    versions += await events(site)
    await site.cancel(held)
    versions += await events(site)

    assert [shown(event) for event in versions] == [
        "TENTATIVE 04 10:00-11:00",
        "TENTATIVE 04 12:00-13:00",
        "CONFIRMED 04 12:00-13:00",
        "CANCELLED 04 12:00-13:00",
    ]
    assert is_one_event_revised(*versions)


async def test_a_hold_never_enters_the_feed_and_is_cancelled_when_it_expires(site, federation):
    held = await site.hold(gpu=2, during="08:01-08:03")
    assert await events(site) == []
    await federation.at("09:00")
    assert await events(site) == []
    assert [shown(event) for event in await events(site, held)] == ["CANCELLED 04 08:01-08:03"]


async def test_a_preempted_scheduling_is_cancelled_and_says_why(site):
    victim = await site.book(gpu=8, during="10:00-11:00")
    await site.book(gpu=8, during="10:00-11:00", preemption=True)
    await site.federation.work()
    [event] = await events(site, victim)
    assert event["status"] == "CANCELLED"
    assert event["description"].startswith("Preempted at 2027-01-04T08:00:00Z")


async def test_an_open_ended_scheduling_shows_a_year_until_it_is_released(site, federation):
    booked = await site.book(gpu=2, start="2027-01-04T10:00:00Z")
    [running] = await events(site)
    assert (running["summary"], running.end) == ("lyon/pool (open-ended)", at("2028-01-04 10:00"))

    await federation.at("10:30")
    await site.cancel(booked)
    [released] = await events(site)
    assert (released["summary"], shown(released)) == ("lyon/pool", "CONFIRMED 04 10:00-10:30")
    assert is_one_event_revised(running, released)


async def test_the_feed_keeps_finished_schedulings_for_30_days_over_many_pages(site, federation, monkeypatch):
    monkeypatch.setattr(limits, "PAGE", 2)
    for _ in range(5):
        await site.book(gpu=1, during="10:00-11:00")
    await site.cancel(await site.book(gpu=1, start="2027-06-01T10:00:00Z", duration_s=3600))
    before = await fetch(site)
    await federation.at("12:00")
    await federation.at("2027-02-03 10:59")
    assert not site.peer.ledger.state.schedulings
    assert [(e["uid"], e["sequence"], shown(e)) for e in await events(site)] == [
        (e["uid"], e["sequence"], shown(e)) for e in Calendar.from_ical(before).events
    ]
    assert len(await events(site)) == 6

    await federation.at("2027-02-03 11:00")
    assert [shown(event) for event in await events(site)] == ["CANCELLED 01 10:00-11:00"]


async def test_a_calendar_says_what_is_booked_and_when_to_refresh_but_not_how_to_get_in(site, paris):
    await paris.offer(gpu=8, access={"ssh": "door.example"})
    booked = await site.book(on=["lyon/pool", "paris/pool"], gpu=2, during="10:00-11:00")
    assert booked.bookings[0].access
    content = await fetch(site)
    [event] = Calendar.from_ical(content).events
    assert event["location"] == "lyon/pool (a), paris/pool (a)"
    assert "2 gpu on paris/pool (a) from 2027-01-04T10:00:00Z" in event["description"]
    assert b"REFRESH-INTERVAL;VALUE=DURATION:PT15M\r\n" in content
    assert b"X-PUBLISHED-TTL:PT15M\r\n" in content
    assert b"door.example" not in content.replace(b"\r\n ", b"")


async def test_a_name_stays_text(site):
    name = "C:\\New; a, b\r\nEND:VEVENT\rSTATUS:CANCELLED\x00\u2028" + "é" * 80
    workflow = {"name": name, "steps": [step("lyon/pool", {"gpu": 1})]}
    content = await fetch(site, await site.book(workflow=workflow, during="10:00-11:00"))

    escaped = r"C:\\New\; a\, b\nEND:VEVENT\nSTATUS:CANCELLED  " + "é" * 80
    lines = content.decode().replace("\r\n ", "").splitlines()
    assert {f"SUMMARY:{escaped}", f"NAME:{escaped}", f"X-WR-CALNAME:{escaped}"} <= set(lines)
    assert [line for line in lines if line.startswith("STATUS")] == ["STATUS:CONFIRMED"]
    assert max(map(len, content.split(b"\r\n"))) <= 75


async def test_another_project_sees_nothing(site):
    booked = await site.book(gpu=2, during="10:00-11:00")
    outsider = site.peer.ledger, site.peer.schedulings, Caller("physics", Role.USER)
    assert (await calendar.feed(*outsider)).records == []
    with pytest.raises(NotFound):
        await calendar.calendar_of(*outsider, booked.scheduling_id)


async def test_a_move_revises_the_event(site):
    booked = await site.book(gpu=2, during="10:00-11:00")
    [before] = await events(site)
    await site.call("PATCH", path_of(booked), {"start": "2027-01-04T14:00:00Z"})
    [after] = await events(site)
    assert shown(after) == "CONFIRMED 04 14:00-15:00"
    assert is_one_event_revised(before, after)


async def test_each_occurrence_is_an_event_with_its_own_fate(site, federation):
    booked = await site.book(gpu=2, during="10:00-11:00", cron="0 10 * * *", count=4)
    before = await events(site)
    await site.call("DELETE", path_of(booked), params={"occurrence": 1}, expect=204)
    assert [event["status"] == "CANCELLED" for event in await events(site)] == [False, True, False, False]

    await federation.at("2027-01-06 10:20")
    await site.cancel(booked)
    after = await events(site)
    assert [shown(event) for event in after] == [
        "CONFIRMED 04 10:00-11:00",
        "CANCELLED 05 10:00-11:00",
        "CONFIRMED 06 10:00-10:20",
        "CANCELLED 07 10:00-11:00",
    ]
    assert len({event["uid"] for event in after}) == 4
    assert all(map(is_one_event_revised, before, after))


async def test_an_empty_calendar_has_a_component(site):
    assert [each.name for each in Calendar.from_ical(await fetch(site)).subcomponents] == ["VTIMEZONE"]


async def test_an_unchanged_feed_is_not_written_again(site, monkeypatch):
    async def get(etag=""):
        return await site.http.get("/v1/calendar.ics", headers={"If-None-Match": etag})

    versions = [(await get()).headers["etag"]]
    booked = await site.book(gpu=2, during="10:00-11:00")
    for change in (site.get(booked), site.change(booked, end="12:00"), site.cancel(booked)):
        await change
        changed = await get(versions[-1])
        assert changed.status_code == 200
        versions.append(changed.headers["etag"])
    monkeypatch.delattr(calendar, "_render")
    unchanged = await get(versions[-1])
    assert (unchanged.status_code, unchanged.content, unchanged.headers["etag"]) == (304, b"", versions[-1])


async def test_a_notice_gives_the_feed_a_new_version_within_the_same_second(site, federation):
    await site.book(gpu=2, during="10:00-18:00")
    await federation.at("11:00")
    for start in ("15:00", "14:00"):
        etag = (await site.http.get("/v1/calendar.ics")).headers["etag"]
        await site.put(
            f"/v1/maintenance/{start[:2]}", resource="pool", force=True, **window(f"{start}-16:00")
        )
        assert (await site.http.get("/v1/calendar.ics", headers={"If-None-Match": etag})).status_code == 200
        assert [shown(event) for event in await events(site)] == [f"CONFIRMED 04 10:00-{start}"]
