"""Quotas, budgets and charges of people, and their text in files."""

import csv
import io

import icalendar

from tests.money.shop import ALWAYS, PUBLIC
from tests.sites import path_of


async def test_a_users_quota_binds_them_in_every_project_and_nobody_else(ada, bob, lyon, person):
    await lyon.put("/v1/quotas/ada", subject="user:ada", max_concurrent={"gpu": 1})
    await ada.book(gpu=1, during="10:00-11:00")
    for user in (ada, await person(lyon, "ada", "bio")):
        assert (await user.hold(gpu=1, during="10:00-11:00")).status == "over_quota"
    assert (await bob.hold(gpu=1, during="10:00-11:00")).available


async def test_each_user_has_the_default_budget_and_sees_what_is_left(ada, bob, lyon, person):
    await lyon.put("/v1/quotas/each", subject="user:*", max_hours={"gpu": 3})
    await lyon.put("/v1/quotas/eve", subject="user:eve", max_hours={"gpu": 10})
    eve = await person(lyon, "eve")
    hers = await ada.book(gpu=1, during="10:00-12:00")
    await bob.book(gpu=1, during="10:00-11:00")
    await eve.book(gpu=2, during="14:00-16:00")

    async def left(user):
        return {each["id"]: each["hours_left"]["gpu"] for each in await user.items("/v1/quotas")}

    assert [await left(each) for each in (ada, bob, eve)] == [{"each": 1}, {"each": 2}, {"eve": 6}]
    assert (await ada.hold(gpu=1, during="17:00-19:00")).status == "over_quota"
    assert (await bob.change(hers, end="14:00", expect=409))["code"] == "over_quota"  # it stays hers
    await bob.cancel(hers)
    assert [await left(each) for each in (ada, bob)] == [{"each": 3}, {"each": 2}]


async def test_a_users_budget_holds_at_another_peer_and_after_retirement(federation, ada, bob, lyon, paris):
    await paris.offer(gpu=2, tariffs=[PUBLIC])
    await lyon.put("/v1/quotas/away", subject="user:*", resource="*/*", max_spend={"EUR": "6"})
    await ada.book(on="paris/pool", gpu=2, during="09:00-10:00")
    await federation.at("11:00")
    await federation.at("12:00")
    assert not lyon.peer.ledger.state.schedulings
    assert [each["left_to_spend"] for each in await ada.items("/v1/quotas")] == [{"EUR": "1.00"}]
    later = {"on": "paris/pool", "gpu": 1, "during": "14:00-15:00"}
    assert [(await each.hold(**later)).status for each in (ada, bob)] == ["over_quota", "available"]


async def test_charges_are_grouped_by_user_whose_name_is_no_formula(ada, lyon, person):
    await lyon.offer(gpu=2, tariffs=[PUBLIC])
    name = '=SUM(1,"2")'
    await ada.book(gpu=2, during="10:00-11:00")
    await (await person(lyon, name)).book(gpu=1, during="11:00-12:00")
    for side in ("earned", "spent"):
        rows = await lyon.items("/v1/reports/charges", group_by="user", side=side, **ALWAYS)
        assert {row["user"]: float(row["amount"]) for row in rows} == {"ada": 5, name: 2.5}
    sheet = await lyon.http.get("/v1/reports/charges", params={"group_by": "user", "format": "csv", **ALWAYS})
    assert {row["user"] for row in csv.DictReader(io.StringIO(sheet.text))} == {"ada", f"'{name}"}


async def test_a_name_stays_text_in_a_calendar(ada, lyon, person):
    name, user = "a;b,c\\N\nEND:VEVENT\nBEGIN:VEVENT", "x;y,z\\n"
    booked = await (await person(lyon, user)).book(gpu=1, during="10:00-11:00", name=name)
    text = (await ada.http.get(f"{path_of(booked)}/calendar.ics")).text
    assert len(icalendar.Calendar.from_ical(text).walk("VEVENT")) == 1
    assert "\r\nSUMMARY:a\\;b\\,c\\\\N\\nEND:VEVENT\\nBEGIN:VEVENT\r\n" in text
    assert "of x\\;y\\,z\\\\n in project climate" in text.replace("\r\n ", "")
