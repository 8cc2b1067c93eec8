"""Damaged messages to every handler. Each gets a problem or is dropped, and the peer is none the worse."""

import asyncio
import json
import socket
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.asyncio.client import connect

from scheduler_svc import app
from scheduler_svc.model.limits import AMOUNT
from tests.federation.foreign import booking, full, update
from tests.limits.mutations import NOW, examples, messages
from tests.sites import iso, step, window

HOUR = 3600
HUGE = {"instances": [{"id": "a100", "capacity": {"gpu": AMOUNT}}], "buffer_s": 60, "placement": "dynamic"}
DRAFT = {"state": "draft", "expires_at": iso("08:05"), "group": "g", "generation": 2, "replaces": ["b1"]}
UPDATES = [
    full(1, booking("b1"), booking("b2", **DRAFT), booking("b3", maintenance=True, occurrence=1)),
    full(
        1, booking("b1", 2**62), booking("b2", 2**62 - 1, **DRAFT), booking("b3", 0), resources={"gpu": HUGE}
    ),
    full(1, booking("b1", AMOUNT), booking("b2", AMOUNT), booking("b3", AMOUNT)),
    update(2, booking("b4"), removed=["b1"], removed_resources=["cpu"], resources={"gpu": HUGE}, since=1),
]
USAGE = {"resource_id": "gpu", "instances": {"a100": {"used": {"gpu": 1.5}, "time": iso("08:00")}}}

LINE = {"resource_id": "pool", "instance": "a", "start": NOW + HOUR, "end": NOW + 2 * HOUR, "occurrence": 0}
CUT = {"at": NOW + HOUR + 60, "state": "cancelled"}
VERDICT = {"scheduling_id": "ID", "turn": 3, "keep": 1, "confirmed": True, "end": NOW + 2 * HOUR}
VERDICTS = [
    VERDICT | {"cuts": {"1": CUT}, "fence_until": NOW + 300},
    VERDICT | {"ended": CUT},
    VERDICT | {"confirmed": False, "expires_at": NOW + 300},
]
HOLD = {
    "scheduling_id": "ID",
    "generation": 1,
    "expires_at": NOW + 300,
    "lines": [LINE | {"number": 0, "demand": {"gpu": 1}}, LINE | {"number": 1, "demand": {"cpu": 1}}],
}
CHANGE = {"generation": 4, "prepared": True, "since": NOW, "standing": VERDICT, "pinned": ["pool"]}
GREEDY = {"lines": [LINE | {"number": n, "demand": {"gpu": 2**62}} for n in range(3)], "victims": ["b1"]}
REPORT = {
    "scheduling_id": "ID",
    "turn": 3,
    "serial": 1,
    "confirmed": 1,
    "generation": 1,
    "seats": {"gpu": {"instance": "a100", "access": {"ssh": "host"}}},
    "runners": {"0": {"address": "host"}},
}
EVICTED = REPORT | {"evictions": [{"generation": 1, "occurrence": 0, "at": NOW}]}
PEER_VERBS = {
    "rules": [{"groups": ["g"]}],
    "snapshot": [{"epoch": "one", "seq": 1, "cursor": "1:0"}],
    "hold": [HOLD | {"generation": 2, "priority": 0}, HOLD | CHANGE, HOLD | GREEDY | {"generation": 2}],
    "prepare": [{"scheduling_id": "ID", "generation": 1, "turn": 2}],
    "settle": VERDICTS,
}
ANSWERS = [
    {"outcome": "granted", "seq": 1, "report": REPORT},
    {"outcome": "granted", "seq": 1, "report": EVICTED},
    {"outcome": "over_quota", "seq": 1, "detail": "no", "delay_s": 60},
]

