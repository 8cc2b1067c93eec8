from unittest.mock import ANY

import pytest
from playwright.async_api import expect

from tests.web.stage import WHOLE_DAY, at, button, offer, region

pytestmark = pytest.mark.asyncio(loop_scope="module")

TARIFFS = [{"rates": {"gpu": "2.50"}, "currency": "EUR"}]


async def test_a_price_is_shown_throughout_and_the_forms_keep_budgets(processes, visit):
    site = processes.serve("lyon")
    pool = offer(site, gpu=8)
    name = pool.partition("/")[2]
    resource, quota = f"/v1/resources/{name}", "/v1/quotas/lab"
    site.call("PUT", resource, site.call("GET", resource) | {"tariffs": TARIFFS})
    budgets = {"max_hours": {"gpu": 100}, "max_spend": {"EUR": "500.10"}, "max_advance_s": 90 * 86_400}
    site.call("PUT", quota, {"subject": "project:default", "resource": "lyon/*", **budgets}, expect=201)
    away = {"subject": "project:*", "resource": "paris/*", "period": "year", **budgets}
    site.call("PUT", "/v1/quotas/away", away, expect=201)

    page = await visit(site, f"/book?on={pool}&demand.gpu=4&for=2h&start={at('10:00')}&{WHOLE_DAY}")
    for state, onwards in (("Available", "Hold this slot"), ("You hold this", "Confirm")):
        await expect(region(page, "Answer")).to_contain_text(state)
        await expect(region(page, "Answer")).to_contain_text("2 h · 20.00 EUR")
        await button(page, onwards).click()
    await page.get_by_role("link", name="Open the booking").click()
    await expect(page.locator(".facts")).to_contain_text("Price20.00 EUR")

    await page.goto(f"{site.url}/site?tab=quotas")
    await expect(region(page, "Quotas")).to_contain_text("92 of 100 GPU-hours left in total")
    await expect(region(page, "Quotas")).to_contain_text("480.10 of 500.10 EUR left in total")
    await expect(region(page, "Quotas")).to_contain_text("Used or booked: 8 GPU-hours, 20.00 EUR")
    before = site.items("/v1/quotas")
    for item in ("lab", "away"):
        await button(page, f"Edit the quota {item}").click()
        await page.get_by_label("Longest booking").fill("1h")
        await button(page.get_by_role("dialog"), "Save").click()
        await expect(page.get_by_role("dialog")).to_be_hidden()
    assert site.items("/v1/quotas") == [each | {"max_duration_s": 3600, "etag": ANY} for each in before]
