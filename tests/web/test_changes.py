"""My bookings: each change says what it would do before it is made, and each refusal offers what works."""

import asyncio
import re
from datetime import UTC, datetime

import pytest
from playwright.async_api import expect

from tests.sites import step
from tests.web.stage import DAY, ZONE, at, book, book_request, booked, button, offer, region

pytestmark = pytest.mark.asyncio(loop_scope="module")


class Booking:
    """A scheduling's page."""

    def __init__(self, page):
        self.page = page
        self.header = page.get_by_role("article").locator("header").first
        self.dialog = page.get_by_role("dialog")
        self.outcome = self.dialog.get_by_role("status")

    async def ask(self, action, **fields):
        """Opens a dialog, and fills its fields. `end` and `start` are times of `DAY`."""
        await button(self.header, action).click()
        for name, text in fields.items():
            label, text = (f"New {name}", f"{DAY}T{text}") if name in ("start", "end") else (name, text)
            await self.dialog.get_by_label(label, exact=True).fill(text)

    async def press(self, *labels):
        for label in labels:
            await button(self.dialog, label).click()

    async def save(self, verb):
        await self.press(verb)
        await expect(self.dialog).to_be_hidden()


@pytest.fixture
def open_booking(site, visit):
    async def open_booking(scheduling_id, **options):
        return Booking(await visit(site, f"/schedulings?id={scheduling_id}", **options))

    return open_booking


def amend(site, pool, **fields):
    path = f"/v1/resources/{pool.partition('/')[2]}"
    site.call("PUT", path, site.call("GET", path) | fields)


def starting(text):
    return re.compile(f"^{text}")


def book_series(site, pool):
    """From 10:00 to 10:30, and then each hour, four times."""
    workflow = {"name": "Hourly", "steps": [step(pool, {"gpu": 1}, duration_s=1800)]}
    rule = {"cron": "0 * * * *", "timezone": ZONE.key, "count": 4}
    return book_request(site, workflow=workflow, start=at("10:00"), **rule)


def occurrences(site, series):
    return site.call("GET", f"/v1/schedulings/{series}")["occurrences"]


async def test_a_change_that_has_no_room_offers_what_fits(site, visit, open_booking, audit):
    pool = offer(site, gpu=8)
    book(site, pool, "07:00-08:00", gpu=8)
    mine = await open_booking(book(site, pool, "08:00-09:00", gpu=8))
    book(site, pool, "09:30-11:00", gpu=1)

    await mine.ask("Extend", end="10:00")
    await expect(mine.outcome).to_contain_text("There is no room for that")
    await expect(button(mine.dialog, "Extend")).to_be_disabled()
    await audit(mine.page)
    await mine.press(re.compile("as far as it fits.*09:30"))
    await mine.save("Extend")
    await expect(mine.header).to_contain_text(re.compile("08:00 . 09:30"))

    await mine.ask("Move", start="07:00")  # the first start that fits is the one that it has
    await expect(mine.outcome).to_contain_text("Nothing nearer fits")
    await expect(mine.outcome.get_by_role("button")).to_have_count(0)
    await mine.dialog.get_by_label("New start").fill(f"{DAY}T10:00")
    await mine.press(re.compile("^Start at .*11:00"))
    await mine.save("Move")
    assert booked(site, pool)[-1] == ("confirmed", at("11:00"), at("12:30"))
    visit.excuse("409")


async def test_a_quota_refuses_in_plain_words_and_what_is_offered_works(site, visit, open_booking):
    pool = offer(site, gpu=8)
    mine = await open_booking(book(site, pool, "08:00-09:00", gpu=2))
    ahead_s = int((datetime.fromisoformat(at("15:00")) - datetime.now(UTC)).total_seconds())
    quota = {"subject": "project:default", "resource": pool, "max_duration_s": 7200, "max_advance_s": ahead_s}
    site.call("PUT", "/v1/quotas/short", quota, expect=201)

    await mine.ask("Extend", end="14:00")
    await expect(mine.outcome).to_contain_text("2 h")
    await mine.press(re.compile("as far as it fits.*10:00"))
    await mine.save("Extend")
    await expect(mine.header).to_contain_text(re.compile("08:00 . 10:00"))

    await mine.ask("Move", start="20:00")
    await expect(mine.outcome).to_contain_text("quota")
    await expect(mine.outcome).not_to_contain_text(re.compile(r"`|\dZ|\d{4} s"))
    await mine.press(starting("Start at"))
    await mine.save("Move")
    [(_, start, _)] = booked(site, pool)
    assert at("12:00") < start <= at("15:00")
    site.call("DELETE", "/v1/quotas/short", expect=204)
    visit.excuse("409")


