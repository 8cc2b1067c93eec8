"""The timeline of a large site in Chromium, against the demo's.

Every visit has a browser profile of its own, so nothing comes from a browser's cache. A *cold* one is the
first since its server started: the large site has then answered only `/readyz`. Each job is a scheduling of
its own on eight nodes. All are the viewer's, and nearly all lie in what the first view loads, which is the
most work for both sides. Frames come at the screen's rate at best, which is every 16.7 ms.
"""

import asyncio
import json
import tempfile
from collections import Counter
from itertools import accumulate, chain, pairwise
from pathlib import Path
from random import Random
from statistics import median, quantiles
from time import time

from playwright.async_api import expect

from scheduler_svc.model.time import spell_time
from tests.benchmarks import traffic
from tests.benchmarks.figure import Figure
from tests.processes import Processes
from tests.web.screenshot import demo
from tests.web.stage import DESKTOP, launched

NODES_IN_A_RACK, NODES_IN_A_JOB = 40, 8
CLIENTS = 16
PATIENCE_MS = 60_000

# A canvas gets its width when it is first drawn, and that frame is on the screen when the next begins.
FIRST_PICTURE = """window.firstPicture = new Promise(function look(seen) {
    const drawn = document.querySelector(".lane canvas[width]");
    requestAnimationFrame(() => (drawn ? seen(performance.now()) : look(seen)));
})"""
# Moves on every frame, there and back again, and gives the milliseconds between the frames.
FRAMES = """async (plot, [gesture, frames]) => {
    const wheel = (how) => plot.dispatchEvent(new WheelEvent("wheel", { clientX: innerWidth / 2, ...how }));
    const stride = Math.floor((document.documentElement.scrollHeight - innerHeight) / (frames / 2));
    const move = {
        scrolling: (way) => scrollBy(0, stride * way),
        panning: (way) => wheel({ deltaX: 6 * way }),
        zooming: (way) => wheel({ deltaY: -2 * way, ctrlKey: true }),
    }[gesture];
    const times = [await new Promise(requestAnimationFrame)];
    const views = new Set();
    while (times.length <= frames) {
        move(times.length <= frames / 2 ? 1 : -1);
        times.push(await new Promise(requestAnimationFrame));
        views.add(`${scrollY} ${plot.querySelector(".now").style.left}`);
    }
    if (views.size < frames / 2) throw new Error(`${gesture} showed only ${views.size} views`);
    return times.slice(1).map((time, index) => time - times[index]);
}"""


