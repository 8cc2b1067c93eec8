"""Filters on schedulings and events, among the live and the finished, on both stores."""

import pytest

from scheduler_svc.model import limits


@pytest.fixture(params=["sqlite", "mongo"])
async def lyon(request, federation):
    if request.param == "sqlite":
        return await federation.site("lyon")
    return await federation.site("lyon", store=request.getfixturevalue("mongo_url"))


@pytest.fixture
async def booked(federation, ada, bob, root, paris):
    """Six, by name. The even ones are in the history, and the odd ones are live."""
    await paris.offer(gpu=2)
    made = {}
    for number, (user, name, more) in enumerate(
        [
            (ada, "Größe", {"metadata": {"ticket": "T-7"}}),
            (ada, "ocean run", {"on": "paris/pool"}),
            (bob, "Ocean test", {"on": "paris/pool"}),
            (bob, "ice", {"metadata": {"ticket": "T-7"}}),
            (root, "100%", {}),
            (root, "spare", {}),
        ]
    ):
        federation.clock.now += 1
        made[name] = await user.book(
            gpu=1, name=name, during=["09:00-10:00", "15:00-16:00"][number % 2], **more
        )
    await federation.at("11:00")
    await federation.at("12:00")
    assert len(ada.peer.ledger.state.schedulings) == 3
    return made


async def paged(site, path, field, **query):
    found, cursor = [], ""
    while cursor is not None:
        page = await site.call("GET", path, params=query | {"cursor": cursor})
        assert len(page["items"]) <= query["limit"]
        found, cursor = found + [each[field] for each in page["items"]], page["next"]
    return found


@pytest.mark.parametrize("searched", [1, limits.SEARCHED])
async def test_filters_hold_in_either_order_and_across_pages(booked, ada, root, monkeypatch, searched):
    monkeypatch.setattr(limits, "SEARCHED", searched)
    for site, query, names in [
        (root, {}, list(booked)),
        (root, {"project": "ops"}, ["100%", "spare"]),
        (ada, {"project": "ops"}, []),
        (ada, {"user": "root"}, []),
        (ada, {"user": "bob"}, ["Ocean test", "ice"]),
        (ada, {"resource": "paris/*"}, ["ocean run", "Ocean test"]),
        (ada, {"resource": "pool"}, ["Größe", "ice"]),
        (ada, {"q": "OCEAN"}, ["ocean run", "Ocean test"]),
        (ada, {"q": " test  ocean"}, ["Ocean test"]),
        (ada, {"q": "ticket=t-7"}, ["Größe", "ice"]),
        (ada, {"q": "GRÖSSE", "state": "completed", "user": "ada"}, ["Größe"]),
        (root, {"q": "%"}, ["100%"]),
        (root, {"q": ".*"}, []),
    ]:
        for limit in (1, 4):
            assert await paged(site, "/v1/schedulings", "name", **query, limit=limit) == names, query
            newest = await paged(site, "/v1/schedulings", "name", **query, limit=limit, order="newest")
            assert newest == names[::-1], query

    for site, name, types in [
        (ada, "Ocean test", ["confirmed", "started", "ending", "completed"]),
        (ada, "ice", ["confirmed"]),
        (ada, "spare", []),
    ]:
        for limit in (1, 100):
            wanted = {"scheduling_id": booked[name].scheduling_id, "limit": limit}
            assert await paged(site, "/v1/events", "type", **wanted) == types


async def test_a_summary_lacks_only_the_bookings(booked, root):
    whole = await root.items("/v1/schedulings")
    assert all(each["bookings"] for each in whole)
    assert await root.items("/v1/schedulings", summary="true") == [each | {"bookings": []} for each in whole]
