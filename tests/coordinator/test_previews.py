"""What a change would do and what would work instead; changes of several occurrences, and stale ones."""

import pytest

from tests.money.shop import POOL, PUBLIC, euros, tariff
from tests.sites import at, iso, path_of, step

COMMITTED = {"selected_buyings": {POOL: "committed"}}
HOURLY = {"during": "10:00-10:20", "cron": "0 * * * *", "count": 3}


@pytest.fixture(params=["lyon", "paris"])
async def buyer(request, lyon, paris):
    """The owner's own project, and a partner's."""
    await lyon.offer(instances=("a", "b"), gpu=8, tariffs=[PUBLIC, tariff("2", buying="committed")])
    return lyon if request.param == "lyon" else paris


async def ask(site, method, suffix, scheduling, expect, fields):
    query = {name: fields.pop(name) for name in ("occurrence", "onwards") if name in fields}
    body = {name: iso(value) if name in ("start", "end") else value for name, value in fields.items()}
    return await site.call(method, path_of(scheduling) + suffix, body, expect=expect, params=query)


async def preview(site, scheduling, expect=200, **fields):
    return await ask(site, "POST", "/preview", scheduling, expect, fields)


async def change(site, scheduling, expect=200, **fields):
    return await ask(site, "PATCH", "", scheduling, expect, fields)


async def as_previewed(site, scheduling, **fields):
    """The losses of a change or a cancellation, which then does and costs what was said."""
    before = await site.get(scheduling)
    said = await preview(site, scheduling, **fields)
    assert await site.get(scheduling) == before
    if fields.pop("cancel", False):
        await site.call("DELETE", path_of(scheduling), expect=204, params=fields)
    else:
        await change(site, scheduling, **fields)

    def outcome(view):
        places = [(each["instance"], each["start"], each["end"], each["demand"]) for each in view["bookings"]]
        return view["state"], view.get("price"), view.get("occurrences"), places

    assert outcome(said["scheduling"]) == outcome(await site.call("GET", path_of(scheduling)))
    return said.get("losses", [])


async def test_an_extension_tells_of_another_instance_unless_it_must_keep_its_own(buyer):
    mine = await buyer.book(on=POOL, gpu=8, during="10:00-11:00")
    await buyer.book(on=POOL, gpu=8, during="11:30-12:00", selected_instances={POOL: "a"})

    staying = await preview(buyer, mine, 409, end="13:00", keep_instances=True)
    assert staying["alternatives"][0] == {"end": iso("11:30"), "keep_instances": True}
    assert (await change(buyer, mine, 409, end="13:00", keep_instances=True))["code"] == "busy"
    assert await as_previewed(buyer, mine, end="13:00") == [
        "It would move from lyon/pool a to lyon/pool b, so its hosts would change"
    ]
    assert await as_previewed(buyer, mine, nodes=2, end="11:00") == ["It would also run on lyon/pool a"]


async def test_shortening_names_the_steps_that_it_deletes(buyer):
    chain = [
        step(POOL, {"gpu": gpus}, id=name, duration_s=3600, after=after)
        for name, gpus, after in [("fetch", 1, []), ("train", 2, ["fetch"]), ("report", 3, ["train"])]
    ]
    mine = await buyer.book(steps=chain, start=iso("10:00"))

    assert await as_previewed(buyer, mine, start="11:00") == []
    assert await as_previewed(buyer, mine, end="12:30") == [
        "The step report would be deleted, and no extension would bring that back",
        "The step train would be cut short",
    ]


@pytest.mark.parametrize("now", ["09:00", "10:30"])
@pytest.mark.parametrize("terms", [{}, COMMITTED])
async def test_the_price_is_the_one_that_is_then_billed(buyer, federation, terms, now):
    mine = await buyer.book(on=POOL, gpu=4, during="10:00-14:00", **terms)
    await federation.at(now)
    due = ["lyon/pool is on a committed tariff, so 32.00 EUR are still paid"] * bool(terms)

    assert await as_previewed(buyer, mine, end="12:00") == due
    assert await as_previewed(buyer, mine, end="13:00") == due
    assert await as_previewed(buyer, mine, demand={"gpu": 2}) == due
    assert await as_previewed(buyer, mine, cancel=True) == due


async def test_cancelling_in_a_series_says_which_occurrences_go_and_what_stays_due(buyer, federation):
    series = await buyer.book(on=POOL, gpu=3, **HOURLY, **COMMITTED)
    await federation.at("10:30")

    assert (await preview(buyer, series, cancel=True))["occurrences"] == [1, 2]
    assert await as_previewed(buyer, series, cancel=True, occurrence=1) == [
        "lyon/pool is on a committed tariff, so 2.00 EUR are still paid"
    ]
    assert (await preview(buyer, series, cancel=True))["occurrences"] == [2]
    await as_previewed(buyer, series, cancel=True)
    assert (await buyer.get(series)).price == euros("6.00")


