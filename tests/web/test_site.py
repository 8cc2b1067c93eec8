"""The Site view: its sections, and what they report."""

import re
from datetime import datetime, time, timedelta
from urllib.parse import urlsplit

import pytest
from playwright.async_api import expect

from scheduler_svc.model.backend import BackendView
from scheduler_svc.model.codec import encode
from scheduler_svc.model.page import Page
from scheduler_svc.model.runtime import EnvironmentView, NomadState, ProvisionerStats, ProvisionerView
from tests.web.stage import ZONE, at, book, button, region

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_usage_counts_idle_days_and_comes_back_after_an_outage(processes, visit, audit):
    # 16 GPUs are open for the 7 days from tomorrow, but one of them is closed for 7 hours: 2,681 GPU-hours.
    site, pool = processes.serve("lyon"), "lyon/gpu"
    instances = [{"id": "a", "capacity": {"gpu": 15}}, {"id": "b", "capacity": {"gpu": 1}}]
    tomorrow = datetime.combine(datetime.now(ZONE) + timedelta(days=1), time(), ZONE)
    opens, closes = tomorrow.isoformat(), (tomorrow + timedelta(days=7)).isoformat()
    closed = {
        "before": {"end": opens},
        "after": {"start": closes},
        "fan": {"instance": "b", "start": (tomorrow + timedelta(days=3)).isoformat(), "duration_s": 7 * 3600},
    }
    site.call("PUT", "/v1/resources/gpu", {"instances": instances}, expect=201)
    for name, window in closed.items():
        site.call("PUT", f"/v1/maintenance/{name}", {"resource": pool, **window}, expect=201)
    book(site, pool, "06:00-11:00", gpu=8)

    page = await visit(site, "/site?by=project&period=around&dimension=gpu")
    usage = region(page, "Usage")
    await expect(usage.locator(".about")).to_have_text("default1.5% of GPU40 of 2,681 GPU-hours")
    await expect(usage.get_by_role("img", name=": 10% booked")).to_have_count(1)
    await button(usage, "Peer").click()
    await expect(usage.locator(".about")).to_have_text("lyon1.5% of GPU40 of 2,681 GPU-hours")
    await audit(page)

    await page.context.set_offline(True)
    await button(usage, "Resource").click()
    await expect(usage).to_contain_text("Could not load the usage")
    await expect(usage.locator(".about")).to_have_count(0)
    book(site, pool, "12:00-22:00", gpu=15)
    await page.context.set_offline(False)
    await expect(usage.locator(".about")).to_have_text(f"{pool}7.1% of GPU190 of 2,681 GPU-hours")
    await expect(usage).not_to_contain_text("Could not load")
    visit.excuse("ERR_INTERNET_DISCONNECTED")


async def test_a_section_has_an_address_loads_only_its_own_and_says_when_it_fails_or_is_cut_off(site, visit):
    items = [{"id": f"q{n:03}", "subject": "peers", "max_priority": 1} for n in range(101)]
    replies = [{"status": 500}]
    page = await visit(site, "/site?tab=notifications")
    await expect(region(page, "Notifications")).to_contain_text("No notifications")
    asked = set()
    page.on("request", lambda request: asked.add(urlsplit(request.url).path))

    async def answer(route):
        rest = "cursor=" in route.request.url
        reply = {"items": items[100:]} if rest else {"items": items[:100], "next": "q099"}
        await route.fulfill(**(replies[0] if replies else {"json": reply}))

    await page.route("**/v1/quotas?*", answer)
    await page.get_by_role("link", name="Quotas").press("Enter")
    await expect(page).to_have_url(f"{site.url}/site?tab=quotas")
    await expect(region(page, "Quotas")).to_contain_text("Could not load the quotas")
    visit.excuse("500")
    replies.clear()
    await expect(region(page, "Quotas")).to_contain_text("These are the first 100")
    await button(page, "Show more").click()
    await expect(region(page, "Quotas").locator("tbody tr")).to_have_count(101)
    assert {path for path in asked if path.startswith("/v1/")} - {"/v1/notifications"} == {"/v1/quotas"}
    await page.go_back()
    await expect(region(page, "Notifications")).to_be_visible()