async def test_a_resize_shows_its_price_and_offers_a_smaller_size_or_a_later_time(site, visit, open_booking):
    pool = offer(site, gpu=8)
    amend(site, pool, tariffs=[{"rates": {"gpu": "2.50"}, "currency": "EUR"}])
    mine = await open_booking(book(site, pool, "08:00-09:00", gpu=2))
    book(site, pool, "08:00-12:00", gpu=3)

    await mine.ask("Resize", GPU="8")
    await mine.press("Take as much as fits: 5 GPU")
    await expect(mine.outcome).to_contain_text("The price would be 12.50 EUR, instead of 5.00 EUR")
    await mine.save("Resize")
    await expect(mine.header).to_contain_text("5 GPU")

    await mine.ask("Resize", GPU="8")
    await mine.press(re.compile("^Move it to .*12:00"))
    await mine.save("Move and resize")
    await expect(mine.header).to_contain_text(re.compile("12:00 . 13:00.*8 GPU"))
    visit.excuse("409")


async def test_an_extension_says_that_the_host_would_change_and_can_stay_instead(site, visit, open_booking):
    pool = offer(site, gpu=8)
    name = book(site, pool, "08:00-09:00", gpu=8)
    book(site, pool, "10:00-11:00", gpu=8)
    nodes = [
        {"id": host, "capacity": {"gpu": 8}, "access": {"ssh": f"{host}.example"}}
        for host in ("node", "spare")
    ]
    amend(site, pool, instances=nodes)
    mine = await open_booking(name)

    await mine.ask("Extend", end="12:00")
    await expect(mine.outcome).to_contain_text(f"from {pool} node to {pool} spare, so its hosts would change")
    await mine.dialog.get_by_label("Stay on the same instances").check()
    await mine.press(re.compile("as far as it fits.*10:00"))
    await mine.save("Extend")
    await expect(mine.header).to_contain_text(re.compile("08:00 . 10:00"))
    await expect(region(mine.page, "How to get in")).to_contain_text("ssh node.example")

    await mine.ask("Extend", end="12:00")
    await mine.save("Extend")
    await expect(region(mine.page, "How to get in")).to_contain_text("ssh spare.example")
    visit.excuse("409")


async def test_shortening_names_the_steps_that_it_would_delete(site, open_booking):
    pool = offer(site, gpu=8)
    steps = [
        step(pool, {"gpu": 4}, id="train", duration_s=3600),
        step(pool, {"gpu": 1}, id="report", duration_s=3600, after=["train"]),
    ]
    mine = await open_booking(book_request(site, workflow={"steps": steps}, start=at("10:00")))

    await mine.ask("Extend", end="11:00")
    await expect(mine.outcome).to_contain_text("The step report would be deleted")
    assert len(booked(site, pool)) == 2
    await mine.save("Shorten")
    assert booked(site, pool) == [("confirmed", at("10:00"), at("11:00"))]


async def test_an_open_end_is_not_cut_until_an_end_is_chosen(site, open_booking):
    pool = offer(site, gpu=8)
    mine = await open_booking(book_request(site, workflow={"steps": [step(pool)]}, start=at("10:00")))

    await mine.ask("Set an end")
    await expect(mine.dialog.get_by_label("New end")).to_have_value("")
    await expect(mine.outcome).to_have_text("Choose the new end.")
    await expect(button(mine.dialog, "Set an end")).to_be_disabled()
    await mine.press("+ 4 h")
    await mine.save("Set an end")
    assert booked(site, pool) == [("confirmed", at("10:00"), at("14:00"))]


async def test_a_day_later_is_the_same_hour_when_the_clocks_change(site, open_booking):
    workflow = {"steps": [step(offer(site, gpu=8), duration_s=3600)]}
    name = book_request(site, workflow=workflow, start="2100-03-27T09:00:00Z")
    mine = await open_booking(name, timezone_id="Europe/Paris")

    await mine.ask("Move")
    await mine.press("+ 1 d")
    await expect(mine.outcome).to_contain_text(re.compile("28 Mar 2100, 10:00 . 11:00"))


async def test_a_resize_asks_for_the_unit_of_a_bare_size(site, open_booking):
    mine = await open_booking(
        book(site, offer(site, cpu=8, memory="128Gi"), "08:00-09:00", cpu=1, memory="32Gi")
    )
    await mine.ask("Resize", Memory="64")
    await expect(mine.outcome).to_have_text("Give the memory a unit, as in 64Gi or 64GB.")
    await expect(button(mine.dialog, "Resize")).to_be_disabled()