WORKFLOW = {
    "name": "run",
    "steps": [
        step("lyon/pool", {"gpu": 1, "cpu": "1"}, id="a", duration_s=60),
        step("lyon/pool", {"gpu": 2**62}, id="b", duration_s=60, after=["a"]),
        step("lyon/pool", {"gpu": 1}, id="c", duration_s=60),
    ],
    "storage": [{"id": "s", "resource": "lyon/pool", "demand": {"gpu": 1}, "used_by": ["a"]}],
}
CHECKS = [
    {"workflow": WORKFLOW, "hold": True, **more}
    for more in (
        {**window("10:00-11:00"), "selected_instances": {"lyon/pool": 0}, "preemption": True, "priority": 5},
        {"start": iso("10:00"), "when_possible": True, "duration_s": 60},
        {"start": iso("10:00"), "cron": "0 9 * * 1", "timezone": "Europe/Paris", "count": 2},
        {
            "start": iso("10:00"),
            "cron": "0 9 * * *",
            "until": iso("2027-01-06 10:00"),
            "skip_conflicts": True,
        },
    )
]
API_VERBS = {
    "check": [check | {"idempotency_key": "ID"} for check in CHECKS],
    "confirm": [{"scheduling_id": "ID", "revision": 1, "idempotency_key": "ID"}],
    "cancel": [{"scheduling_id": "ID", "occurrence": 0}],
    "get": [{"scheduling_id": "ID"}],
    "list": [{"state": "held", "limit": 5, "cursor": "0"}],
    "checkin": [{"scheduling_id": "ID", "occurrence": 0}],
    "change": [{"scheduling_id": "ID", "demand": {"gpu": 1}, "nodes": 2, "occurrence": 0}],
    "preview": [{"scheduling_id": "ID", "nodes": 2, "occurrence": 0, "onwards": True, "revision": 1}],
}


def calls(verbs):
    return st.one_of(*(st.tuples(st.just(verb), messages(*valid)) for verb, valid in verbs.items()))


class Oslo:
    """A peer that sends what it is told to. `ID` in a message stands for the scheduling in hand."""

    def __init__(self, site, failures):
        self.site = site
        self.failures = failures
        self.bus = site.federation.network.connect()
        self.numbers = count()
        self.id = ""
        self.replies = {}

    def publish(self, kind, data):
        self.bus.publish(f"scheduler.v1.{kind}.oslo", data)

    async def begin(self):
        """Start a new epoch with a sound planner, and give its name."""
        self.id = f"n{next(self.numbers)}"
        self.replies = {}
        self.publish("planner", json.dumps(full(1, booking("b1"), epoch=self.id)).encode())
        await self.bus.flush()
        return self.id

    def fill(self, message):
        data = message if isinstance(message, bytes) else json.dumps(message).encode()
        return data.replace(b'"ID"', f'"{self.id}"'.encode()).replace(b'"one"', f'"{self.id}"'.encode())

    async def ask(self, subject, message):
        asking = asyncio.create_task(self.bus.request(f"scheduler.v1.{subject}", self.fill(message), 60))
        while not (await asyncio.wait([asking], timeout=0.05))[0]:
            assert self.failures() == []
        reply = json.loads(asking.result())
        assert reply.get("code") != "internal", reply
        return reply

    async def answer(self, subject, data):
        verb, asked = subject.split(".")[5], json.loads(data)
        self.id = asked.get("scheduling_id", self.id)
        sound = {"snapshot": full(1, epoch="sound"), "report": {"scheduling_id": "ID", "turn": 2**62}}
        return self.fill(self.replies.pop(verb, sound.get(verb, ANSWERS[0])))

    async def call(self, method, path, body=None):
        response = await self.site.http.request(method, path, json=body)
        assert response.status_code != 500, self.failures()
        return response

    async def hold(self, **fields):
        wish = self.site.request(on="oslo/gpu", gpu=1, **fields)
        return (await self.call("POST", "/v1/check", wish)).json().get("scheduling_id")

    async def settle_down(self, *paths):
        await self.site.federation.work()
        for path in paths:
            await self.call("GET", path)
        assert self.failures() == []


@pytest.fixture
async def oslo(federation, failures):
    lyon = await federation.site("lyon")
    await lyon.offer(gpu=AMOUNT, cpu=10**6, buffer_s=60)
    await lyon.offer("spare", gpu=1)
    await lyon.put("/v1/quotas/all", subject="peers", max_concurrent={"gpu": AMOUNT}, max_priority=100)
    oslo = Oslo(lyon, failures)
    await oslo.bus.serve("scheduler.v1.peer.oslo.*.>", oslo.answer)
    yield oslo

    oslo.replies = {}
    for now in ("09:30", "2027-01-09 08:00"):
        await federation.at(now)
        await lyon.restart()
        await oslo.settle_down(
            "/v1/events", "/v1/schedulings", "/v1/calendar.ics", "/v1/timeline", "/metrics"
        )
        await oslo.settle_down(f"/v1/bookings?from={iso('08:00')}", f"/v1/reports/usage?from={iso('08:00')}")
        assert (await lyon.book(on="lyon/spare", duration_s=60)).state == "confirmed"
    await oslo.bus.close()


