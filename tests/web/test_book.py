import re
from datetime import date, timedelta

import pytest
from playwright.async_api import expect

from tests.web.stage import DAY, WHOLE_DAY, asking, at, book, booked, box_of, button, lane, offer, region

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_from_a_busy_window_to_a_booking_that_a_second_browser_sees(site, visit):
    pool = offer(site, {"ssh": "node.example"}, gpu=8)
    book(site, pool, "10:00-13:37", gpu=6)
    watcher = await visit(site, f"/?{WHOLE_DAY}")
    await expect(lane(watcher, pool)).to_have_accessible_name(re.compile("up to 6 of 8 GPU"))
    page = await visit(site, asking(pool, "09:40", gpu=7))
    answer = region(page, "Answer")

    await expect(answer).to_contain_text("Busy")
    await expect(page.locator(".shortage")).to_have_text("5 GPU short: 2 GPU free")
    await expect(page.locator(".step")).to_have_text("7 GPU")
    await expect(button(page, "Earliest start: 13:37")).to_be_visible()
    await button(page, "Next slot: 13:40").click()
    await expect(answer).to_contain_text(re.compile("Available.*13:40 . 15:40"))

    await button(page, "Hold this slot").click()
    await expect(page.get_by_role("timer")).to_contain_text(re.compile(r"4:\d\d left"))
    await expect(lane(watcher, pool)).to_have_accessible_name(re.compile("on hold 7 GPU"))
    await button(page, "Confirm").click()

    await expect(region(page, "How to get in")).to_contain_text("ssh node.example")
    await expect(lane(watcher, pool)).to_have_accessible_name(re.compile("7 of 8 GPU taken, yours 7 GPU$"))
    assert booked(site, pool)[1:] == [("confirmed", at("13:40"), at("15:40"))]


async def test_the_answer_follows_a_drag_and_other_peoples_bookings(site, visit):
    pool = offer(site, gpu=8)
    steps = [
        {"id": "prepare", "resource": pool, "demand": {"gpu": 1}, "duration_s": 3600},
        {"id": "train", "resource": pool, "demand": {"gpu": 8}, "duration_s": 7200, "after": ["prepare"]},
    ]
    site.call("PUT", "/v1/workflows/dragged", {"steps": steps}, expect=201)
    page = await visit(site, f"/book?workflow=dragged&start={at('06:00')}&{WHOLE_DAY}")
    answer = region(page, "Answer")
    await expect(answer).to_contain_text("Available")
    book(site, pool, "08:00-12:00", gpu=1)
    await expect(answer).to_contain_text("Busy")

    hour = (await box_of(lane(page, pool)))["width"] / 24
    await page.get_by_role("slider").hover()
    grip = await box_of(page.get_by_role("slider"))
    x, y = grip["x"] + grip["width"] / 2, grip["y"] + grip["height"] / 2
    await page.mouse.down()
    await page.mouse.move(x + 3 * hour, y, steps=5)
    await expect(answer).to_contain_text(re.compile("Busy.*09:00 . 12:00"))
    await expect(page.locator(".step")).to_have_text(["prepare", "train"])
    await page.mouse.move(x + 5 * hour, y, steps=5)
    await expect(answer).to_contain_text(re.compile("Available.*11:00 . 14:00"))
    await page.mouse.up()

    await expect(page).to_have_url(re.compile(f"start={at('11:00')}"))


async def test_booking_by_keyboard_alone(site, visit):
    pool = offer(site, gpu=8)
    book(site, pool, "10:00-12:00", gpu=8)
    page = await visit(site, asking(pool, "11:30"))
    answer, keyboard = region(page, "Answer"), page.keyboard

    async def tab_to(control, key="Tab"):
        await expect(control).to_be_visible()
        for _ in range(60):
            await keyboard.press(key)
            if await control.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"{key} never reaches {control}")

    await tab_to(page.get_by_role("slider"))
    await keyboard.press("ArrowRight")
    await expect(answer).to_contain_text(re.compile("Busy.*11:45"))
    await tab_to(button(page, "Next slot: 12:00"), "Shift+Tab")
    for following in ("Hold this slot", "Confirm"):
        await keyboard.press("Enter")
        await expect(button(page, following)).to_be_focused()
    await keyboard.press("Enter")

    await expect(answer).to_contain_text("You booked this")
    assert booked(site, pool)[1:] == [("confirmed", at("12:00"), at("14:00"))]


async def test_the_form_books_what_it_shows_also_after_a_reload(site, visit):
    cpus, gpus = offer(site, cpu=8), offer(site, cpu=64, gpu=8)
    page = await visit(site, f"/book?on={cpus}&start={at('10:00')}")
    answer = region(page, "Answer")

    async def survives_a_reload(in_address, text):
        await expect(answer).to_contain_text(text)
        await expect(page).to_have_url(re.compile(in_address))
        await page.reload()
        await expect(answer).to_contain_text(text)

    await expect(answer).to_contain_text(f"Available4 CPU on {cpus}, for 2 h.")
    await page.get_by_label("Resource").select_option(gpus)
    await expect(answer).to_contain_text(f"Available1 GPU on {gpus}, for 2 h.")
    await page.get_by_label("GPU", exact=True).fill("")
    await survives_a_reload(r"demand.gpu=\+", f"AvailableA whole node on {gpus}")
    await expect(region(page, "What will be booked")).to_contain_text("8 GPU · 64 CPU")

    await page.get_by_label("Preempt if needed").check()
    await page.get_by_label("Priority", exact=True).fill("101")
    await expect(answer).to_contain_text("Give a priority from 1 to 100.")
    await page.get_by_label("Take the first free time").check()
    await expect(page.get_by_label("Preempt if needed")).not_to_be_checked()

    await page.get_by_label("Start", exact=True).fill("")
    await survives_a_reload(r"start=\+", "Give the start a day and a time")
    await page.get_by_role("textbox", name="Length").fill("")
    await survives_a_reload(r"for=\+", "Give a length")