def fill(peer, nodes, bookings):
    """Each eight nodes run a chain of jobs of 20 minutes to 3 hours. Returns the most GPUs in use at once."""
    random, names = Random(1), [f"n{number:04}" for number in range(nodes)]
    instances = [
        {
            "id": name,
            "capacity": {"cpu": 64, "memory": "1Ti", "gpu": 8},
            "labels": {
                "rack": f"r{number // NODES_IN_A_RACK}",
                "gpu_model": "a100" if number % 4 else "h100",
            },
        }
        for number, name in enumerate(names)
    ]
    resource = {"instances": instances, "default_per_gpu": {"cpu": 8, "memory": "64Gi"}}
    peer.call("PUT", "/v1/resources/hpc", resource, expect=201)
    begins, chains, changes = int(time()) + 3600, [], Counter()
    for first in range(0, nodes, NODES_IN_A_JOB):
        lengths = [random.randint(1200, 10_800) for _ in range(bookings // nodes)]
        jobs = [(start, end, random.randint(1, 8)) for start, end in pairwise(accumulate([begins, *lengths]))]
        chains.append([job(names[first : first + NODES_IN_A_JOB], *each) for each in jobs])
        for start, end, gpus in jobs:
            changes.update({start: gpus * NODES_IN_A_JOB, end: -gpus * NODES_IN_A_JOB})
    assert traffic.run(book(peer.port, chains)) == bookings
    return max(accumulate(change for _, change in sorted(changes.items())))


def job(nodes, start, end, gpus):
    step = {"id": "main", "resource": "big/hpc", "nodes": len(nodes), "demand": {"gpu": gpus}}
    return {
        "workflow": {"name": f"Run on {nodes[0]}", "steps": [step]},
        "start": spell_time(start),
        "end": spell_time(end),
        "selected_instances": {"big/hpc": nodes},
    }


async def book(port, chains):
    """Holds and confirms every job, and counts the bookings that were made."""

    async def client(chains):
        connection, made = await traffic.Connection.open(port), 0
        for request in chain(*chains):
            _, held = await connection.send(traffic.request("/v1/check", request))
            path = f"/v1/schedulings/{json.loads(held)['scheduling_id']}/confirm"
            _, confirmed = await connection.send(traffic.request(path))
            made += len(json.loads(confirmed)["bookings"])
        connection.transport.close()
        return made

    return sum(await asyncio.gather(*(client(chains[number::CLIENTS]) for number in range(CLIENTS))))


async def visit(browser, url, showing):
    """The milliseconds until the first picture, and the decoded kB of the replies to calls made by then."""
    page, calls = await browser.new_page(viewport=DESKTOP), []
    page.on("request", lambda request: request.resource_type == "fetch" and calls.append(request))
    await page.add_init_script(FIRST_PICTURE)
    await page.goto(url)
    took_ms = await asyncio.wait_for(page.evaluate("firstPicture"), PATIENCE_MS / 1000)
    sizes = [len(await (await call.response()).body()) for call in calls.copy()]
    await expect(page.get_by_role("img", name=showing)).to_have_count(1, timeout=PATIENCE_MS)
    await page.close()
    return took_ms, sum(sizes) / 1000


async def frame_times(browser, url, frames):
    page = await browser.new_page(viewport=DESKTOP)
    await page.goto(url)
    await page.locator(".lane canvas[width]").first.wait_for(timeout=PATIENCE_MS)
    plot = page.get_by_role("group", name="Timeline")
    found = {
        each: await plot.evaluate(FRAMES, [each, frames]) for each in ("scrolling", "panning", "zooming")
    }
    await page.close()
    return found


async def measure(big, showing, cold, warm, frames):
    visits = {"cold": [], "warm": []}
    async with launched() as browser:
        for last in [False] * (cold - 1) + [True]:
            big.restart()
            with demo() as (small, _):
                await (page := await browser.new_page()).goto(f"{small}/readyz")  # a browser's first is slow
                await page.close()
                for kind in ["cold"] + ["warm"] * (warm if last else 0):
                    pair = await visit(browser, small, "paris/hpc: "), await visit(browser, big.url, showing)
                    visits[kind].append(pair)
        views = {"folded": big.url, "two racks open": f"{big.url}/?open=big/hpc:rack=r0,big/hpc:rack=r1"}
        return visits, {name: await frame_times(browser, url, frames) for name, url in views.items()}


def run(nodes=2_000, bookings=100_000, cold=3, warm=7, frames=180):
    with tempfile.TemporaryDirectory() as folder, Processes(Path(folder)) as processes:
        big = processes.serve("big")
        showing = f"big/hpc: up to {fill(big, nodes, bookings):,} of {8 * nodes:,} GPU taken"
        visits, views = asyncio.run(measure(big, showing, cold, warm, frames))

    for kind, pairs in visits.items():
        small_ms, large_ms = (median(took for took, _ in side) for side in zip(*pairs, strict=True))
        yield Figure(f"The timeline's first picture, {kind}: the demo", small_ms, "ms")
        yield Figure(f"The same: {nodes:,} nodes, {bookings:,} bookings", large_ms, "ms")
        yield Figure("The same: against the demo", large_ms / small_ms, "x", at_most=3)
        yield Figure("The same: data loaded", max(size for _, (_, size) in pairs), "kB", at_most=500)
    for view, gestures in views.items():
        for gesture, times in gestures.items():
            yield Figure(f"A frame while {gesture}, {view}: median", median(times), "ms")
            yield Figure("The same: 95th percentile", quantiles(times, n=20, method="inclusive")[-1], "ms")
            yield Figure("The same: longest", max(times), "ms")
