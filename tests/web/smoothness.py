"""`python -m tests.web.smoothness` measures the timeline over 100,000 bookings, all the viewer's own."""

import asyncio
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random
from statistics import median
from time import perf_counter

from tests.processes import Processes
from tests.web.stage import DESKTOP, launched

INSTANCES, CHAINS, STEPS = 10, 10, 1_000  # chains of steps on each instance, which last about a month
SPANS = {"Hour": timedelta(hours=1), "Day": timedelta(days=1), "Month": timedelta(days=30)}

# Pans on each of 180 frames, and gives the milliseconds between them.
PAN = """async (plot) => {
    const times = [];
    while (times.length <= 180) {
        plot.dispatchEvent(new WheelEvent("wheel", { deltaX: times.length < 90 ? 4 : -4 }));
        times.push(await new Promise(requestAnimationFrame));
    }
    return times.slice(1).map((time, index) => time - times[index]);
}"""


def fill(peer):
    random = Random(1)
    instances = [{"id": f"node-{number}", "capacity": {"cpu": 16 * CHAINS}} for number in range(INSTANCES)]
    peer.call("PUT", "/v1/resources/cpu", {"instances": instances}, expect=201)
    for instance in list(range(INSTANCES)) * CHAINS:
        steps = [
            {
                "id": str(number),
                "resource": "big/cpu",
                "demand": {"cpu": random.randint(1, 16)},
                "duration_s": random.randint(60, 5400),
                "after": [str(number - 1)] if number else [],
            }
            for number in range(STEPS)
        ]
        request = {"workflow": {"steps": steps}, "selected_instances": {"big/cpu": instance}}
        held = peer.call("POST", "/v1/check", request)
        peer.call("POST", f"/v1/schedulings/{held['scheduling_id']}/confirm")


def timed(peer, url):
    began = perf_counter()
    size = len(peer.http.get(url).raise_for_status().content)
    return (perf_counter() - began) * 1000, size


async def pan(page):
    """The times between frames, and the processor time of the page's thread for each."""
    tools = await page.context.new_cdp_session(page)
    await tools.send("Performance.enable", {"timeDomain": "threadTicks"})
    frames = await page.get_by_role("group", name="Timeline").evaluate(PAN)
    metrics = {
        each["name"]: each["value"] for each in (await tools.send("Performance.getMetrics"))["metrics"]
    }
    return frames, metrics["TaskDuration"] * 1000 / len(frames)


async def measure(peer):
    print(f"A project's first request: {timed(peer, '/v1/timeline')[0]:.0f} ms")
    async with launched() as browser:
        for name, span in SPANS.items():
            page = await browser.new_page(viewport=DESKTOP)
            since = datetime.now(UTC) + timedelta(hours=12)
            async with page.expect_response("**/v1/timeline?*") as asking:
                await page.goto(f"{peer.url}/?from={since:%FT%TZ}&to={since + span:%FT%TZ}")
            url = (await asking.value).url
            await page.get_by_role("img", name="taken").first.wait_for()
            frames, work_ms = await pan(page)
            await page.close()
            times, sizes = zip(*(timed(peer, url) for _ in range(21)), strict=True)
            print(
                f"{name}: a request {median(times):.1f} ms (fastest {min(times):.1f}), {sizes[0] // 1000} kB;"
                f" a frame every {median(frames):.0f} ms, with {work_ms:.1f} ms of work"
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Processes(Path(folder)) as processes:
        big = processes.serve("big")
        fill(big)
        asyncio.run(measure(big))