async def test_charges_are_shown_by_month_side_and_grouping_and_as_a_file(processes, visit, audit):
    site = processes.serve("lyon")
    for name, rate in ("a", "2500"), ("b", "0.10"):
        priced = {
            "instances": [{"id": "n", "capacity": {"gpu": 8}}],
            "tariffs": [{"rates": {"gpu": rate}, "currency": "EUR"}],
        }
        site.call("PUT", f"/v1/resources/{name}", priced, expect=201)
        book(site, f"lyon/{name}", "10:00-12:00", gpu=1)
    month = at("10:00")[:7]
    page = await visit(site, f"/site?tab=charges&month={month}")
    charges = region(page, "Charges")

    await expect(charges.locator("tbody tr")).to_have_text(
        ["defaultlyon/a5,000.00 EUR", "defaultlyon/b0.20 EUR"]
    )
    await expect(charges.locator(".total")).to_contain_text("5,000.20 EURearned")
    await audit(page)
    await charges.get_by_label("Resource").uncheck()
    await button(charges, "Spent anywhere").click()
    await expect(page).to_have_url(re.compile("side=spent"))
    await page.reload()
    await expect(charges.locator("tbody tr")).to_have_text(["default5,000.20 EUR"])
    async with page.expect_download() as saving:
        await button(charges, "CSV").click()
    saved = await saving.value
    assert saved.suggested_filename == f"spent-{month}.csv"
    assert (await saved.path()).read_text("utf-8-sig").split() == [
        "project,currency,amount",
        "default,EUR,5000.20",
    ]
    await button(charges, "Next month").click()
    await expect(charges).to_contain_text("Nothing spent in")


async def test_nomads_pools_are_listed(site, visit, audit):
    sizes = {"cpu": 0.5, "memory": 2**30, "network_access": False, "exposed_ports": []}
    runners = {"prewarming_pool_size": 4, "idle_runners": 3, "starting_runners": 1, "used_runners": 7}
    environment = EnvironmentView(id="python", **sizes, **runners, nomad=NomadState.OK)
    stats = ProvisionerStats(
        target_cores=8, estimated_cores=6, active_jobs=3, running_jobs=2, nomad=NomadState.NO_LEADER
    )
    limits = {"max_cores": 8, "max_jobs": 4, "lead_s": 0, "stop_on_exit": False}
    provisioner = ProvisionerView(id="workers", cores_per_job=2, memory_per_job=2**30, **limits, stats=stats)
    page = await visit(site, "/site?tab=backends")
    await expect(region(page, "Nomad pools")).to_contain_text("Nomad is off")

    for name, reply in {
        "me": site.call("GET", "/v1/me") | {"nomad": True},
        "environments?*": Page([environment]),
        "provisioners?*": Page([provisioner]),
    }.items():
        await page.route(f"**/v1/{name}", lambda route, _, reply=reply: route.fulfill(body=encode(reply)))
    await page.reload()

    await expect(region(page, "Nomad pools").locator("tbody tr")).to_contain_text(
        [
            re.compile("python.*3 of 4 ready.*7 in use.*Reachable"),
            re.compile("6 of 8 CPU.*1 pending.*No leader"),
        ]
    )
    await audit(page)


async def test_an_unreachable_back_end_says_why_and_all_its_differences_can_be_read(site, visit):
    differences = [f"n{number} is drained" for number in range(100)]
    view = BackendView(
        kind="slurm",
        reachable=False,
        detail="scontrol timed out",
        leads=True,
        reconciled_at=datetime.fromisoformat(at("10:00")),
        differences=differences,
    )
    page = await visit(site, "/site?tab=backends")
    await expect(region(page, "Back ends")).to_contain_text("No back ends")
    await page.route("**/v1/backends?*", lambda route: route.fulfill(body=encode(Page([view]))))
    await page.reload()

    await expect(region(page, "Back ends")).to_contain_text(
        re.compile("Unreachablescontrol timed out.*10:00: it differed")
    )
    await page.get_by_text("95 more").click()
    await expect(page.get_by_text("n99 is drained")).to_be_visible()
    await expect(page.get_by_text("Only the first 100 are listed")).to_be_visible()
