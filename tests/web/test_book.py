import re

import pytest
from playwright.async_api import expect

from tests.waiting import eventually
from tests.web.stage import WHOLE_DAY, at, book, booked, button, lane, offer, region

pytestmark = pytest.mark.asyncio(loop_scope="module")


def asking(on, start, gpu=4):
    return f"/book?on={on}&demand.gpu={gpu}&for=2h&start={at(start)}&{WHOLE_DAY}"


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

    hour = (await lane(page, pool).bounding_box())["width"] / 24
    await page.get_by_role("slider").hover()
    grip = await page.get_by_role("slider").bounding_box()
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


async def test_preemption_shows_its_victim_and_evicts_only_on_confirming(site, visit):
    pool = offer(site, gpu=8)
    victim = book(site, pool, "10:00-12:00", "Small fry", gpu=6, priority=10)
    page = await visit(site, asking(pool, "10:00"))

    await page.get_by_label("Preempt if needed").check()
    await expect(region(page, "Who would be evicted")).to_contain_text(re.compile("6 GPU.*10.*Small fry"))
    await button(page, "Hold this slot").click()
    await expect(page.get_by_role("timer")).to_be_visible()
    assert site.call("GET", f"/v1/schedulings/{victim}")["state"] == "confirmed"
    await button(page, "Confirm…").click()
    await button(page, "Evict and confirm").click()

    await eventually(lambda: site.call("GET", f"/v1/schedulings/{victim}")["state"] == "preempted")


async def test_a_hold_ends_when_it_is_released_or_dropped_elsewhere_and_outlasts_the_view(site, visit):
    pool = offer(site, gpu=8)
    page = await visit(site, asking(pool, "10:00"))

    async def take_a_hold():
        await button(page, "Hold this slot").click()
        await expect(page.get_by_role("timer")).to_be_visible()
        [draft] = [each for each in site.items("/v1/bookings") if each["resource"] == pool]
        return draft["scheduling_id"]

    await take_a_hold()
    await button(page, "Release").click()
    await eventually(lambda: booked(site, pool) == [])

    site.call("DELETE", f"/v1/schedulings/{await take_a_hold()}", expect=204)
    await expect(region(page, "Answer")).to_contain_text("Cancelled")
    await button(page, "Look again").click()

    await take_a_hold()
    await page.get_by_role("link", name="Timeline").click()
    await expect(page.get_by_text("Your hold stays until")).to_be_visible()
    assert len(booked(site, pool)) == 1


async def test_mistakes(site, visit):
    pool = offer(site, cpu=8, memory="64Gi")
    page = await visit(site, f"/book?on={pool}&start={at('10:00')}")
    answer = region(page, "Answer")

    for label, text, cause in [
        ("CPU", "9", "can never give 9 cpu"),
        ("CPU", "many", "must be a number"),
        ("Memory", "32", "Give the memory a unit"),
    ]:
        await page.get_by_role("textbox", name=label, exact=True).fill(text)
        await expect(answer).to_contain_text(cause)