async def test_a_series_says_at_the_top_that_it_has_lost_an_occurrence(site, open_booking):
    pool = offer(site, gpu=8)
    mine = await open_booking(book_series(site, pool))
    urgent = {"workflow": {"steps": [step(pool, {"gpu": 8})]}, "start": at("11:00"), "end": at("11:30")}
    book_request(site, **urgent, preemption=True)
    await expect(mine.header).to_contain_text(
        re.compile("It has lost 1 occurrence to preemption, from .*11:00")
    )


async def test_releasing_a_run_keeps_the_series_which_then_does_not_read_running(site, open_booking, audit):
    series = book_series(site, offer(site, gpu=8))
    now = {"start": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")}
    site.call("PATCH", f"/v1/schedulings/{series}?occurrence=0", now)
    mine = await open_booking(series)
    await expect(mine.header.locator(".badge")).to_have_text("Running")
    await audit(mine.page)

    await mine.ask("Release this run")
    await expect(mine.outcome).to_contain_text("1 occurrence would be cancelled. It keeps the other 3.")
    await mine.save("Release it now")
    await expect(mine.header.locator(".badge")).to_have_text("Confirmed")
    assert [each["state"] for each in occurrences(site, series)] == ["cancelled", *["confirmed"] * 3]

    await mine.ask("Cancel the series")
    await expect(mine.outcome).to_contain_text("3 occurrences would be cancelled")
    await expect(button(mine.dialog, "Back")).to_be_focused()
    await audit(mine.page)
    await mine.save("Cancel the series")
    await expect(mine.header.locator(".badge")).to_have_text("Cancelled")


async def test_later_occurrences_change_with_one_only_if_asked(site, open_booking):
    series = book_series(site, offer(site, gpu=8))
    mine = await open_booking(series)

    await button(mine.page, re.compile("^Extend .*12:00 . 12:30")).click()
    await mine.dialog.get_by_label("New end").fill(f"{DAY}T12:45")
    await expect(mine.outcome).to_contain_text("The other occurrences stay as they are")
    await mine.dialog.get_by_label("Also the 1 later occurrence").check()
    await expect(mine.outcome).to_contain_text("1 later occurrence would change alike")
    await mine.save("Extend")
    ends = [each["end"] for each in occurrences(site, series)]
    assert ends == [at("10:30"), at("11:30"), at("12:45"), at("13:45")]


async def test_a_refusal_is_seen_even_if_the_dialog_was_closed_during_the_save(site, visit, open_booking):
    pool = offer(site, gpu=8)
    mine = await open_booking(book(site, pool, "08:00-09:00", gpu=8))
    await mine.ask("Extend", end="11:00")
    await expect(mine.outcome).to_contain_text("It would be")
    saves = asyncio.Queue()
    await mine.page.route(
        "**/v1/schedulings/*",
        lambda route: saves.put(route) if route.request.method == "PATCH" else route.continue_(),
    )

    await mine.press("Extend")
    save = await saves.get()
    await mine.page.keyboard.press("Escape")
    await expect(mine.dialog).to_be_hidden()
    book(site, pool, "10:00-11:00", gpu=1)
    await save.continue_()
    await expect(mine.dialog.get_by_role("alert")).to_contain_text("Nothing has changed")
    await expect(button(mine.dialog, re.compile("as far as it fits.*10:00"))).to_be_visible()
    visit.excuse("409")


async def test_what_somebody_else_changed_meanwhile_is_shown_and_not_undone(site, visit, open_booking):
    pool = offer(site, gpu=8)
    name = book(site, pool, "08:00-09:00", gpu=1)
    mine = await open_booking(name)
    await mine.ask("Extend", end="10:00")
    await expect(mine.outcome).to_contain_text("It would be")
    site.call("PATCH", f"/v1/schedulings/{name}", {"end": at("15:00"), "reason": "More epochs"})

    await mine.press("Extend")
    await expect(mine.outcome).to_contain_text(re.compile("has been changed.*08:00 . 15:00.*More epochs"))
    await mine.press("Go on from there")
    await expect(mine.dialog.get_by_label("New end")).to_have_value(f"{DAY}T15:00")
    assert booked(site, pool) == [("confirmed", at("08:00"), at("15:00"))]
    visit.excuse("409")
