"""My bookings: finding a booking, and what its page says."""

import json
import re

import pytest
from playwright.async_api import expect

from tests.sites import step
from tests.waiting import eventually
from tests.web.stage import PHONE, at, book, book_request, button, make_token, offer, region, run_token

pytestmark = pytest.mark.asyncio(loop_scope="module")

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def titles(page):
    return page.locator(".entry strong")


async def test_a_new_booking_is_found_among_hundreds(processes, visit, audit):
    peer = processes.serve("lyon", store="sqlite::memory:")
    page = await visit(peer, "/schedulings")
    await expect(page.get_by_text("Nothing is booked")).to_be_visible()
    await audit(page)
    await page.goto("about:blank")
    pool = offer(peer, gpu=1000)
    for number in range(505):
        book(peer, pool, "10:00-11:00", f"Run {number}", gpu=1)
    peer.call("DELETE", f"/v1/schedulings/{book(peer, pool, '12:00-13:00', 'Given up', gpu=1)}", expect=204)
    book(peer, pool, "20:00-21:00", "Last of all", gpu=1)
    book(peer, pool, "08:00-09:00", "Up next", gpu=1)

    await page.goto(f"{peer.url}/schedulings")
    await expect(titles(page).first).to_have_text("Up next")
    await expect(page.get_by_text("These are the first 50.")).to_be_visible()
    await button(region(page, "Bookings"), "Show more").click()
    await expect(titles(page)).to_have_count(100)
    await page.get_by_label("Order").select_option("Newest")
    await expect(titles(page).nth(1)).to_have_text("Last of all")

    await page.get_by_label("Search").fill("given")
    await button(page, "Search those that have ended").click()
    await expect(titles(page)).to_have_text(["Given up"])
    await expect(page).to_have_url(re.compile("show=ended"))
    await page.reload()
    await expect(titles(page)).to_have_text(["Given up"])


async def test_on_a_phone_back_returns_to_the_same_place_in_the_list(site, visit, audit):
    pool = offer(site, {"ssh": "node.example"}, gpu=8)
    for hour in range(10, 22):
        book(site, pool, f"{hour}:00-{hour}:30", f"At {hour}", gpu=1)
    page = await visit(site, f"/schedulings?q={pool}", viewport=PHONE)
    entry = page.get_by_role("link", name="At 21")

    for way_back in (page.go_back, button(page, "All bookings").click):
        await entry.press("Enter")
        await expect(page.get_by_role("heading", name="At 21")).to_be_in_viewport()
        await expect(page.get_by_role("article")).to_be_focused()
        await expect(entry).to_be_hidden()
        await way_back()
        await expect(entry).to_be_focused()
        await expect(entry).to_be_in_viewport()
        await expect(page.get_by_label("Search")).to_have_value(pool)
    await expect(page.get_by_role("article", include_hidden=True)).to_contain_text("ssh node.example")
    await audit(page)


async def test_a_hold_says_that_it_evicts_and_its_victim_says_why_and_what_it_was(site, visit, audit):
    pool = offer(site, gpu=8)
    victim = book(site, pool, "10:00-13:00", "Sweep", gpu=6)
    urgent = {"workflow": {"steps": [step(pool, {"gpu": 8})]}, "start": at("10:00"), "end": at("11:00")}
    held = site.call("POST", "/v1/check", urgent | {"preemption": True})["scheduling_id"]
    page = await visit(site, f"/schedulings?id={held}")
    chosen = page.get_by_role("article")
    await button(chosen, "Confirm…").click()
    await expect(page.get_by_role("dialog")).to_contain_text(f"Yours: Sweep priority 06 GPU on {pool} node")
    await button(page.get_by_role("dialog", name="Evict 1 booking?"), "Evict and confirm").click()
    await expect(chosen.locator(".badges")).to_have_text("Confirmed")

    await page.goto(f"{site.url}/schedulings?id={victim}")
    await expect(chosen.locator(".notice")).to_contain_text(
        re.compile("It was preempted.*Reason: .*priority")
    )
    await expect(region(page, "What it had booked")).to_contain_text(
        re.compile(f"{pool}.*10:00 . 13:00.*6 GPU")
    )
    await audit(page)
    await page.get_by_role("link", name="Book it again").click()
    await expect(page.get_by_label("GPU", exact=True)).to_have_value("6")
    await expect(page).to_have_url(re.compile(rf"on={pool}&.*for=3\+h"))


