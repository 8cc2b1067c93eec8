import json

from scheduler_svc.access import tokens
from scheduler_svc.api.openapi import HANDLERS
from scheduler_svc.model.caller import Role
from tests.api.endpoints import endpoints
from tests.sites import iso, path_of, step

ENDPOINTS = endpoints(HANDLERS)
WISH = {"gpu": 1, "during": "10:00-11:00"}
ADMINS_ONLY = (
    "resources",
    "quotas",
    "notifications",
    "maintenance",
    "bookings",
    "environments",
    "provisioners",
)


def concrete(endpoint):
    return "/".join("x" if part.startswith("{") else part for part in endpoint.path.split("/"))


async def test_from_the_first_token_on_only_probes_and_the_schema_are_open(lyon, act_as):
    await act_as(lyon, "ml")
    del lyon.http.headers["Authorization"]
    replies = {each.path: await lyon.http.request(each.method, concrete(each)) for each in ENDPOINTS}
    assert {path for path, reply in replies.items() if reply.status_code != 401} == {
        "/healthz",
        "/readyz",
        "/openapi.json",
        "/v1/login",
    }
    assert replies["/v1/peers"].headers["WWW-Authenticate"] == "Bearer"


async def test_only_admins_change_the_site(lyon, act_as):
    await act_as(lyon, "ml", "preempt")
    changes = [
        each
        for each in ENDPOINTS
        if each.method != "GET" and each.path.startswith(tuple(f"/v1/{name}" for name in ADMINS_ONLY))
    ]
    assert len(changes) >= 8
    for endpoint in changes:
        await lyon.call(endpoint.method, concrete(endpoint), expect=403)


async def test_priority_needs_the_preempt_role(lyon, act_as):
    await lyon.offer(gpu=1)
    await act_as(lyon, "ml")
    for fields in ({"priority": 1}, {"preemption": True}):
        await lyon.call("POST", "/v1/check", lyon.request(**WISH, **fields), expect=403)
    await act_as(lyon, "ml", "preempt")
    assert (await lyon.check(**WISH, preemption=True)).available


async def test_another_project_neither_sees_nor_touches(federation, lyon, act_as):
    await lyon.offer(gpu=2)
    own = await act_as(lyon, "ml")
    await lyon.put("/v1/workflows/w", steps=[step("lyon/pool")])
    held, booked = await lyon.hold(**WISH), await lyon.book(**WISH)
    await federation.work()

    await act_as(lyon, "bio", "preempt")
    for scheduling in (held, booked):
        path = path_of(scheduling)
        for method, tail, body in (
            ("GET", "", None),
            ("GET", "/calendar.ics", None),
            ("POST", "/confirm", None),
            ("PATCH", "", {"end": iso("12:00")}),
            ("DELETE", "", None),
        ):
            await lyon.call(method, path + tail, body, expect=404)
        await lyon.call("POST", "/v1/check", lyon.request(scheduling_id=scheduling.scheduling_id), expect=404)
    for method, path in (("GET", ""), ("DELETE", ""), ("POST", "/check"), ("GET", "/peers")):
        await lyon.call(method, f"/v1/workflows/w{path}", expect=404)
    for collection in ("schedulings", "workflows", "events", "bookings"):
        assert await lyon.items(f"/v1/{collection}") == []

    lyon.http.headers["Authorization"] = f"Bearer {own}"
    assert (await lyon.get(booked), (await lyon.get(held)).state) == (booked, "held")
    assert len(await lyon.items("/v1/events")) == 1


async def test_over_nats_a_caller_is_a_user_of_its_own_project(lyon, act_as):
    await lyon.offer(gpu=1)
    await act_as(lyon, "ml")
    body = json.dumps({"scheduling_id": (await lyon.hold(**WISH)).scheduling_id}).encode()

    async def confirm(project):
        return json.loads(await lyon.bus.request(f"scheduler.v1.api.lyon.{project}.confirm", body, 5))

    assert (await confirm("bio"))["status"] == 404
    assert (await confirm("ml"))["state"] == "confirmed"


async def test_a_token_ends_and_the_peer_does_not_fall_open(federation, lyon, act_as):
    replica = await federation.site("lyon")
    secret = await act_as(lyon, "ml", lasts_s=60)
    replica.http.headers["Authorization"] = f"Bearer {secret}"
    assert (await replica.call("GET", "/v1/me"))["project"] == "ml"
    assert secret.encode() not in b"".join(path.read_bytes() for path in federation.folder.glob("lyon.db*"))

    federation.clock.set("08:01")
    await lyon.call("GET", "/v1/me", expect=401)
    await tokens.revoke(lyon.peer.ledger, await act_as(lyon, "ml"))
    await lyon.call("GET", "/v1/me", expect=401)
    del lyon.http.headers["Authorization"]
    await lyon.call("GET", "/v1/me", expect=401)


async def test_a_calendar_link_reads_calendars_and_nothing_else(lyon, act_as):
    await lyon.offer(gpu=1)
    assert await lyon.call("POST", "/v1/calendar/links") == {"path": "/v1/calendar.ics"}
    secret = await act_as(lyon, "ml")
    booked = await lyon.book(**WISH)
    link = (await lyon.call("POST", "/v1/calendar/links"))["path"]
    del lyon.http.headers["Authorization"]

    assert booked.scheduling_id in (await lyon.http.get(link)).text.replace("\r\n ", "")
    await lyon.call("GET", f"/v1/calendar.ics?token={secret}", expect=401)
    await lyon.call("GET", link.replace("calendar.ics", "schedulings"), expect=401)
    await lyon.call(
        "GET", "/v1/schedulings", headers={"Authorization": f"Bearer {link.split('=')[1]}"}, expect=401
    )


async def test_only_listed_origins_may_call(federation, act_as):
    site = await federation.site("lyon", cors_origin=["https://UI.example.org/"])
    await act_as(site, "ml")
    ours = {"Origin": "https://ui.example.org", "Host": "lyon.example.org"}
    asked = {"Access-Control-Request-Method": "PATCH", "Access-Control-Request-Headers": "authorization"}

    for reply in (
        await site.http.options("/v1/schedulings/x", headers=ours | asked),
        await site.http.get("/v1/peers", headers=ours),
    ):
        assert reply.is_success
        assert reply.headers["Access-Control-Allow-Origin"] == ours["Origin"]
    await site.call("GET", "/v1/peers", headers={"Origin": "https://other.example.org"}, expect=403)


async def test_an_admins_repeated_delete_spares_another_projects_workflow(lyon):
    async def as_(project, role):
        return {"Authorization": f"Bearer {await tokens.create(lyon.peer.ledger, project, role)}"}

    admin, user = await as_("ops", Role.ADMIN), await as_("climate", Role.USER)
    for headers in (admin, user):
        await lyon.call("PUT", "/v1/workflows/w", {"steps": [step("lyon/pool")]}, headers=headers, expect=201)
    for status in (204, 404):
        await lyon.call("DELETE", "/v1/workflows/w", headers=admin, expect=status)
    await lyon.call("GET", "/v1/workflows/w", headers=user)
