import re

import pytest
from playwright.async_api import expect

from scheduler_svc.model.codec import encode
from scheduler_svc.model.page import Page
from scheduler_svc.model.runtime import EnvironmentView, NomadState, ProvisionerStats, ProvisionerView
from tests.web.stage import DAY, PHONE, WHOLE_DAY, at, book, button, hold, lane, offer, region

pytestmark = pytest.mark.asyncio(loop_scope="module")

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"

# The colour of a lane's canvas at a share of its width and of its height, from the bottom.
PIXEL = """(canvas, [x, y]) => {
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    return [...copy.getImageData(x * canvas.width, (1 - y) * canvas.height, 1, 1).data];
}"""


async def test_the_timeline_draws_use_at_its_time_and_height_and_tells_its_kinds_apart(site, visit):
    pool = offer(site, gpu=8, cpu=64)
    book(site, pool, "06:00-12:00", gpu=4, cpu=8)
    hold(site, pool, "13:00-15:00", gpu=2)
    closed = {"resource": pool, "start": at("18:00"), "end": at("20:00")}
    site.call("PUT", "/v1/maintenance/drawn", closed, expect=201)
    page = await visit(site, f"/?{WHOLE_DAY}")
    canvas = lane(page, pool)

    await expect(canvas).to_have_accessible_name(re.compile("yours 4 GPU, on hold 2 GPU, with maintenance"))
    await expect(page.get_by_text(re.compile("Times in Asia/(Kolkata|Calcutta)"))).to_be_visible()
    box = await canvas.bounding_box()
    for hour, reading in [(9, "Yours4 GPU"), (14, "Your holds2 GPU"), (19, "Maintenance")]:
        await canvas.hover(position={"x": box["width"] * hour / 24, "y": 10})
        await expect(page.locator(".tooltip")).to_contain_text(reading)
    places = [(9.5, 0.3), (9.5, 0.7), (5.5, 0.3), (12.5, 0.3)]
    assert [(await canvas.evaluate(PIXEL, [hour / 24, y]))[3] for hour, y in places] == [255, 0, 0, 0]

    await page.get_by_label("Dimension").select_option("cpu")
    await expect(canvas).to_have_accessible_name(re.compile("yours 8 CPU"))
    await canvas.click(position={"x": box["width"] * 16 / 24, "y": 10})
    await expect(region(page, "Answer")).to_contain_text(re.compile("Available.*16:00 . 18:00"))


async def test_the_timeline_pans_and_zooms_by_keyboard_and_its_address_follows(site, visit):
    page = await visit(site, f"/?from={at('00:00')}&to={at('10:00')}")
    plot = page.get_by_role("group", name="Timeline")

    await plot.press("ArrowRight")
    await expect(page).to_have_url(f"{site.url}/?from={at('01:00')}&to={at('11:00')}")
    for _ in range(8):
        await plot.press("+")
    await expect(button(page, "Hour")).to_have_attribute("aria-pressed", "true")
    await button(page, "Month").click()
    await expect(page.locator(".scale")).to_contain_text(f"{DAY:%B %Y}")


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


async def test_names_with_markup_stay_text_and_every_view_fits_a_phone(site, visit):
    pool = offer(site, {MARKUP: MARKUP, "url": "javascript:alert(1)"}, gpu=8)
    step = {"id": MARKUP, "resource": pool, "demand": {"gpu": 1}, "duration_s": 60}
    site.call("PUT", "/v1/workflows/markup", {"name": MARKUP, "steps": [step]}, expect=201)
    closed = {"resource": pool, "start": at("20:00"), "reason": MARKUP}
    site.call("PUT", "/v1/maintenance/markup", closed, expect=201)
    scheduling_id = book(site, pool, "10:00-12:00", MARKUP, gpu=1)
    page = await visit(site, "/", viewport=PHONE, color_scheme="dark")

    for path, text in {
        f"/?{WHOLE_DAY}": "peak 8 of 8 GPU",
        "/book?workflow=markup": f"{MARKUP}{pool} node",
        "/schedulings": MARKUP,
        f"/schedulings?id={scheduling_id}": "javascript:alert(1)",
        "/site": MARKUP,
        "/docs?route=check": "when_possible",
    }.items():
        await page.goto(site.url + path)
        await expect(page.get_by_role("main")).to_contain_text(text)
        assert await page.locator("main img, b:text-is('bold'), [href^=javascript]").count() == 0
        assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["width"], path


async def test_the_api_view_has_every_route(site, visit):
    routes = sum(map(len, site.call("GET", "/openapi.json")["paths"].values()))
    page = await visit(site, "/docs")
    operations = page.locator(".operation")

    await expect(operations).to_have_count(routes + 2)  # and the two streams
    await operations.evaluate_all("all => all.forEach((each) => (each.open = true))")
    await expect(page.locator(".explanation")).to_have_count(routes + 2)
    await page.get_by_label("Filter routes").fill("patch")
    await expect(operations).to_have_count(1)
    await expect(operations).to_contain_text("Extend, shorten, move or resize")