async def test_a_hold_on_a_committed_tariff_owes_nothing(buyer):
    held = await buyer.hold(on=POOL, gpu=4, during="10:00-14:00", **COMMITTED)
    assert await as_previewed(buyer, held, end="11:00") == []
    assert await as_previewed(buyer, held, cancel=True) == []


@pytest.mark.parametrize(
    ("limit", "asked", "offered"),
    [
        ({"max_hours": {"gpu": 10}}, {"end": "18:00"}, {"end": iso("12:30")}),
        ({"max_spend": {"EUR": "30"}}, {"end": "18:00"}, {"end": iso("13:00")}),
        ({"max_duration_s": 7200}, {"end": "18:00"}, {"end": iso("12:00")}),
        ({"max_advance_s": 8 * 3600}, {"start": "20:00"}, {"start": iso("15:00")}),
        ({"max_concurrent": {"gpu": 6}}, {"demand": {"gpu": 8}}, {"demand": {"gpu": 6}}),
    ],
)
async def test_a_quota_refuses_with_an_alternative_that_works(buyer, lyon, federation, limit, asked, offered):
    await lyon.put("/v1/quotas/lab", subject="project:default" if buyer is lyon else "peer:paris", **limit)
    mine = await buyer.book(on=POOL, gpu=4, during="10:00-11:00")
    await federation.work()

    refused = await preview(buyer, mine, 409, **asked)

    assert (refused["code"], refused["alternatives"]) == ("over_quota", [offered])
    await buyer.call("PATCH", path_of(mine), offered)


async def test_the_start_that_it_has_is_no_alternative(lyon):
    await lyon.offer(gpu=8)
    await lyon.book(gpu=8, during="09:00-10:00")
    mine = await lyon.book(gpu=8, during="10:00-11:00")
    await lyon.book(gpu=8, during="12:00-14:00")

    assert "alternatives" not in await preview(lyon, mine, 409, start="09:00")
    later = await preview(lyon, mine, 409, start="13:00")
    assert later["alternatives"] == [{"start": iso("11:00")}, {"start": iso("14:00")}]


async def test_later_occurrences_change_together_or_not_at_all(buyer):
    series = await buyer.book(on=POOL, gpu=8, **HOURLY)
    await buyer.book(steps=[step(POOL, {"gpu": 8}, nodes=2)], during="13:40-15:00")
    before = await buyer.get(series)

    refused = await change(buyer, series, 409, start="12:30", occurrence=1, onwards=True)
    assert refused["detail"].startswith("Occurrence 2 cannot change. lyon/pool is short")
    assert await buyer.get(series) == before

    await as_previewed(buyer, series, start="12:00", end="12:30", nodes=2, occurrence=1, onwards=True)
    changed = await buyer.get(series)
    assert [(each.start, each.end, each.size.nodes) for each in changed.occurrences] == [
        (at("10:00"), at("10:20"), 1),
        (at("12:00"), at("12:30"), 2),
        (at("13:00"), at("13:30"), 2),
    ]
    assert len({each.id for each in changed.bookings}) == 5


async def test_occurrences_that_change_together_meet_a_budget_together(buyer, lyon, federation):
    subject = "project:default" if buyer is lyon else "peer:paris"
    await lyon.put("/v1/quotas/lab", subject=subject, max_hours={"gpu": 6})
    series = await buyer.book(on=POOL, gpu=4, **HOURLY)
    await federation.work()

    refused = await preview(buyer, series, 409, end="10:50", occurrence=0, onwards=True)
    assert refused["alternatives"] == [{"end": iso("10:30")}]
    await federation.at("10:05")
    running = await change(buyer, series, 409, end="10:30", occurrence=0, onwards=True)
    assert running["code"] == "already_started"


async def test_what_was_decided_on_a_stale_copy_undoes_nothing(buyer):
    held = await buyer.hold(on=POOL, gpu=1, during="10:00-11:00")
    read = await buyer.confirm(held)
    stale = {"revision": read.revision}
    dropped = await buyer.call("DELETE", path_of(read), expect=409, params=stale | {"held": True})
    assert dropped["code"] == "not_held"

    longer = await change(buyer, read, end="15:00", **stale)
    assert await change(buyer, read, end="15:00", **stale) == longer  # a repeated call
    for refused in (
        await change(buyer, read, 409, end="12:00", **stale),
        await preview(buyer, read, 409, cancel=True, **stale),
        await buyer.call("DELETE", path_of(read), expect=409, params=stale),
    ):
        assert (refused["code"], refused["revision"]) == ("hold_changed", longer["revision"])
    assert (await buyer.get(read)).end == at("15:00")


async def test_a_preview_is_of_a_change_or_of_a_cancellation(buyer):
    mine = await buyer.book(on=POOL, gpu=1, during="10:00-11:00")
    assert "cannot be combined" in (await preview(buyer, mine, 400, cancel=True, end="12:00"))["detail"]
    assert "needs `start`" in (await preview(buyer, mine, 400))["detail"]
