"""Events reach mail servers and webhooks, whatever happens on the way."""

import json
import logging
import subprocess
import sys

import pytest
from structlog.testing import capture_logs

from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.check import CheckRequest
from scheduler_svc.model.codec import convert
from scheduler_svc.model.scheduling import ConfirmRequest
from scheduler_svc.notifications import outbox
from tests.sites import step
from tests.waiting import eventually, until

MORNING = "10:00-11:00"
PATH = "/v1/notifications/team"
SECRETS = ("hunter2pass", "t0psecret")


@pytest.fixture(autouse=True)
async def pool(lyon):
    await lyon.offer(gpu=8)


async def tell(site, url, name="team", subject="project:default", **fields):
    return await site.put(f"/v1/notifications/{name}", subject=subject, url=url, **fields)


async def book_as(site, project, user, **fields):
    caller, request = Caller(project, Role.USER, user), convert(site.request(**fields), CheckRequest)
    held = await site.peer.checks.check(caller, request)
    return await site.peer.schedulings.confirm(caller, held.scheduling_id, ConfirmRequest())


async def deliver(site):
    """Without waiting for the receivers."""
    await next(chore for chore in site.peer.chores if chore.name == "outbox").work()


async def test_a_booking_on_another_peer_is_told_of_from_its_confirmation_to_its_end(federation, paris, hook):
    await tell(paris, hook.url)
    await paris.cancel(await paris.hold(on="lyon/pool", gpu=1, during=MORNING))
    booked = await paris.book(on="lyon/pool", gpu=1, during=MORNING)
    await federation.at("09:44")
    assert hook.types() == ["confirmed"]
    await federation.at("09:45")
    await federation.at("09:46")
    await paris.change(booked, start="12:00")
    for time in ("11:45", "12:00", "12:55", "13:00"):
        await federation.at(time)

    assert hook.types() == ["confirmed", "starting", "moved", "starting", "ending"]
    assert hook.taken[2]["title"] == f"Booking {booked.scheduling_id} has moved"
    assert "Start: 2027-01-04 12:00:00 UTC" in hook.taken[2]["message"]
    assert "Resources: lyon/pool" in hook.taken[2]["message"]
    assert "starting" not in [each["type"] for each in await paris.items("/v1/events")]


async def test_a_preemption_is_told_of(federation, lyon, hook):
    await lyon.book(gpu=8, during=MORNING)
    await tell(lyon, hook.url, events=[" Preempted"])
    await lyon.book(gpu=8, during=MORNING, preemption=True)
    await federation.work()
    assert hook.types() == ["preempted"]


async def test_a_cancellation_says_by_whom_and_why(federation, lyon, hook):
    await tell(lyon, hook.url, subject="user:ada", events=["cancelled"])
    booked = await book_as(lyon, "climate", "ada", gpu=1, during=MORNING)
    bob = Caller("climate", Role.USER, "bob")
    await lyon.peer.schedulings.cancel(bob, booked.scheduling_id, reason="Wrong week")
    await federation.work()
    assert {"Reason: Wrong week", "By: bob", "User: ada"} < set(hook.taken[0]["message"].splitlines())


async def test_a_no_show_hears_of_the_reminder_and_the_release(federation, lyon, hook):
    await lyon.offer(gpu=8, checkin_within_s=600)
    await lyon.book(gpu=1, during=MORNING)
    await tell(lyon, hook.url)
    for time in ("10:00", "10:10"):
        await federation.at(time)
    assert hook.types() == ["checkin_due", "cancelled"]
    assert "Check in by 2027-01-04T10:10:00Z" in hook.taken[0]["message"]


async def test_a_title_mentions_nobody_in_a_chat(federation, lyon, hook):
    await tell(lyon, f"mmost://127.0.0.1:{hook.server_port}/t0psecret")
    workflow = {"name": "@channel <!here> ada@example.org", "steps": [step("lyon/pool", {"gpu": 1})]}
    await lyon.book(workflow=workflow, during=MORNING)
    await federation.work()
    text = hook.taken[0]["text"].replace("\\", "")  # Markdown's escapes
    assert "@\u200bchannel <\u200b!here> ada@example.org" in text


async def test_each_subject_hears_only_of_its_own(federation, lyon, paris, webhooks):
    hooks = {subject: webhooks() for subject in ("project:climate", "user:ada", "project:*")}
    for number, (subject, hook) in enumerate(hooks.items()):
        await tell(lyon, hook.url, f"n{number}", subject)
    first, second, third = [
        (await book_as(lyon, *who, gpu=1, during=MORNING)).scheduling_id
        for who in (("climate", "bob"), ("genomes", "ada"), ("genomes", None))
    ]
    await paris.book(on="lyon/pool", gpu=1, during=MORNING)
    await federation.work()
    heard = [[each["title"].split()[1] for each in hook.taken] for hook in hooks.values()]
    assert heard == [[first], [second], [first, second, third]]


