import re

import pytest
from playwright.async_api import expect

from tests.web.stage import DAY, PHONE, WHOLE_DAY, at, book, box_of, button, hold, lane, offer, region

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
    box = await box_of(canvas)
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
        "/site?tab=maintenance": MARKUP,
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