@examples(60)
@given(update=messages(*UPDATES), usage=messages(USAGE), as_snapshot=st.booleans())
async def test_planner_updates_snapshots_and_usage(oslo, update, usage, as_snapshot):
    epoch = await oslo.begin()
    if as_snapshot:
        oslo.replies["snapshot"] = update
        update = {"peer_id": "oslo", "epoch": epoch, "seq": 9}
    oslo.publish("planner", oslo.fill(update))
    oslo.publish("usage", usage)
    await oslo.bus.flush()
    await oslo.settle_down("/v1/planners/oslo", "/v1/timeline", "/v1/resources")
    for fields in ({}, {"preemption": True}, {"when_possible": True}):
        await oslo.hold(hold=False, during="10:00-11:00", **fields)


@examples(120)
@given(call=calls(PEER_VERBS), confirmed=st.booleans())
async def test_calls_from_a_coordinator(oslo, call, confirmed):
    await oslo.begin()
    await oslo.ask("peer.lyon.oslo.hold", HOLD)
    if confirmed:
        await oslo.ask("peer.lyon.oslo.prepare", PEER_VERBS["prepare"][0])
        await oslo.ask("peer.lyon.oslo.settle", VERDICT)
    await oslo.ask(f"peer.lyon.oslo.{call[0]}", call[1])
    await oslo.settle_down("/v1/bookings?limit=1")


@examples(40)
@given(verdict=messages(*VERDICTS))
async def test_a_coordinators_reply_to_a_report(oslo, verdict):
    await oslo.begin()
    oslo.site.federation.clock.set("08:00")
    await oslo.ask("peer.lyon.oslo.hold", HOLD | {"prepared": True})
    oslo.replies["report"] = verdict
    oslo.site.federation.clock.set("08:01")
    await oslo.settle_down("/v1/bookings?limit=1")
    assert oslo.replies == {}


@examples(60)
@given(
    verb=st.sampled_from(["hold", "prepare", "settle"]),
    answer=messages(*ANSWERS),
    report=messages(REPORT, EVICTED),
    terms=st.sampled_from([{}, {"when_possible": True}, {"cron": "0 12 * * *", "count": 2}]),
)
async def test_answers_and_reports_from_an_owner(oslo, verb, answer, report, terms):
    await oslo.begin()
    oslo.replies[verb] = answer
    if held := await oslo.hold(during="12:00-13:00", **terms):
        await oslo.call("POST", f"/v1/schedulings/{held}/confirm")
        oslo.id = held
        await oslo.ask("peer.lyon.oslo.report", report)
        await oslo.settle_down(f"/v1/schedulings/{held}", f"/v1/schedulings/{held}/calendar.ics")
        await oslo.call("DELETE", f"/v1/schedulings/{held}")
    await oslo.settle_down()


@examples(120)
@given(call=calls(API_VERBS))
async def test_calls_from_a_service(oslo, call):
    wish = oslo.site.request(gpu=1, during="10:00-11:00")
    oslo.id = (await oslo.ask("api.lyon.portal.check", wish)).get("scheduling_id", "none")
    reply = await oslo.ask(f"api.lyon.portal.{call[0]}", call[1])
    await oslo.ask("api.lyon.portal.cancel", {"scheduling_id": "ID"})
    if held := reply.get("scheduling_id"):
        await oslo.ask("api.lyon.portal.confirm", {"scheduling_id": held})
        await oslo.settle_down()
        await oslo.ask("api.lyon.portal.cancel", {"scheduling_id": held})


@pytest.fixture
async def stream_url(oslo):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with app.http_server(oslo.site.peer, listener):
            yield f"ws://127.0.0.1:{listener.getsockname()[1]}/v1/check/stream"


@examples(80)
@given(message=messages(*(check | {"request_id": 1, "token": "t"} for check in CHECKS)))
async def test_messages_on_a_stream(oslo, stream_url, message):
    async with connect(stream_url, proxy=None) as stream, asyncio.timeout(30):
        await stream.send(message)
        reply = json.loads(await stream.recv())
        assert "available" in reply or 400 <= reply["status"] < 500
        await stream.send(json.dumps(oslo.site.request(on="lyon/spare", duration_s=60, request_id="next")))
        while (reply := json.loads(await stream.recv())).get("request_id") != "next":
            pass
        assert reply["available"]
    assert oslo.failures() == []


async def test_an_exception_in_a_handler_would_be_noticed(lyon, failures):
    await lyon.bus.listen("broken", lambda subject, data: int(data))
    lyon.bus.publish("broken", b"junk")
    await lyon.bus.flush()
    assert "ValueError" in failures()[0]