@pytest.mark.parametrize("form", ["", "&format=html"])
async def test_a_title_stays_text_in_a_mail(federation, lyon, mailbox, form):
    await tell(lyon, mailbox.url + form)
    name = "Été <b>1</b>\r\nBcc: eve@example.org\r\n.\r\n"
    workflow = {"name": name, "steps": [step("lyon/pool", {"gpu": 1})]}
    booked = await lyon.book(workflow=workflow, during=MORNING)
    await federation.work()

    [(recipients, mail)] = mailbox
    assert (recipients, mail["Bcc"]) == (["climate@example.org"], None)
    assert mail["Subject"] == f"Booking {booked.scheduling_id} is confirmed"
    text = mail.get_body().get_content()
    assert ("&lt;b&gt;1&lt;/b&gt;" if form else "Title: Été <b>1</b>  Bcc: eve@example.org  .") in text


async def test_messages_wait_through_failures_and_a_restart_and_keep_their_order(federation, lyon, hook):
    await tell(lyon, hook.url)
    hook.status = 503
    await lyon.cancel(await lyon.book(gpu=1, during=MORNING))
    await federation.work()
    await federation.run_for(15)
    assert len(hook.calls) == 4  # after 0, 2, 6 and 14 seconds
    shown = await lyon.call("GET", PATH)
    assert (shown["waiting"], shown["retry_at"]) == (2, "2027-01-04T08:00:30Z")
    assert "503" in shown["last_error"]

    await lyon.restart()
    hook.status = 200
    await federation.at("08:00:30")
    await federation.run_for(2)
    assert hook.types() == ["confirmed", "cancelled"]
    assert not (await lyon.call("GET", PATH)).keys() & {"waiting", "last_error", "retry_at"}


async def test_of_two_replicas_only_one_sends(federation, lyon, hook):
    replica = await federation.site("lyon")
    await tell(replica, hook.url)
    await replica.book(gpu=1, during=MORNING)
    await deliver(replica)
    await replica.peer.background.wait()
    assert hook.calls == []
    await federation.run_for(2)
    assert hook.types() == ["confirmed"]


async def test_what_a_dead_receiver_has_not_taken_is_given_up_in_the_end(federation, lyon, hook, monkeypatch):
    monkeypatch.setattr(outbox, "MOST_WAITING", 2)
    await tell(lyon, hook.url, events=["confirmed"])
    hook.status = 500
    for _ in range(3):
        await lyon.book(gpu=1, during=MORNING)
    await federation.work()
    assert (await lyon.call("GET", PATH))["waiting"] == 2
    await federation.at("2027-01-07 08:01")
    assert not lyon.peer.ledger.state.outbox


async def test_a_receiver_that_hangs_delays_no_other_no_check_and_no_shutdown(lyon, webhooks):
    hanging, healthy = webhooks(), webhooks()
    hanging.answering.clear()
    for number in range(40):  # more than any pool of threads
        await tell(lyon, f"{hanging.url}&n={number}", f"hanging{number}")
    await tell(lyon, healthy.url)
    await lyon.book(gpu=1, during=MORNING)
    await deliver(lyon)
    await eventually(lambda: healthy.taken and len(hanging.calls) == 40)
    assert (await lyon.check(gpu=1, during=MORNING)).available
    await lyon.restart()
    assert hanging.taken == []
    assert (await lyon.call("GET", "/v1/notifications/hanging0"))["waiting"] == 1


async def test_an_attempt_that_hangs_fails_and_is_not_doubled(federation, lyon, hook, monkeypatch):
    monkeypatch.setattr(outbox, "ANSWER_WITHIN_S", 0.05)
    hook.answering.clear()
    await tell(lyon, hook.url)
    await lyon.book(gpu=1, during=MORNING)
    await federation.run_for(8)
    assert await eventually(lambda: len(hook.calls)) == 1
    assert "has not answered" in (await lyon.call("GET", PATH))["last_error"]


def test_a_process_loads_apprise_only_to_use_it_and_exits_while_a_receiver_hangs(hook):
    hook.answering.clear()
    script = (
        "import sys, scheduler_svc.app, scheduler_svc.cli\n"
        "from scheduler_svc.notifications.transport import send\n"
        "assert 'apprise' not in sys.modules\n"
        "send(sys.argv[1], 'title', 'body')\n"
        "sys.stdin.read()"
    )
    with subprocess.Popen([sys.executable, "-c", script, hook.url], stdin=subprocess.PIPE) as process:
        assert until(lambda: hook.calls or process.poll(), timeout_s=60) == ["/hooks/t0psecret"]
        process.stdin.close()
        assert process.wait(15) == 0


