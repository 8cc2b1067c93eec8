import re

import pytest
from playwright.async_api import expect

from tests.waiting import eventually
from tests.web.stage import WHOLE_DAY, at, book, booked, button, lane, make_token, offer, region

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_the_pages_outlast_the_loss_of_a_peer_and_mark_it_stale_elsewhere(processes, nats_url, visit):
    quick = {"SCHEDULER_HEARTBEAT_S": 0.2, "SCHEDULER_STALE_AFTER_S": 1.5}
    nice, oslo = (processes.launch(peer_id, nats=nats_url, env=quick) for peer_id in ("web-nice", "web-oslo"))
    processes.wait()
    afar = await visit(oslo, f"/?{WHOLE_DAY}&peer=web-nice")
    await expect(afar.get_by_text("web-nice offers nothing")).to_be_visible()
    pool = offer(nice, gpu=8)
    page = await visit(nice, f"/book?on={pool}&start={at('10:00')}&{WHOLE_DAY}")
    await button(page, "Hold this slot").click()
    await expect(page.get_by_role("timer")).to_be_visible()
    await expect(region(afar, "web-nice")).to_contain_text("Live")

    nice.kill()
    await expect(page.get_by_role("alert")).to_contain_text("Disconnected")
    await button(page, "Confirm").click()
    await expect(page.get_by_text("Confirming again is safe")).to_be_visible()
    await expect(region(afar, "web-nice")).to_contain_text("Stale: last heard")

    nice.start()
    await expect(page.get_by_text("Disconnected")).to_be_hidden()
    await button(page, "Confirm").click()
    await expect(region(page, "Answer")).to_contain_text("You booked this")
    assert booked(nice, pool) == [("confirmed", at("10:00"), at("12:00"))]
    await expect(region(afar, "web-nice")).to_contain_text("Live")
    await expect(lane(afar, pool)).to_have_accessible_name(re.compile("up to 1 of 8 GPU taken$"))
    visit.excuse("net::ERR_CONNECTION", "net::ERR_EMPTY_RESPONSE")


async def test_signing_in_and_out(processes, tmp_path, visit):
    store = f"sqlite:{tmp_path / 'guarded.db'}"
    peer = processes.serve("guarded", store=store)
    pool = offer(peer, gpu=8)
    book(peer, pool, "10:00-12:00", "Not theirs", gpu=2)
    budget = {"subject": "project:*", "max_hours": {"gpu": 50}}
    peer.call("PUT", "/v1/quotas/all", budget, expect=201)
    token = make_token(peer, store, "--project", "physics")
    await eventually(lambda: peer.http.get("/v1/me").status_code == 401)
    page = await visit(peer, f"/book?on={pool}&start={at('10:00')}&{WHOLE_DAY}")

    await page.get_by_label("Token").fill("not-a-token")
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("does not accept that token")).to_be_visible()
    await page.get_by_label("Token").fill(f" Bearer {token} ")
    await page.keyboard.press("Enter")

    await expect(region(page, "Answer")).to_contain_text(re.compile("Available.*10:00"))
    await expect(lane(page, pool)).to_have_accessible_name(re.compile("up to 2 of 8 GPU taken$"))
    await expect(page.get_by_label("Preempt if needed")).to_have_count(0)
    await page.get_by_role("link", name="My bookings").click()
    await expect(page.get_by_text("Nothing is booked")).to_be_visible()
    await expect(page.get_by_text("50 of 50 GPU-hours left in total on guarded.")).to_be_visible()
    await page.goto(f"{peer.url}/site")
    await expect(page.get_by_text("This view is for admins")).to_be_visible()

    await button(page, "Sign out").click()
    await expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert await page.evaluate("sessionStorage.length + localStorage.length") == 0
    await page.get_by_role("link", name="API").click()
    await expect(page.get_by_text("/v1/timeline")).to_be_visible()
