"""Lists, their pages and filters, and the history."""

import pytest

from tests.sites import iso, step


async def pages(site, path, **query):
    found = []
    while True:
        page = await site.call("GET", path, params=query)
        found.append(page["items"])
        if page["next"] is None:
            return found
        query["cursor"] = page["next"]


def ids(items):
    return [each["scheduling_id"] for each in items]


def period(during):
    return dict(zip(("from", "to"), map(iso, during.split("-")), strict=True))


@pytest.fixture
async def day(federation, lyon, paris):
    """Just after noon, one scheduling of lyon on paris in each state, oldest first."""
    await paris.offer(gpu=1)
    made = {}
    for now, state, take, during in (
        ("08:00", "completed", lyon.book, "09:00-10:00"),
        ("08:01", "confirmed", lyon.book, "11:00-13:00"),
        ("08:02", "cancelled", lyon.book, "13:00-14:00"),
        ("08:03", "expired", lyon.hold, "14:00-15:00"),
        ("12:00", "held", lyon.hold, "15:00-16:00"),
    ):
        await federation.at(now)
        taken = await take(on="paris/pool", gpu=1, during=during)
        made[state] = taken.scheduling_id
        if state == "cancelled":
            await lyon.cancel(taken)
    await federation.at("12:03")
    await federation.at("12:04")
    return made


async def test_an_empty_list_has_both_fields(lyon):
    for name in ("resources", "workflows", "schedulings", "bookings"):
        assert await lyon.call("GET", f"/v1/{name}") == {"items": [], "next": None}


async def test_finished_schedulings_leave_memory_and_are_still_shown(lyon, day):
    assert set(lyon.peer.ledger.state.schedulings.records) == {day["confirmed"], day["held"]}
    await lyon.restart()
    for state, scheduling_id in day.items():
        shown = await lyon.call("GET", f"/v1/schedulings/{scheduling_id}")
        assert await lyon.items("/v1/schedulings", state=state) == [shown]


async def test_pages_run_through_live_and_finished_schedulings_in_order(lyon, day):
    for limit, sizes in ((1, [1] * 5), (2, [2, 2, 1]), (5, [5])):
        found = await pages(lyon, "/v1/schedulings", limit=limit)
        assert [len(page) for page in found] == sizes
        assert [each for page in found for each in ids(page)] == list(day.values())


async def test_a_period_selects_the_schedulings_that_overlap_it(lyon, day):
    for query, states in (
        (period("09:59-11:01"), ["completed", "confirmed"]),
        (period("10:00-11:00"), []),
        ({"from": iso("14:30")}, ["expired", "held"]),
        ({"to": iso("12:00"), "state": "completed"}, ["completed"]),
    ):
        assert ids(await lyon.items("/v1/schedulings", **query)) == [day[state] for state in states]


async def test_bookings_are_the_owners_live_ones_and_a_period_adds_the_history(lyon, paris, day):
    assert await lyon.bookings() == []
    live = {each["scheduling_id"]: each["state"] for each in await paris.bookings()}
    assert live == {day["confirmed"]: "confirmed", day["held"]: "draft"}
    assert ids(await paris.bookings(**period("08:00-11:00"))) == [day["completed"]]
    assert set(ids(await paris.bookings(**period("08:00-20:00")))) == {*live, day["completed"]}


async def test_pages_of_the_history_may_end_within_a_scheduling(federation, lyon):
    await lyon.offer(cpu=100)
    steps = [step("lyon/pool", {"cpu": 1}, id=str(number), duration_s=600) for number in range(3)]
    booked = [await lyon.book(steps=steps, start=iso(start)) for start in ("09:00", "12:00", "09:30") * 2]
    await federation.at("11:00")
    expected = sorted(each.id for scheduling in booked for each in scheduling.bookings)
    for limit in (1, 2, 7):
        found = await pages(lyon, "/v1/bookings", limit=limit, **period("08:00-20:00"))
        assert [each["id"] for page in found for each in page] == expected


async def test_a_cursor_survives_the_removal_of_its_item(lyon):
    for name in "abc":
        await lyon.offer(name, gpu=1)
    first = await lyon.call("GET", "/v1/resources", params={"limit": 1})
    await lyon.call("DELETE", "/v1/resources/a", expect=204)
    assert [each["id"] for each in await lyon.items("/v1/resources", cursor=first["next"])] == ["b", "c"]


async def test_the_resources_of_the_whole_federation_are_listed(federation, lyon, paris):
    await lyon.offer("cpu", cpu=4)
    await paris.offer("gpu", gpu=1)
    newcomer = await federation.site("nice")
    await federation.work()
    found = await pages(newcomer, "/v1/resources", limit=1)
    assert [[each["resource"] for each in page] for page in found] == [["lyon/cpu"], ["paris/gpu"]]


async def test_peers_and_planners_show_the_cache(federation, lyon, paris):
    await paris.offer(gpu=2)
    booked = await paris.book(gpu=1, during="10:00-11:00")
    await federation.work()
    await paris.stop()
    await federation.at("08:00:30")
    peers = [(each["peer_id"], each["age_s"], each["fresh"]) for each in await lyon.items("/v1/peers")]
    assert peers == [("lyon", 0, True), ("paris", 30, False)]
    planner = await lyon.call("GET", "/v1/planners/paris")
    assert planner["resources"]["pool"]["instances"] == [{"id": "a", "capacity": {"gpu": 2}}]
    assert [each["id"] for each in planner["bookings"]] == [booked.bookings[0].id]
    assert booked.scheduling_id not in str(planner)


async def test_live_schedulings_are_paged_by_their_next_start(lyon, federation):
    await lyon.offer(gpu=8)
    await lyon.book(gpu=1, during="12:00-13:00", name="late")
    await lyon.book(gpu=1, during="09:00-09:10", cron="0 9,11 * * *", count=2, name="series")
    await lyon.book(gpu=2, during="10:00-11:00", name="early")
    await lyon.book(gpu=1, during="08:30-09:00", name="over")
    await federation.at("09:30")

    asked = {"live": True, "order": "soonest", "summary": True, "limit": 2, "q": "lyon/pool"}
    first = await lyon.call("GET", "/v1/schedulings", params=asked)
    rest = await lyon.call("GET", "/v1/schedulings", params=asked | {"cursor": first["next"]})
    assert [each["name"] for each in first["items"] + rest["items"]] == ["early", "series", "late"]
    assert (first["items"][0]["resources"], first["items"][0]["size"]) == (
        ["lyon/pool"],
        {"demand": {"gpu": 2}},
    )
    assert [each["name"] for each in await lyon.items("/v1/schedulings", live=False)] == ["over"]
    await lyon.call("GET", "/v1/schedulings", params={"order": "soonest"}, expect=400)
