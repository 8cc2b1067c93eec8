"""The card says what the service says of a hold, whatever happens to the page or to the hold."""

import re
from datetime import UTC, datetime
from urllib.parse import urlsplit

import pytest
from playwright.async_api import expect

from tests.waiting import eventually
from tests.web.stage import PHONE, asking, at, book, booked, button, offer, region

pytestmark = pytest.mark.asyncio(loop_scope="module")


def said(page):
    """The card's live region."""
    return region(page, "Answer").get_by_role("status")


async def take_a_hold(page):
    await button(page, "Hold this slot").click()
    await expect(page.get_by_role("timer")).to_be_visible()
    await expect(page).to_have_url(re.compile("held="))
    return re.search(r"held=(\w+)", page.url)[1]


def preempt(peer, on):
    workflow = {"steps": [{"id": "main", "resource": on, "demand": {"gpu": 8}}]}
    request = {"workflow": workflow, "start": at("10:00"), "end": at("12:00"), "preemption": True}
    peer.call("POST", f"/v1/schedulings/{peer.call('POST', '/v1/check', request)['scheduling_id']}/confirm")


async def test_a_booking_is_not_offered_again_after_a_reload_in_a_second_tab_or_on_going_back(site, visit):
    pool = offer(site, gpu=8)
    page = await visit(site, asking(pool, "10:00"))
    await take_a_hold(page)
    await page.reload()
    await expect(said(page)).to_contain_text(f"You hold this4 GPU on {pool} (node).")
    second = await visit(site, asking(pool, "10:00"))
    await expect(said(second)).to_contain_text("You hold this")

    await page.get_by_role("link", name="Timeline").click()
    await expect(page.get_by_text("Your hold stays until")).to_be_visible()
    await page.go_back()

    async def lose_the_reply(route):
        await route.fetch()

    await page.route("**/confirm", lose_the_reply)
    await button(page, "Confirm").click()
    await eventually(lambda: booked(site, pool)[0][0] == "confirmed")
    await page.reload()
    for each in (page, second):
        await expect(said(each)).to_contain_text(re.compile("You booked this.*10:00 . 12:00"))
    await second.goto(site.url + asking(pool, "10:00"))
    await expect(said(second)).to_contain_text("You booked this")
    await expect(button(second, "Hold this slot")).to_have_count(0)
    assert len(booked(site, pool)) == 1

    await second.get_by_label("Title").fill("An afterthought")
    await expect(second).to_have_url(re.compile("name=An"))
    await expect(said(second)).to_contain_text("You booked this")

    await button(second, "Book another").click()
    await expect(said(second)).to_contain_text(re.compile("Available.*You have booked this already"))
    await take_a_hold(second)
    assert len(booked(site, pool)) == 2


async def test_the_time_that_a_booking_has_moved_away_from_can_be_held(site, visit):
    pool = offer(site, gpu=8)
    page = await visit(site, asking(pool, "10:00"))
    first = f"/v1/schedulings/{await take_a_hold(page)}"
    site.call("POST", f"{first}/confirm")
    assert site.call("PATCH", first, {"start": at("14:00")})["name"] == f"GPU on {pool}"

    await page.goto(site.url + asking(pool, "10:00"))
    await take_a_hold(page)
    assert booked(site, pool) == [
        ("confirmed", at("14:00"), at("16:00")),
        ("draft", at("10:00"), at("12:00")),
    ]


async def test_release_does_not_cancel_what_another_tab_has_just_confirmed(site, visit):
    pool = offer(site, gpu=8)
    page = await visit(site, asking(pool, "10:00"))
    await take_a_hold(page)

    async def confirm_first(route):
        if route.request.method == "DELETE":
            site.call("POST", f"{urlsplit(route.request.url).path}/confirm")
        await route.continue_()

    await page.route("**/v1/schedulings/*", confirm_first)
    await button(page, "Release").click()
    await expect(said(page)).to_contain_text("You booked this")
    assert booked(site, pool) == [("confirmed", at("10:00"), at("12:00"))]
    visit.excuse("409")


async def test_the_card_says_how_a_hold_has_ended(site, visit):
    pool = offer(site, gpu=8)
    page = await visit(site, asking(pool, "10:00"), viewport=PHONE)

    await take_a_hold(page)
    await button(page, "Release").click()
    await expect(said(page)).to_contain_text("Available")
    await expect(page).not_to_have_url(re.compile("held="))
    assert booked(site, pool) == []

    site.call("DELETE", f"/v1/schedulings/{await take_a_hold(page)}?reason=Not+today", expect=204)
    await expect(said(page)).to_contain_text(re.compile("Cancelled.*Not today"))
    await expect(page.get_by_role("timer")).to_have_count(0)
    await button(page, "Look again").click()

    await take_a_hold(page)
    preempt(site, pool)
    await expect(said(page)).to_contain_text("Preempted")
    await button(page, "Look again").click()
    await expect(said(page)).to_contain_text("Busy")

    workflow = {"steps": [{"id": "main", "resource": pool, "demand": {"gpu": 1}}]}
    brief = {"workflow": workflow, "start": datetime.now(UTC).isoformat(), "duration_s": 3}
    await page.goto(f"{site.url}/book?held={site.call('POST', '/v1/check', brief)['scheduling_id']}")
    await expect(said(page)).to_contain_text(re.compile("Its time has passed|The hold has lapsed"))
    await expect(page.get_by_role("timer")).to_have_count(0)

    await page.goto(f"{site.url}/book?held=forgotten")
    await expect(said(page)).to_contain_text("This hold is not known")
    visit.excuse("404")


