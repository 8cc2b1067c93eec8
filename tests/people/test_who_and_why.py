"""Who is behind each booking, change and early end, and that other peers learn none of it."""

import json

import pytest

from scheduler_svc.bus.local import LocalBus
from scheduler_svc.coordinator.changes import MOVED_UP
from scheduler_svc.ledger.events import record_news
from scheduler_svc.model import limits
from scheduler_svc.model.check import StreamRequest
from scheduler_svc.model.codec import convert
from scheduler_svc.model.events import News
from tests.sites import at, iso, path_of, step, window

TEN = {"gpu": 2, "during": "10:00-11:00"}
NAMED = {"name": "Secret run", "metadata": {"ticket": "Secret-7"}}


def story(scheduling):
    return [(each.type, each.by, each.reason) for each in scheduling.changes]


async def told(site, scheduling):
    events = await site.items("/v1/events", scheduling_id=scheduling.scheduling_id)
    return [(each["type"], each.get("by"), each.get("reason")) for each in events]


async def cancel(site, scheduling, **query):
    await site.call("DELETE", path_of(scheduling), expect=204, params=query)


async def test_a_scheduling_and_its_events_say_who_did_what(federation, ada, bob, root):
    booked = await bob.confirm(await ada.hold(**TEN))
    assert (booked.user, booked.by) == ("ada", None)
    changed = await bob.change(booked, end="12:00", reason="More epochs")
    assert (changed.user, changed.by, changed.reason) == ("ada", "bob", "More epochs")
    await cancel(root, booked, reason="Power cut")
    await cancel(ada, booked, reason="Too late")

    await federation.at("13:00")
    assert booked.scheduling_id not in ada.peer.ledger.state.schedulings
    ended = await ada.get(booked)
    expected = [
        ("confirmed", "bob", None),
        ("moved", "bob", "More epochs"),
        ("cancelled", "root", "Power cut"),
    ]
    assert story(ended) == await told(ada, booked) == expected
    assert (ended.by, ended.reason) == ("root", "Power cut")
    assert {each["user"] for each in await ada.items("/v1/events")} == {"ada"}


async def test_a_refused_change_leaves_no_trace(ada, bob):
    booked = await ada.book(**TEN)
    await bob.book(gpu=2, during="11:00-12:00")
    await bob.change(booked, end="12:00", reason="More", expect=409)
    assert story(await ada.get(booked)) == [("confirmed", "ada", None)]


async def test_a_token_without_a_user_acts_as_its_project(ada, lyon):
    booked = await ada.book(**TEN)
    await lyon.cancel(booked)
    assert story(await ada.get(booked))[-1] == ("cancelled", "project:ops", None)


async def test_one_occurrence_is_cancelled_with_its_own_reason(ada, bob):
    series = await ada.book(gpu=1, cron="0 10 * * *", count=3, duration_s=3600)
    await cancel(bob, series, occurrence=1, reason="Holiday")
    last = (await ada.get(series)).changes[-1]
    assert (last.occurrence, last.by, last.reason) == (1, "bob", "Holiday")


async def test_name_and_metadata_outlast_a_new_hold_a_change_and_a_move_up(federation, ada, bob):
    first = await bob.book(**TEN)
    await ada.put("/v1/workflows/train", name="Training", steps=[step("lyon/pool", {"gpu": 2})])
    asked = {"start": iso("10:00"), "duration_s": 3600, "when_possible": True}
    held = await ada.call("POST", "/v1/workflows/train/check", asked | NAMED)
    await ada.call("POST", "/v1/workflows/train/check", asked | {"scheduling_id": held["scheduling_id"]})
    path = f"/v1/schedulings/{held['scheduling_id']}"
    await ada.call("POST", f"{path}/confirm")
    await ada.call("PATCH", path, {"end": iso("11:30")})
    await bob.cancel(first)
    await federation.run_for(2)

    moved = await ada.call("GET", path)
    kept = NAMED | {"user": "ada", "workflow_id": "train"}
    assert moved.items() >= (kept | {"start": iso("10:00"), "by": "peer:lyon", "reason": MOVED_UP}).items()


async def test_a_victim_learns_why_but_not_who_needed_its_capacity(federation, ada, lyon, person):
    booked = await ada.book(**TEN)
    await federation.at("10:10")
    eve = await person(lyon, "eve", "bio", "preempt")
    await eve.book(gpu=2, during="10:30-12:00", preemption=True)
    await federation.work()
    await federation.at("10:30")
    why = ("peer:lyon", "On lyon, a booking of higher priority needs its capacity")
    assert story(await ada.get(booked))[1:] == [("moved", *why), ("preempted", *why)]


@pytest.mark.parametrize(("instances", "fate"), [("a", "preempted"), ("ab", "moved")])
async def test_maintenance_names_its_admin_only_at_home(federation, ada, root, paris, instances, fate):
    await root.offer(instances=tuple(instances), gpu=2, pack=True)
    own, guest = [await each.book(on="lyon/pool", gpu=1, during="10:00-11:00") for each in (ada, paris)]
    closed = {"resource": "pool", "instance": own.bookings[0].instance, **window("09:00-12:00")}
    await root.put("/v1/maintenance/fans", **closed, reason="New fans", force=True)
    await federation.work()

    at_home = (fate, "root", "Maintenance: New fans")
    assert story(await ada.get(own))[-1] == (await told(root, guest))[-1] == at_home
    assert story(await paris.get(guest)) == [(fate, "peer:lyon", "On lyon, maintenance needs its instances")]


async def test_an_admin_evicts_a_booking_with_a_reason(federation, ada, root):
    booked = await ada.book(**TEN)
    await root.call("DELETE", f"/v1/bookings/{booked.bookings[0].id}", expect=204, params={"reason": "Idle"})
    await federation.work()
    assert story(await ada.get(booked))[-1] == ("preempted", "root", "Idle")


