"""examples/ui.html in Chromium, served from another origin than its peer."""

import shutil
import socket
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.async_api import async_playwright, expect

from scheduler_svc import app
from scheduler_svc.access import tokens
from scheduler_svc.model.caller import Role
from tests.guides.pages import EXAMPLES
from tests.sites import iso

DOCUMENTED_PEER = "http://127.0.0.1:8700"
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

expect.set_options(timeout=30_000)


@pytest.fixture
def origin(tmp_path):
    """Serves the test's folder."""
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
async def lyon(federation, tmp_path, origin):
    lyon = await federation.site("lyon", cors_origin=[origin])
    await lyon.offer("gpu", gpu=2)
    example = (EXAMPLES / "ui.html").read_text("utf-8")
    assert example.count(DOCUMENTED_PEER) == 1
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        (tmp_path / "index.html").write_text(example.replace(DOCUMENTED_PEER, url))
        async with app.http_server(lyon.peer, listener):
            yield lyon


@pytest.fixture
async def page(lyon):
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH"
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page, errors = await browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        yield page
        await browser.close()
    assert errors == []


async def test_the_page_watches_holds_and_confirms(federation, lyon, origin, page):
    token = await tokens.create(lyon.peer.ledger, "studio", Role.USER)
    lyon.http.headers["Authorization"] = f"Bearer {token}"
    rival = await lyon.book(on="lyon/gpu", gpu=1, during="08:00-09:00")
    answer = page.get_by_role("status")

    await page.goto(origin)
    await page.fill("#token", "wrong")
    await page.click("#watch")
    await expect(answer).to_contain_text("The token is unknown")

    await page.fill("#token", token)
    await page.click("#watch")
    await expect(answer).to_have_text(f"Not free. Earliest start: {iso('09:00')}")
    await lyon.cancel(rival)
    await expect(answer).to_have_text(f"Free from {iso('08:02')}")

    await page.click("#hold")
    await expect(answer).to_have_text(f"Held until {iso('08:02')}")
    await federation.at("08:03")
    await expect(answer).to_have_text(f"Free from {iso('08:05')}")
    await expect(page.locator("#book")).to_be_disabled()

    await page.click("#hold")
    await page.click("#book")
    await expect(answer).to_contain_text("Booked: ")
    await expect(page.locator("#watch")).to_be_enabled()
    [booking] = await lyon.bookings()
    assert (booking["state"], booking["project"], booking["start"]) == ("confirmed", "studio", iso("08:05"))
    await expect(answer).to_have_text(f"Booked: {booking['scheduling_id']}")