async def test_a_lapse_shows_in_the_card_also_to_one_who_confirms_too_late(processes, visit):
    peer = processes.serve("hasty", env={"SCHEDULER_HOLD_TTL": 3})
    pool = offer(peer, gpu=8)
    page = await visit(peer, asking(pool, "10:00"), viewport=PHONE)

    async def delay_until_lapsed(route):
        await eventually(lambda: booked(peer, pool) == [])
        await route.continue_()

    await page.route("**/confirm", delay_until_lapsed)
    await button(page, "Hold this slot").click()
    await button(page, "Confirm").click()
    for _ in ("as the answer to Confirm", "as read from the service"):
        await expect(said(page)).to_contain_text("The hold has lapsed")
        await expect(said(page)).to_be_in_viewport(ratio=1)
        await expect(region(page, "Answer")).to_have_attribute("data-tone", "warn")
        await page.reload()
    visit.excuse("409")

    await button(page, "Look again").click()
    await button(page, "Hold this slot").click()
    await expect(said(page)).to_contain_text("The hold has lapsed")
    await expect(page.get_by_role("timer")).to_have_count(0)


async def test_a_hold_that_is_refused_says_the_cause(site, visit):
    pool = offer(site, gpu=8)
    page = await visit(site, asking(pool, "10:00"))

    async def limit_first(route):
        quota = {"subject": "project:default", "resource": pool, "max_concurrent": {"gpu": 2}}
        if route.request.post_data_json["hold"]:
            site.call("PUT", "/v1/quotas/sudden", quota, expect=201)
        await route.continue_()

    await page.route("**/v1/check", limit_first)
    await button(page, "Hold this slot").click()
    await expect(said(page)).to_contain_text(re.compile("Over quota.*sudden.*Nothing was held"))
    await expect(button(page, "Ask for 2 GPU")).to_be_visible()
    site.call("DELETE", "/v1/quotas/sudden", expect=204)


async def test_evicting_lists_the_victims_first_and_enter_cannot_run_through_it(site, visit, audit):
    pool = offer(site, gpu=8)
    other = offer(site, cpu=8)
    steps = [{"id": "train", "resource": pool, "demand": {"gpu": 6}}, {"id": "log", "resource": other}]
    request = {"workflow": {"name": "Small fry", "steps": steps}, "start": at("10:00"), "end": at("12:00")}
    victim = site.call("POST", "/v1/check", request | {"priority": 10})["scheduling_id"]
    site.call("POST", f"/v1/schedulings/{victim}/confirm")
    page = await visit(site, asking(pool, "10:00"), viewport=PHONE)
    dialog = page.get_by_role("dialog")

    await page.get_by_label("Preempt if needed").check()
    await expect(region(page, "Who would be evicted")).to_contain_text(
        f"Small fry priority 106 GPU on {pool} node"
    )
    await button(page, "Hold this slot").focus()
    await page.keyboard.down("Enter")
    await expect(button(page, "Confirm…")).to_be_focused()
    for _ in range(3):
        await page.keyboard.down("Enter")  # as the key repeats
    await page.keyboard.up("Enter")
    await expect(dialog).to_have_count(0)
    for following in (button(dialog, "Back"), button(page, "Confirm…")):
        await page.keyboard.press("Enter")
        await expect(following).to_be_focused()

    await expect(page).to_have_url(re.compile("held="))
    await page.reload()
    await button(page, "Confirm…").click()
    await expect(dialog).to_contain_text("its whole workflow, on all sites")
    await expect(dialog.get_by_text("Small fry")).to_be_in_viewport()
    await expect(dialog).to_contain_text(f"It also has bookings on {other}.")
    await audit(page)
    assert site.call("GET", f"/v1/schedulings/{victim}")["state"] == "confirmed"

    await button(dialog, "Evict and confirm").click()
    await expect(said(page)).to_contain_text("You booked this")
    await eventually(lambda: site.call("GET", f"/v1/schedulings/{victim}")["state"] == "preempted")


async def test_on_a_phone_the_button_that_evicts_comes_after_the_last_victim(site, visit):
    pool = offer(site, gpu=12)
    for number in range(12):
        book(site, pool, "10:00-12:00", f"Run {number}", gpu=1)
    page = await visit(site, asking(pool, "10:00", gpu=12) + "&preempt=50", viewport=PHONE)
    dialog = page.get_by_role("dialog")

    await button(page, "Hold this slot").click()
    await button(page, "Confirm…").click()
    await expect(dialog.get_by_text("Yours: Run")).to_have_count(12)
    await expect(dialog.get_by_role("heading", name="Evict 12 bookings?")).to_be_in_viewport()
    await expect(button(dialog, "Evict and confirm")).not_to_be_in_viewport()
