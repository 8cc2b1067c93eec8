"""`python -m tests.web.screenshot [FILE]` takes the README's picture: the demo's timeline."""

import asyncio
import sys
import tempfile
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
from playwright.async_api import expect

from tests.client.served import PROGRAM, started
from tests.servers import three_free_ports
from tests.waiting import until
from tests.web.stage import launched

TARGET = Path(__file__).resolve().parents[2] / "docs" / "timeline.png"
ZONE = "Europe/Paris"
MOST_BYTES = 300_000


def later(hours):
    return (datetime.now(UTC) + timedelta(hours=hours)).strftime("%Y-%m-%dT%H:00:00Z")


def add_holds(lyon, paris):
    """The demo has no holds, as they lapse within minutes."""
    with httpx.Client(trust_env=False) as http:
        for url, resource, demand, hours in [
            (lyon, "lyon/gpu", {"gpu": 3}, 8),
            (paris, "geneva/cpu", {"cpu": 64}, 10),
        ]:
            workflow = {"steps": [{"id": "main", "resource": resource, "demand": demand}]}
            request = {"workflow": workflow, "start": later(hours), "duration_s": 8 * 3600}
            http.post(f"{url}/v1/check", json=request | {"when_possible": True}).raise_for_status()


async def photograph(url):
    async with launched() as browser:
        size = {"width": 1520, "height": 1320}
        page = await browser.new_page(viewport=size, device_scale_factor=1.25, timezone_id=ZONE)
        await page.goto(url)
        await expect(page.get_by_role("img", name="on hold")).to_have_count(2, timeout=30_000)
        await expect(page.get_by_role("img", name="at risk")).not_to_have_count(0)
        await page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        return await page.locator(".chart").screenshot()


@contextmanager
def demo():
    """The addresses of `lyon` and `paris`, once their samples are booked."""
    port = three_free_ports()
    with (
        tempfile.TemporaryDirectory() as folder,
        started([*PROGRAM, "demo", "--port", str(port)], Path(folder), TZ=ZONE) as (_, so_far),
    ):
        until(lambda: "Ctrl-C" in so_far(), 90)
        yield [f"http://127.0.0.1:{port + offset}" for offset in range(2)]


def main(target=TARGET):
    with demo() as (lyon, paris):
        add_holds(lyon, paris)
        picture = asyncio.run(photograph(lyon))
    if len(picture) > MOST_BYTES:
        sys.exit(f"The picture has {len(picture)} bytes, and may have {MOST_BYTES}")
    Path(target).write_bytes(picture)
    print(f"{target}: {len(picture) // 1000} kB")


if __name__ == "__main__":
    main(*sys.argv[1:])