async def test_an_admin_ends_another_peers_part(federation, root, paris):
    guest = await paris.book(on="lyon/pool", **TEN)
    await cancel(root, guest, reason="Unpaid bills")
    await federation.work()
    part = await root.get(guest)
    assert (
        (part.state, part.by, part.reason)
        == (await told(root, guest))[-1]
        == ("preempted", "root", "Unpaid bills")
    )
    assert story(await paris.get(guest)) == [("preempted", "peer:lyon", "On lyon, an admin ended it")]


async def test_no_name_title_metadata_or_reason_is_ever_on_the_bus(
    federation, lyon, paris, person, monkeypatch
):
    sent = []

    def overheard(method):
        def send(bus, subject, data, *more, **options):
            sent.append((subject, data))
            return method(bus, subject, data, *more, **options)

        return send

    async def request(bus, *call, method=overheard(LocalBus.request), **options):  # noqa: B008
        sent.append(("reply", reply := await method(bus, *call, **options)))
        return reply

    monkeypatch.setattr(LocalBus, "publish", overheard(LocalBus.publish))
    monkeypatch.setattr(LocalBus, "request", request)
    await lyon.offer(gpu=2)
    await paris.offer(gpu=2)
    user, admin = await person(lyon, "Secret user"), await person(paris, "Secret admin", "ops", "admin")
    when = {"time": at("08:00"), "start": at("08:00"), "scheduling_id": "", "coordinator": "lyon"}
    low = News(id="", type="budget_low", quota="Secret", subject="user:Secret user", **when)
    await lyon.peer.ledger.execute(lambda tx: record_news(tx, low))
    both = {"on": ["lyon/pool", "paris/pool"], "gpu": 1, **NAMED}
    series = await user.book(**both, cron="0 10 * * *", count=3, duration_s=3600)
    await user.change(series, occurrence=0, end="11:30", reason="Secret change")
    await cancel(user, series, occurrence=1, reason="Secret holiday")
    await cancel(user, series, reason="Secret end")
    await cancel(admin, await user.book(**both, during="14:00-15:00"), reason="Secret quarrel")
    await federation.run_for(3)

    subjects = {subject for subject, _ in sent}
    assert {"scheduler.v1.events.lyon.cancelled", "scheduler.v1.events.paris.preempted", "reply"} <= subjects
    assert "scheduler.v1.notices.lyon.budget_low" in subjects
    assert any(subject.endswith("settle") for subject in subjects)
    assert [each for each in sent if b"Secret" in each[1]] == []
    assert (await told(admin, series))[-1] == ("cancelled", "peer:lyon", None)


async def test_a_service_gives_names_and_reasons_over_nats(federation, lyon):
    await lyon.offer(gpu=2)
    bus = federation.network.connect()

    async def ask(verb, **body):
        return json.loads(
            await bus.request(f"scheduler.v1.api.lyon.ci.{verb}", json.dumps(body).encode(), 10)
        )

    named = {"scheduling_id": (await ask("check", **lyon.request(**TEN, **NAMED)))["scheduling_id"]}
    await ask("confirm", **named)
    assert (await ask("change", **named, end=iso("12:00"), reason="Slow"))["reason"] == "Slow"
    await ask("cancel", **named, reason="Superseded")
    [found] = (await ask("list", q="superseded", summary=True))["items"]
    assert found.items() >= (NAMED | {"by": "project:ci", "reason": "Superseded"}).items()
    assert (await ask("list", q="other"))["items"] == []
    await bus.close()


async def test_a_stream_holds_for_its_user_under_its_name(ada):
    caller = await ada.peer.authenticator.identify(ada.http.headers["Authorization"].split()[1])
    stream = ada.peer.streams.open(caller, None)
    replies = stream.replies()
    stream.ask(convert(ada.request(**TEN, **NAMED, hold=True), StreamRequest))
    _, held = await anext(replies)
    await replies.aclose()
    dropped = await ada.get(held)
    assert (dropped.user, dropped.name, dropped.metadata) == ("ada", *NAMED.values())
    assert story(dropped) == [("cancelled", "ada", None)]


async def test_users_of_a_project_do_not_share_idempotency_keys(ada, bob):
    async def hold(user):
        body = user.request(gpu=1, during="10:00-11:00")
        return (await user.call("POST", "/v1/check", body, headers={"Idempotency-Key": "1"}))["scheduling_id"]

    hers, his = await hold(ada), await hold(bob)
    assert [await hold(ada), await hold(bob)] == [hers, his]
    assert {each["scheduling_id"]: each["user"] for each in await ada.items("/v1/schedulings")} == {
        hers: "ada",
        his: "bob",
    }


async def test_a_scheduling_keeps_its_latest_changes(ada):
    booked = await ada.book(**TEN)
    for minute in range(1, limits.CHANGES + 2):
        changed = await ada.change(booked, end=f"11:{minute:02}", reason=str(minute))
    assert [int(each.reason) for each in changed.changes] == list(range(2, limits.CHANGES + 2))


@pytest.mark.parametrize(
    "fields",
    [
        {"name": "x" * 257},
        {"metadata": {"k": 1}},
        {"metadata": {"": "v"}},
        {"metadata": {"k" * 65: "v"}},
        {"metadata": {"k": "v" * 513}},
        {"metadata": {str(number): "" for number in range(17)}},
    ],
)
async def test_what_is_past_a_limit_is_refused_by_its_name(ada, fields):
    problem = await ada.call("POST", "/v1/check", ada.request(**TEN, **fields), expect=400)
    assert f"`{next(iter(fields))}" in problem["detail"]