async def test_each_refusal_names_its_cause_and_offers_what_works(site, visit, audit):
    pool = offer(site, cpu=8, memory="64Gi")
    limits = {"max_duration_s": 604_800, "max_concurrent": {"cpu": 6}}
    quota = {"subject": "project:default", "resource": pool, **limits}
    site.call("PUT", "/v1/quotas/refusing", quota, expect=201)
    page = await visit(site, f"/book?on={pool}&start={at('10:00')}")
    answer = region(page, "Answer")

    for label, text, cause, way in [
        ("CPU", "9", "can never give 9 cpu", "Ask for 6 CPU"),
        ("CPU", "7", "Over quota", "Ask for 6 CPU"),
        ("Length", "8d", "the limit is 7 d", "Shorten it to 7 d"),
        ("Finish by", f"{DAY}T11:00", f"It cannot finish by {DAY:%a} {DAY.day} ", "Drop the deadline"),
    ]:
        await page.get_by_label(label, exact=True).filter(visible=True).fill(text)
        await expect(answer).to_contain_text(cause)
        await button(answer, way).click()
        await expect(answer).to_contain_text("Available")
    await audit(page)
    site.call("DELETE", "/v1/quotas/refusing", expect=204)

    for label, text, cause in [
        ("Length", "9999d", "The length must be at most 10 years"),
        ("Length", "2h", "Available"),
        ("CPU", "many", "must be a number"),
        ("Memory", "32", "Give the memory a unit"),
    ]:
        await page.get_by_label(label, exact=True).filter(visible=True).fill(text)
        await expect(answer).to_contain_text(cause)
        await expect(answer).not_to_contain_text("`")

    await page.goto(f"{site.url}/book?on={pool}&start=2020-01-01T00:00:00Z&show=times")
    await button(answer, "Start right away").click()
    await expect(answer).to_contain_text("Available")

    await page.goto(f"{site.url}/book?on=lyno/gpu&demand.cpu=1&start={at('10:00')}")
    await expect(answer).to_contain_text("no such peer is known")
    await expect(button(page, "Hold this slot")).to_have_count(0)
    await button(answer, "Take any resource").click()
    await expect(answer).to_contain_text("Available1 CPU anywhere")


async def test_a_shortage_of_seconds_shows_its_seconds(site, visit):
    pool = offer(site, gpu=8)
    book(site, pool, "09:00-10:00:20", gpu=8)
    page = await visit(site, asking(pool, "10:00"))

    await expect(region(page, "Shortages")).to_contain_text(re.compile("10:00 . 10:00:20"))
    await button(page, re.compile("Earliest start: 10:00:20")).click()
    await expect(region(page, "Answer")).to_contain_text("Available")


async def test_a_link_without_a_start_asks_for_right_away(site, visit):
    pool = offer(site, gpu=8)
    page = await visit(site, f"/book?on={pool}&instance=node&demand.gpu=3&name=Trial&for=90min&preempt=70")

    await expect(region(page, "Answer")).to_contain_text(f"Available3 GPU on {pool} (node), for 1 h 30 min.")
    await expect(button(page, "Right away")).to_have_attribute("aria-pressed", "true")
    await expect(page.get_by_label("Title")).to_have_value("Trial")
    await expect(page.get_by_label("Priority", exact=True)).to_have_value("70")


async def test_a_click_on_a_lane_takes_its_instance_and_a_day_later_keeps_the_hour(site, visit):
    instances = [{"id": name, "capacity": {"gpu": 8}} for name in ("left", "right")]
    site.call("PUT", "/v1/resources/pair", {"instances": instances}, expect=201)
    page = await visit(site, asking("lyon/pair", "06:00") + "&instance=left")
    await expect(region(page, "Answer")).to_contain_text("Available")

    other = page.get_by_role("img", name="lyon/pair/right:")
    await other.click(position={"x": (await box_of(other))["width"] * 16 / 24, "y": 10})
    await expect(region(page, "What will be booked")).to_contain_text(re.compile("right.*16:00 . 18:00"))

    march = date(DAY.year + 1, 3, 31)
    eve = march - timedelta(days=march.isoweekday() % 7 + 1)  # the clocks go forward on its last Sunday
    page = await visit(site, f"/book?on=lyon/pair&start={eve}T09:00:00Z", timezone_id="Europe/Paris")
    await expect(region(page, "Answer")).to_contain_text("10:00")
    await page.get_by_role("slider").press("PageUp")
    await expect(page.get_by_label("Start", exact=True)).to_have_value(f"{eve + timedelta(days=1)}T10:00")