async def test_the_address_is_never_shown_and_a_view_that_is_put_back_keeps_it(
    federation, lyon, hook, closed_port, caplog
):
    caplog.set_level(logging.DEBUG)
    with capture_logs() as logs:
        replies = [await tell(lyon, hook.url)]
        replies.append(await tell(lyon, hook.url.replace(str(hook.server_port), str(closed_port)), "dead"))
        replies.append(await lyon.put(PATH, **await lyon.call("GET", PATH)))
        await lyon.book(gpu=1, during=MORNING)
        await federation.work()
        replies += await lyon.items("/v1/notifications")

    assert hook.calls == ["/hooks/t0psecret"]
    assert replies[0] == replies[2]
    assert "Connection error" in replies[3]["last_error"]
    assert any(line.get("notification") == "dead" for line in logs)
    assert not any(secret in f"{json.dumps(replies)} {logs} {caplog.text}" for secret in SECRETS)
    assert "`url` is missing" in (await lyon.call("PUT", f"{PATH}2", replies[0], expect=400))["detail"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"url": "t0psecret@example.org"}, "must begin with the scheme"),
        ({"url": "pigeon://t0psecret"}, "knows no service pigeon://"),
        ({"url": "https://127.0.0.1/t0psecret"}, "begin it with jsons://"),
        ({"url": "json://127.0.0.1:http/t0psecret"}, "port or token is missing or malformed"),
        ({"url": "json://127.0.0.1:99999/t0psecret"}, "not from 1 to 65535"),
        ({"url": "json://127.0.0.1/t0psecret, json://127.0.0.1/b"}, "one address"),
        ({"url": "slack://t0psecret!/hunter2pass/c"}, "invalid Slack"),
        ({"url": "mailto://127.0.0.1?from=a@example.org&to=t0psecret"}, "invalid To email"),
        ({"url": "mailto://t0psecret:hunter2pass@127.0.0.1"}, "Invalid ~From~ email"),
        ({"subject": "peer:paris"}, "`subject` must be"),
        ({"events": ["confirmed", "begun"]}, "`events[1]` must be one of confirmed, moved"),
        ({"events": []}, "`events` is empty"),
    ],
)
async def test_a_bad_notification_is_refused_with_the_cause_and_without_the_secret(lyon, hook, fields, cause):
    problem = await lyon.call("PUT", PATH, {"subject": "user:ada", "url": hook.url} | fields, expect=400)
    assert cause in problem["detail"]
    assert not any(secret in json.dumps(problem) for secret in SECRETS)


async def test_deleting_it_drops_what_waits(federation, lyon, hook):
    await tell(lyon, hook.url)
    await lyon.book(gpu=1, during=MORNING)
    await lyon.call("DELETE", PATH, expect=204)
    await federation.work()
    await lyon.call("GET", PATH, expect=404)
    assert (hook.calls, dict(lyon.peer.ledger.state.outbox)) == ([], {})


@pytest.mark.parametrize("resource", [None, "*/*"])
async def test_a_budget_that_is_nearly_spent_is_told_of_once_a_period(federation, lyon, hook, resource):
    budget = {"subject": "project:*", "resource": resource, "period": "month"}
    await lyon.put("/v1/quotas/gpus", **budget, max_hours={"gpu": 10})
    await tell(lyon, hook.url, events=["budget_low"])
    await lyon.book(gpu=7, during=MORNING)
    held = await lyon.hold(gpu=1, during=MORNING)
    await federation.work()
    assert hook.taken == []

    await lyon.confirm(held)
    await federation.work()
    await lyon.restart()
    await lyon.book(gpu=1, during="12:00-13:00")
    await federation.run_for(2)
    [message] = hook.taken
    assert message["title"] == "The budget gpus on lyon is nearly spent"
    assert "8 gpu-hours of 10 gpu-hours are used" in message["message"]

    await lyon.book(gpu=8, start="2027-02-01T10:00:00Z", duration_s=3600)
    await federation.run_for(2)
    notices = [each for each in await lyon.items("/v1/events", notices=True) if "quota" in each]
    assert [(each["subject"], each["start"][:7]) for each in notices] == [
        ("project:default", "2027-01"),
        ("project:default", "2027-02"),
    ]
    assert len(hook.taken) == 2


async def test_each_user_is_warned_of_a_default_budget_for_themselves(federation, lyon, hook):
    await lyon.put("/v1/quotas/each", subject="user:*", max_hours={"gpu": 2})
    await tell(lyon, hook.url, subject="user:ada", events=["budget_low"])
    for user in ("bob", "ada"):
        await book_as(lyon, "climate", user, gpu=2, during=MORNING)
        await federation.work()
    assert ["Budget of: user:ada" in each["message"] for each in hook.taken] == [True]


async def test_a_site_without_notifications_records_nothing_for_them(federation, lyon):
    await lyon.put("/v1/quotas/gpus", subject="project:default", max_hours={"gpu": 1})
    await lyon.book(gpu=1, during=MORNING)
    await federation.at("09:50")
    assert [each["type"] for each in await lyon.items("/v1/events", notices=True)] == ["confirmed"]
    assert not lyon.peer.ledger.state.outbox
    assert not lyon.peer.ledger.state.budget_warnings


async def test_on_the_bus_a_users_budget_has_a_subject_and_names_nobody(federation, lyon, hook):
    heard = []
    await lyon.bus.listen("scheduler.v1.notices.>", lambda _, data: heard.append(data))
    await lyon.put("/v1/quotas/ada", subject="user:ada", max_hours={"gpu": 1})
    await tell(lyon, hook.url, subject="user:ada")
    await book_as(lyon, "climate", "ada", gpu=1, during=MORNING)
    await federation.work()
    [data] = await eventually(lambda: heard)
    assert json.loads(data)["subject"] == "budget"
    assert b'ada"' not in data
