"""Picking a time from those that fit."""

import re
from datetime import timedelta

import pytest
from playwright.async_api import expect

from tests.processes import Processes
from tests.web.stage import DAY, PHONE, at, book, booked, button, offer, region

pytestmark = pytest.mark.asyncio(loop_scope="module")

GAP_TO_CARD = """document.querySelector(".result").getBoundingClientRect().top
    - document.activeElement.getBoundingClientRect().bottom"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Cheap A100s, dear H100s, and a budget. Neither another project's nor the default is the visitor's."""
    with Processes(tmp_path_factory.mktemp("shop")) as processes:
        peer = processes.serve("lyon")
        for model, rate in (("a100", "1.00"), ("h100", "2.50")):
            nodes = [{"id": f"n{n}", "capacity": {"gpu": 8}, "labels": {"model": model}} for n in (1, 2)]
            resource = {"instances": nodes, "tariffs": [{"rates": {"gpu": rate}, "currency": "EUR"}]}
            peer.call("PUT", f"/v1/resources/{model}", resource, expect=201)
        for project, most in (("default", "500.10"), ("other", "200"), ("*", "180")):
            quota = {"subject": f"project:{project}", "max_spend": {"EUR": most}}
            peer.call("PUT", f"/v1/quotas/of-{most[:3]}", quota, expect=201)
        yield peer


def time(page, clock):
    return button(page.get_by_role("group", name="Times", exact=True), re.compile(f"^{clock}"))


def later(clock, days):
    return f"{DAY + timedelta(days):%Y-%m-%d}{at(clock)[10:]}"


async def test_a_newcomer_says_what_they_need_and_one_click_holds_a_priced_time(shop, visit, audit):
    book(shop, "lyon/h100", "10:00-13:37", gpu=1)  # for 9.041667 EUR
    page = await visit(shop, "/book")
    answer = region(page, "Answer")

    await page.get_by_label("model", exact=True).select_option("h100")
    await page.get_by_label("Nodes").fill("2")
    await page.get_by_label("GPU", exact=True).fill("8")
    await button(page, "4 h").click()
    await page.get_by_label("Finish by").fill(f"{DAY}T20:00")
    await expect(answer).to_contain_text(
        "2 nodes with 8 GPU each (model h100) anywhere, for 4 h, to finish by"
    )
    await expect(button(page, f"{DAY + timedelta(1):%a} {(DAY + timedelta(1)).day} None")).to_be_visible()
    await button(page, f"{DAY:%a} {DAY.day} 11 times").click()
    starts = [f"0{hour}:00" for hour in range(7)] + ["13:37", "14:00", "15:00", "16:00"]
    await expect(page.locator(".time b")).to_have_text(starts)
    await expect(time(page, "13:37")).to_contain_text("17:37 lyon/h100 160.00 EUR 331.06 EUR left")
    await expect(region(page, "Times that fit").locator("footer")).to_have_text(
        "Your budget: 491.06 of 500.10 EUR left in total on lyon."
    )

    await time(page, "13:37").click()
    await expect(answer).to_contain_text("You hold this2 nodes with 8 GPU each on lyon/h100 (n[1-2]).")
    await audit(page)
    await page.reload()
    await expect(time(page, "13:37")).to_have_attribute("aria-pressed", "true")
    await expect(time(page, "15:00")).to_contain_text("331.06 EUR left")
    await time(page, "15:00").click()
    await expect(answer).to_contain_text(re.compile("You hold this.*15:00 . 19:00 · 4 h · 160.00 EUR"))
    await button(page, "Confirm").click()
    await expect(answer).to_contain_text("You booked this")
    assert booked(shop, "lyon/h100")[1:] == [("confirmed", at("15:00"), at("19:00"))] * 2


async def test_each_time_has_the_budget_of_its_month(shop, visit):
    year = DAY.year + 2
    tariffs = [{"rates": {"cpu": "1"}, "currency": "CHF"}]
    resource = {"instances": [{"id": "node", "capacity": {"cpu": 8}}], "tariffs": tariffs}
    shop.call("PUT", "/v1/resources/cpu", resource, expect=201)
    monthly = {
        "subject": "project:default",
        "resource": "cpu",
        "max_spend": {"CHF": "100"},
        "period": "month",
    }
    shop.call("PUT", "/v1/quotas/monthly", monthly, expect=201)
    path = f"/book?on=lyon/cpu&demand.cpu=4&for=2h&show=times&day={year}-02-01"
    page = await visit(shop, path, timezone_id="Europe/Athens")  # two hours ahead of UTC

    await time(page, "12:00").click()
    await button(page, "Confirm").click()
    await expect(region(page, "Answer")).to_contain_text("You booked this")
    await expect(time(page, "00:00")).to_contain_text("8.00 CHF 92.00 CHF left in Jan")
    await expect(time(page, "01:00")).to_contain_text("8.00 CHF about 96.00 CHF left in Jan")
    await expect(time(page, "02:00")).to_contain_text("8.00 CHF 84.00 CHF left in Feb")
    await expect(region(page, "Times that fit").locator("footer")).to_contain_text(
        "92.00 of 100.00 CHF left in Feb"
    )

    await page.goto(f"{shop.url}/book?on=lyon/cpu&demand.cpu=8&for=12h&show=times&day={year}-02-14")
    times = page.get_by_role("group", name="Times", exact=True)
    await expect(times).to_contain_text("Nothing fits in these days")
    await expect(
        button(times, "Shorten it to 11 h 30 min")
    ).to_be_visible()  # for exactly the 92 that are left
    await button(times, "Ask for 7 CPU").click()
    await expect(time(page, "12:00")).to_contain_text("84.00 CHF 8.00 CHF left in Feb")


