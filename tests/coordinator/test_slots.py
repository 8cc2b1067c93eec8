"""When it would fit, and whether it ends in time."""

import pytest

from tests.sites import at, iso, step, window

HOUR = 3600


@pytest.fixture(params=["lyon", "paris"])
async def owner(request, lyon, paris):
    """Lyon coordinates. Two of the three nodes are free together, except from 11:00 to 13:00."""
    site = {"lyon": lyon, "paris": paris}[request.param]
    await site.offer(instances="abc", gpu=8)
    await site.grant_priority()
    for instance, during in {"a": "10:00-13:00", "b": "11:00-14:00"}.items():
        await site.book(gpu=1, during=during, selected_instances={f"{site.id}/pool": instance})
    return site


def pair(owner, start="09:00", finish_by=None, **fields):
    steps = [step(f"{owner.id}/pool", {"gpu": 8}, nodes=2, duration_s=HOUR)]
    return {"steps": steps, "start": iso(start), "finish_by": finish_by and iso(finish_by), **fields}


async def slots(site, asked, expect=200, **query):
    return await site.call("POST", "/v1/slots", site.request(**asked), params=query, expect=expect)


def between(*windows):
    return [{"start": each["start"], "latest_start": each["end"]} for each in map(window, windows)]


async def test_slots_are_the_starts_that_end_in_time_and_hold_nothing(lyon, owner):
    found = await slots(lyon, pair(owner, finish_by="18:00", hold=True))
    assert (found["items"], found["next"]) == (between("09:00-10:00", "13:00-17:00"), None)
    assert len(await owner.bookings()) == 2


async def test_slots_come_in_pages_that_reach_14_days_ahead(lyon, owner):
    first = await slots(lyon, pair(owner), limit=1)
    second = await slots(lyon, pair(owner), limit=1, cursor=first["next"])
    assert first["items"] == between("09:00-10:00")
    assert second["items"] == [{"start": iso("13:00"), "latest_start": iso("2027-01-18 08:00")}]
    assert second["next"] is None


async def test_slots_leave_out_what_a_quota_refuses(federation, lyon, owner):
    subject = "project:default" if owner is lyon else "peers"
    await owner.put("/v1/quotas/share", subject=subject, max_concurrent={"gpu": 20})
    await lyon.book(on=f"{owner.id}/pool", gpu=8, during="15:00-16:00")
    await federation.work()
    found = await slots(lyon, pair(owner, finish_by="18:00"))
    assert found["items"] == between("09:00-10:00", "13:00-14:00", "16:00-17:00")


async def test_the_slots_of_any_peer_are_joined(lyon, paris):
    for site, during in ((lyon, "10:00-12:00"), (paris, "11:00-14:00")):
        await site.offer(gpu=1)
        await site.book(gpu=1, during=during)
    asked = {"on": "*/*", "gpu": 1, "during": "09:00-10:00", "finish_by": iso("18:00")}
    assert (await slots(lyon, asked))["items"] == between("09:00-10:00", "12:00-17:00")


async def test_without_slots_it_says_why_and_when(lyon, owner):
    busy = await slots(lyon, pair(owner, "10:30", finish_by="13:30"))
    assert (busy["items"], busy["status"], busy["earliest_start"]) == ([], "busy", iso("13:00"))
    never = await slots(lyon, {"on": f"{owner.id}/pool", "gpu": 9, "duration_s": HOUR})
    assert (never["items"], never["status"]) == ([], "never_fits")
    assert "9" in never["warnings"][0]


async def test_a_stored_workflow_has_slots_too(lyon, owner):
    asked = pair(owner, finish_by="12:00")
    await lyon.put("/v1/workflows/train", steps=asked.pop("steps"))
    assert (await lyon.call("POST", "/v1/workflows/train/slots", asked))["items"] == between("09:00-10:00")


@pytest.mark.parametrize(
    ("asked", "query", "cause"),
    [
        ({"finish_by": iso("08:30")}, {}, "is not after the start"),
        ({"finish_by": iso("18:00"), "duration_s": None}, {}, "`finish_by` needs a length"),
        ({"cron": "0 * * * *", "count": 2}, {}, "leave out `cron`"),
        ({}, {"cursor": "soon"}, "`cursor` must be"),
        ({}, {"cursor": "²"}, "`cursor` must be"),
    ],
)
async def test_bad_input_names_its_cause(lyon, asked, query, cause):
    await lyon.offer(gpu=1)
    asked = {"gpu": 1, "start": iso("09:00"), "duration_s": HOUR, **asked}
    assert cause in (await slots(lyon, asked, 400, **query))["detail"]


async def test_it_may_end_exactly_at_its_deadline(lyon, owner):
    held = await lyon.hold(**pair(owner, "10:30", finish_by="14:00", when_possible=True))
    assert (held.available, held.start) == (True, at("13:00"))


@pytest.mark.parametrize(
    ("start", "terms"), [("10:30", {}), ("10:30", {"when_possible": True}), ("13:00", {})]
)
async def test_what_cannot_end_in_time_is_busy_with_its_earliest_start(lyon, owner, start, terms):
    late = await lyon.hold(**pair(owner, start, finish_by="13:59:59", **terms))
    assert (late.status, late.earliest_start, late.next_slot) == ("busy", at("13:00"), None)
    assert f"It cannot finish by {iso('13:59:59')}, even from {iso('13:00')}" in late.warnings
    assert len(await owner.bookings()) == 2


async def test_a_series_skips_the_occurrences_that_end_too_late(lyon, owner):
    series = pair(owner, "14:00", finish_by="16:30", cron="0 * * * *", count=3)
    assert (await lyon.check(**series)).status == "busy"
    skipping = await lyon.check(**series, skip_conflicts=True)
    assert skipping.available
    assert [each.available for each in skipping.occurrences] == [True, True, False]


@pytest.mark.parametrize(("finish_by", "state"), [("16:00", "confirmed"), ("15:59", "preempted")])
async def test_a_victim_is_booked_again_only_to_end_in_time(federation, lyon, owner, finish_by, state):
    victim = await lyon.book(**pair(owner, "14:00", finish_by=finish_by, when_possible=True))
    await owner.book(**pair(owner, "14:00", preemption=True))
    await federation.run_for(3)
    assert (await lyon.get(victim)).state == state
