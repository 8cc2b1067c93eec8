"""The view My bookings."""

import re

import pytest
from playwright.async_api import expect

from tests.web.stage import DAY, at, book, booked, button, offer

pytestmark = pytest.mark.asyncio(loop_scope="module")

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


async def test_extending_moving_and_cancelling(site, visit):
    pool = offer(site, {"url": "https://notebooks.example"}, gpu=8)
    mine = book(site, pool, "08:00-09:00", "Mine", gpu=8)
    book(site, pool, "09:30-11:00", gpu=1)
    page = await visit(site, f"/schedulings?id={mine}")
    chosen, dialog = page.get_by_role("article"), page.get_by_role("dialog")
    await expect(chosen.get_by_role("link", name="Open")).to_have_attribute(
        "href", "https://notebooks.example"
    )

    await button(chosen, "Extend").click()
    await button(dialog, "Extend").click()
    await button(dialog, re.compile("as far as it fits.*09:30")).click()
    await expect(chosen).to_contain_text(re.compile("08:00 . 09:30"))
    visit.excuse("409")

    await button(chosen, "Move").click()
    await dialog.get_by_label("New start").fill(f"{DAY}T14:00")
    await button(dialog, "Move").click()
    await expect(chosen).to_contain_text(re.compile("14:00 . 15:30"))
    assert booked(site, pool)[1] == ("confirmed", at("14:00"), at("15:30"))

    await button(page, "Subscribe to the calendar").click()
    assert "SUMMARY:Mine" in site.http.get(await dialog.locator("code").inner_text()).text
    await page.keyboard.press("Escape")
    async with page.expect_download() as saving:
        await button(chosen, "Calendar file").click()
    assert "SUMMARY:Mine" in (await (await saving.value).path()).read_text()

    await button(chosen, "Cancel").click()
    await button(dialog, "Cancel it").click()
    await expect(chosen).to_contain_text("Cancelled")
    assert len(booked(site, pool)) == 1


async def test_a_title_metadata_and_a_reason_stay_text(site, visit):
    step = {"id": "main", "resource": offer(site, gpu=8), "demand": {"gpu": 1}}
    asked = {"workflow": {"steps": [step]}, "start": at("10:00"), "end": at("11:00")}
    held = site.call("POST", "/v1/check", asked | {"name": MARKUP, "metadata": {MARKUP: MARKUP}})
    page = await visit(site, f"/schedulings?id={held['scheduling_id']}")
    chosen = page.get_by_label("Chosen scheduling")
    await chosen.get_by_role("button", name="Cancel", exact=True).click()
    await page.get_by_label("Reason").fill(f"{MARKUP} & #")
    await page.get_by_role("button", name="Cancel it").click()

    await expect(chosen.locator("h2").first).to_have_text(MARKUP)
    await expect(chosen).to_contain_text(f"{MARKUP}{MARKUP}")
    await expect(chosen).to_contain_text(f"cancelledproject:default{MARKUP} & #")
    assert await page.locator("main img, b:text-is('bold')").count() == 0