async def test_a_refusal_for_anywhere_speaks_of_the_resources_that_come_close(shop, visit):
    offer(shop, cpu=8)
    page = await visit(shop, "/book?on=*/*&demand.gpu=9&show=times")
    times = page.get_by_role("group", name="Times", exact=True)

    await expect(times).to_contain_text("lyon/h100 can never give 9 gpu")
    await expect(times).not_to_contain_text("has 0 gpu")


async def test_a_series_is_booked_in_the_visitors_zone_without_the_times_that_are_taken(site, visit):
    pool = offer(site, gpu=8)
    closed = {"resource": pool, "start": later("09:00", 1), "end": later("10:00", 1)}
    site.call("PUT", "/v1/maintenance/in-a-series", closed, expect=201)
    page = await visit(site, f"/book?on={pool}&for=1h&show=times&day={DAY}")
    answer = region(page, "Answer")

    await page.get_by_label("Repeat").select_option("daily")
    await page.get_by_label("How many times").fill("3")
    await expect(time(page, "09:00")).to_contain_text("2 of 3 fit")
    await expect(time(page, "10:00")).not_to_contain_text("fit")
    await time(page, "09:00").click()
    await expect(answer).to_contain_text(re.compile("You hold this.*2 times, first .*09:00 . 10:00"))
    await button(page, "Confirm").click()
    await expect(answer).to_contain_text("You booked this")
    starts = [start for _, start, _ in booked(site, pool)]
    assert [each for each in starts if each != later("09:00", 1)] == [at("09:00"), later("09:00", 2)]

    when = region(page, "The series").locator("tbody tr")
    await page.get_by_label("How many times").fill("7")
    await page.get_by_label("Repeat").select_option("weekly")
    await expect(answer).to_contain_text(f"every {DAY:%A} at 09:00, 7 times")
    await expect(when).to_have_text([re.compile(f"{DAY:%a}.*09:00")] * 7)
    await page.get_by_label("Repeat").select_option("weekdays")
    await expect(when).to_have_text([re.compile("^(Mon|Tue|Wed|Thu|Fri).*09:00")] * 7)
    await expect(when.filter(has_text=re.compile("^Mon")).first).to_be_visible()
    await expect(when.filter(has_text=re.compile("^Fri")).first).to_be_visible()

    await page.get_by_label("Repeat").select_option("cron")
    await page.get_by_label("Cron line").fill("at ten")
    await expect(answer).to_contain_text("This cannot be checked")
    await page.get_by_label("Cron line").fill("30 22 * * sun")
    await expect(when).to_have_text([re.compile("Sun.*22:30 . 23:30Fits")] * 7)
    await button(page, "Hold this slot").click()
    await expect(answer).to_contain_text(re.compile("You hold this.*7 times, first Sun"))


async def test_where_nothing_fits_the_picker_leads_to_what_does(site, visit, audit):
    pool = offer(site, gpu=8)
    closed = {"resource": pool, "end": later("12:00", 20)}
    site.call("PUT", "/v1/maintenance/three-weeks", closed, expect=201)
    page = await visit(site, f"/book?on={pool}&demand.gpu=12&show=times", viewport=PHONE)
    picker = region(page, "Times that fit")

    await expect(picker).to_contain_text("can never give 12 gpu")
    await button(picker, "Ask for 8 GPU").click()
    await expect(picker).to_contain_text("Nothing fits in these days")
    await audit(page)
    await button(picker, re.compile("Go to")).click()
    await expect(page.locator(".time b").first).to_have_text("12:00")

    for first, steps in ((page.get_by_label("Resource"), 14), (time(page, "12:00"), 11)):
        await first.focus()
        for _ in range(steps):
            await page.keyboard.press("Tab")
            assert await page.evaluate(GAP_TO_CARD) >= 0
    await page.keyboard.press("Enter")
    await expect(region(page, "Answer")).to_contain_text(re.compile("You hold this.*23:00"))
    await expect(time(page, "23:00")).to_be_in_viewport()
