"""The Site view."""

import re

import pytest
from playwright.async_api import expect

from scheduler_svc.model.codec import encode
from scheduler_svc.model.page import Page
from scheduler_svc.model.runtime import EnvironmentView, NomadState, ProvisionerStats, ProvisionerView
from tests.web.stage import DAY, book, button, offer, region

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_saving_a_resource_keeps_what_the_form_does_not_show(site, visit):
    instance = {"id": "g1", "capacity": {"gpu": 8}, "labels": {"rack": "r1", "cuda": "12.10"}, "node": "n1"}
    cluster = {"pack": True, "default_per_gpu": {"cpu": 0.5, "memory": 2**36}, "instances": [instance]}
    site.call("PUT", "/v1/resources/labelled", cluster, expect=201)
    page = await visit(site, "/site")
    dialog = page.get_by_role("dialog")

    await button(page, "Edit the resource labelled").click()
    await dialog.get_by_label("Capacity").fill("gpu=4")
    await button(dialog, "Save").click()
    await expect(dialog).to_be_hidden()

    saved = site.call("GET", "/v1/resources/labelled")
    assert {name: saved[name] for name in cluster} == cluster | {
        "instances": [instance | {"capacity": {"gpu": 4}}]
    }


async def test_an_admin_edits_resources_maintenance_and_quotas(site, visit):
    pool = offer(site, {"ssh": "kept.example"}, gpu=8, memory="1536Gi", cpu=0.5)
    name = pool.partition("/")[2]
    book(site, pool, "00:00-12:00", gpu=8)
    page = await visit(site, "/site?dimension=gpu")
    dialog = page.get_by_role("dialog")

    async def save(**fields):
        for label, text in fields.items():
            await dialog.get_by_label(label.replace("_", " "), exact=True).fill(text)
        await button(dialog, "Save").click()

    bars = region(page, "Usage").locator(f".about:has(b:text-is('{pool}')) + .bars")
    await expect(bars.get_by_role("img", name=": 50% booked")).to_have_count(1)

    await button(page, f"Edit the resource {name}").click()
    await expect(dialog.get_by_label("Capacity")).to_have_value("gpu=8, cpu=0.5, memory=1536Gi")
    await save(Capacity="gpu 16")
    await expect(dialog).to_contain_text("as name=value")
    await save(Capacity="gpu = 16")
    await expect(dialog).to_be_hidden()
    [instance] = site.call("GET", f"/v1/resources/{name}?access=true")["instances"]
    assert instance == {"id": "node", "capacity": {"gpu": 16}, "access": {"ssh": "kept.example"}}

    await button(page, "Plan maintenance").click()
    await dialog.get_by_label("Resource").select_option(name)
    await save(Id="fans", Reason="New fans", Start=f"{DAY}T11:00", End=f"{DAY}T13:00")
    await expect(dialog.get_by_role("table")).to_contain_text("8 GPU")
    visit.excuse("409")
    await save(Start=f"{DAY}T12:00")
    await expect(region(page, "Maintenance")).to_contain_text(re.compile("New fans.*12:00 . 13:00"))

    await button(page, "Add a quota").click()
    await save(Id="small", Applies_to="project:students", Most_at_once="gpu=2", Longest_booking="1d 12h")
    await expect(region(page, "Quotas")).to_contain_text("0 of 2 GPU in use")
    quota = site.call("GET", "/v1/quotas/small")
    assert quota["max_duration_s"] == 36 * 3600

    await button(page, "Edit the quota small").click()
    site.call("PUT", "/v1/quotas/small", quota | {"max_priority": 7})
    await save(Most_at_once="gpu=3")
    await expect(dialog).to_contain_text("has been changed since it was read")
    visit.excuse("412")
    await page.keyboard.press("Escape")
    await expect(region(page, "Quotas")).to_contain_text("Priority up to 7")

    await button(page, "Remove the quota small").click()
    await button(dialog, "Remove").click()
    await expect(region(page, "Quotas")).to_contain_text("No quotas")


async def test_nomads_pools_are_listed(site, visit):
    sizes = {"cpu": 0.5, "memory": 2**30, "network_access": False, "exposed_ports": []}
    runners = {"prewarming_pool_size": 4, "idle_runners": 3, "starting_runners": 1, "used_runners": 7}
    environment = EnvironmentView(id="python", **sizes, **runners, nomad=NomadState.OK)
    stats = ProvisionerStats(
        target_cores=8, estimated_cores=6, active_jobs=3, running_jobs=2, nomad=NomadState.NO_LEADER
    )
    limits = {"max_cores": 8, "max_jobs": 4, "lead_s": 0, "stop_on_exit": False}
    provisioner = ProvisionerView(id="workers", cores_per_job=2, memory_per_job=2**30, **limits, stats=stats)
    page = await visit(site, "/site")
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