async def test_booking_again_asks_for_the_same_hardware(site, visit):
    labels = {"model": "h100", "vram": "80Gi", "rack": "r1"}
    nodes = [{"id": name, "capacity": {"gpu": 8}, "labels": labels} for name in "ab"]
    site.call("PUT", "/v1/resources/again", {"instances": nodes}, expect=201)
    wanted = step("lyon/again", {"gpu": 1}, nodes=2, where={"model": "h100", "vram": ">=40Gi"}, same="rack")
    request = {"workflow": {"steps": [wanted]}, "start": at("10:00"), "end": at("11:00")}
    gone = book_request(site, **request, metadata={"fingerprint": "0123", "grant": "ERC"})
    site.call("DELETE", f"/v1/schedulings/{gone}", expect=204)

    page = await visit(site, f"/schedulings?id={gone}")
    await expect(region(page, "Metadata").locator("tbody")).to_have_text("grantERC")
    await page.get_by_role("link", name="Book it again").click()
    await expect(region(page, "Answer")).to_contain_text(
        "2 nodes with 1 GPU each (model h100, vram >=40Gi, all in one rack) on lyon/again"
    )


async def test_a_flexible_plan_is_drawn_and_can_only_move(site, visit):
    pool = offer(site, gpu=8)
    steps = [
        step(pool, {"gpu": 1}, id="fetch", duration_s=3600),
        step(pool, {"gpu": 8}, id="train", duration_s=3600, after=["fetch"]),
    ]
    plan = book_request(site, workflow={"steps": steps}, layout="flexible", start=at("10:00"))
    page = await visit(site, f"/schedulings?id={plan}")
    header, dialog = page.get_by_role("article").locator("header").first, page.get_by_role("dialog")
    await expect(region(page, "Plan")).to_contain_text("train")
    await expect(header.get_by_role("button")).to_have_text(["Move", "Calendar file", "Cancel"])

    await button(header, "Move").click()
    await button(dialog, "+ 1 h").click()
    await button(dialog, "Move").click()
    await expect(header).to_contain_text(re.compile("11:00 . 13:00"))


async def test_the_history_says_who_did_what_and_why_and_all_of_it_stays_text(site, visit):
    workflow = {"steps": [step(offer(site, gpu=8), {"gpu": 1})]}
    texts = {"name": MARKUP, "metadata": {MARKUP: MARKUP}}
    mine = book_request(site, workflow=workflow, start=at("10:00"), end=at("11:00"), **texts)
    page = await visit(site, f"/schedulings?id={mine}")
    chosen = page.get_by_role("article")
    await button(chosen, "Cancel").click()
    await page.get_by_label("Reason").fill(f"{MARKUP} & #")
    await button(page, "Cancel it").click()

    await expect(chosen.locator("h2").first).to_have_text(MARKUP)
    await expect(region(page, "Metadata")).to_contain_text(f"{MARKUP}{MARKUP}")
    await expect(region(page, "History")).to_contain_text(f"Cancelledthe project default{MARKUP} & #")
    await button(page, "Show every event").click()
    await expect(region(page, "History").locator("tbody tr")).to_contain_text(["Cancelled", "Confirmed"])
    assert await page.locator("main img, b:text-is('bold')").count() == 0


async def test_what_cannot_be_loaded_says_so_and_comes_back(site, visit):
    mine = book(site, offer(site, gpu=8), "10:00-11:00", "Patient", gpu=1)
    page = await visit(site, "/schedulings?id=nothing")
    chosen = page.get_by_role("article")
    await expect(chosen).to_contain_text("No such booking")

    await page.route("**/v1/schedulings**", lambda route: route.fulfill(status=500))
    await expect(page.get_by_text("This list may be out of date")).to_be_visible()
    await page.goto(f"{site.url}/schedulings?id={mine}")
    await expect(page.get_by_text("They cannot be listed")).to_be_visible()
    await expect(chosen).to_contain_text("It cannot be loaded")
    await page.unroute_all()
    await expect(chosen).to_contain_text("Patient")
    await expect(titles(page).first).to_be_visible()
    visit.excuse("404", "500")


async def test_a_calendar_link_is_offered_again_until_it_is_revoked(processes, tmp_path, visit):
    store = f"sqlite:{tmp_path / 'calendar.db'}"
    peer = processes.serve("lyon", store=store)
    book(peer, offer(peer, gpu=8), "10:00-11:00", "Mine", gpu=1)
    token = make_token(peer, store, "--project", "default")
    await eventually(lambda: peer.http.get("/v1/me").status_code == 401)
    page = await visit(peer, "/schedulings")
    await page.get_by_label("Token").fill(token)
    await page.keyboard.press("Enter")

    async def offered():
        await button(page, "Subscribe to the calendar").click()
        link = await page.get_by_role("dialog").locator("code").inner_text()
        await page.keyboard.press("Escape")
        return link

    first = await offered()
    assert await offered() == first
    tokens = json.loads(run_token(peer, store, "list", "--json"))["items"]
    run_token(peer, store, "revoke", next(each["id"] for each in tokens if each["role"] == "calendar"))
    await eventually(lambda: peer.http.get(first).status_code == 401)
    assert "SUMMARY:Mine" in peer.http.get(await offered()).text
    visit.excuse("401")

    async with page.expect_download() as saving:
        await button(page, "Calendar file").click()
    assert "SUMMARY:Mine" in (await (await saving.value).path()).read_text()
