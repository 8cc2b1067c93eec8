"""What the tests of the pages are set on: a browser's visitors, and a real peer with things booked."""

import subprocess
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime, time, timedelta
from itertools import count
from zoneinfo import ZoneInfo

from playwright.async_api import async_playwright

from tests.servers.chromium import FLAGS, find_chromium
from tests.waiting import eventually

ZONE = ZoneInfo("Asia/Kolkata")  # half an hour off the hours of UTC, all year
DAY = datetime.now(ZONE).date() + timedelta(days=2)
DESKTOP, PHONE = {"width": 1440, "height": 900}, {"width": 390, "height": 780}

_numbers = count(1)


@asynccontextmanager
async def launched():
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=find_chromium(), args=FLAGS)
        yield browser
        await browser.close()


def at(clock):
    """A time of `DAY` on the visitors' clocks, as the service writes it."""
    return (
        datetime.combine(DAY, time.fromisoformat(clock), ZONE).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    )


WHOLE_DAY = f"from={at('00:00')}&to={at('23:59')}"


def asking(on, start, gpu=4):
    """The address of a request for two hours, on the timeline of `DAY`."""
    return f"/book?on={on}&demand.gpu={gpu}&for=2h&start={at(start)}&{WHOLE_DAY}"


def offer(peer, access=None, **capacity):
    """A new resource with the one instance `node`, by its full name."""
    name = f"pool{next(_numbers)}"
    instance = {"id": "node", "capacity": capacity, "access": access}
    peer.call("PUT", f"/v1/resources/{name}", {"instances": [instance]}, expect=201)
    return f"{peer.peer_id}/{name}"


def hold(peer, on, during, name="", priority=None, **demand):
    start, end = map(at, during.split("-"))
    workflow = {"name": name, "steps": [{"id": "main", "resource": on, "demand": demand}]}
    request = {"workflow": workflow, "start": start, "end": end, "priority": priority}
    return peer.call("POST", "/v1/check", request)["scheduling_id"]


def book(peer, on, during, name="", **terms):
    scheduling_id = hold(peer, on, during, name, **terms)
    peer.call("POST", f"/v1/schedulings/{scheduling_id}/confirm")
    return scheduling_id


def book_request(peer, **request):
    """Books what any check asks for."""
    scheduling_id = peer.call("POST", "/v1/check", request)["scheduling_id"]
    peer.call("POST", f"/v1/schedulings/{scheduling_id}/confirm")
    return scheduling_id


def booked(peer, on):
    """The state, start and end of each live booking on a resource."""
    found = [each for each in peer.items("/v1/bookings") if each["resource"] == on]
    return sorted((each["state"], each["start"], each["end"]) for each in found)


def run_token(peer, store, *words):
    command = [sys.executable, "-m", "scheduler_svc", "token", *words, "--peer-id", peer.peer_id]
    return subprocess.check_output([*command, "--store", store], text=True).strip()


def make_token(peer, store, *flags):
    return run_token(peer, store, "create", *flags)


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=isinstance(name, str))


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


async def box_of(element):
    """Where it is drawn. One that is being drawn anew has no box for a moment."""
    return await eventually(element.bounding_box)


def lane(page, on):
    return page.get_by_role("img", name=f"{on}/node:")


class Visitors:
    """Opens pages, each in a browser profile of its own, and notes whatever their consoles complain of."""

    def __init__(self, browser):
        self.browser = browser
        self.contexts = []
        self.complaints = []

    async def __call__(self, peer, path, **options):
        context = await self.browser.new_context(**{"viewport": DESKTOP, "timezone_id": ZONE.key} | options)
        self.contexts.append(context)
        context.set_default_timeout(15_000)
        page = await context.new_page()
        page.on("pageerror", lambda error: self.complaints.append(f"{error}\n{error.stack}"))
        page.on("console", self._note)
        page.on("request", lambda request: self._note_foreign(request, peer))
        await page.goto(peer.url + path)
        return page

    def excuse(self, *notices):
        """The browser itself logs each request that fails. These must have been logged."""
        rest = [line for line in self.complaints if not any(notice in line for notice in notices)]
        assert rest != self.complaints
        self.complaints[:] = rest

    def _note(self, message):
        if message.type in ("error", "warning"):
            self.complaints.append(f"{message.text} at {message.location['url']}")

    def _note_foreign(self, request, peer):
        if not request.url.removeprefix("blob:").startswith(peer.url):
            self.complaints.append(f"loaded from outside: {request.url}")
