"""The HTTP surface: stored workflows, problems, probes, and who may call."""

from unittest.mock import ANY

import pytest

from tests.sites import iso, step, window

TRAIN = "/v1/workflows/train"
WORKFLOW = {
    "name": "Entraîner le modèle",
    "steps": [
        step("paris/pool", {"gpu": 1}, id="étape 1 / <b>", duration_s=600),
        step("lyon/pool", {"gpu": 1}, id="2", duration_s=600, after=["étape 1 / <b>"]),
    ],
}


async def test_a_workflow_is_stored_replaced_and_forgotten(lyon):
    await lyon.call("PUT", TRAIN, WORKFLOW | {"name": "Draft"}, expect=201)
    await lyon.call("PUT", TRAIN, WORKFLOW, expect=200)
    await lyon.restart()
    assert await lyon.call("GET", TRAIN) == {"id": "train", "etag": ANY, **WORKFLOW}
    assert await lyon.items("/v1/workflows") == [{"id": "train", "etag": ANY, **WORKFLOW}]
    await lyon.call("DELETE", TRAIN, expect=204)
    await lyon.call("GET", TRAIN, expect=404)


async def test_a_workflow_names_each_of_its_peers_once(lyon):
    storage = [step("nice/disk"), step("lyon/disk")]
    await lyon.call("PUT", TRAIN, WORKFLOW | {"storage": storage}, expect=201)
    assert await lyon.items(f"{TRAIN}/peers") == ["lyon", "nice", "paris"]


async def test_a_stored_workflow_is_checked_as_it_is_now_and_its_schedulings_outlive_it(lyon, paris):
    await lyon.offer(gpu=1)
    await paris.offer(gpu=1)
    await lyon.call("PUT", TRAIN, WORKFLOW, expect=201)
    look = {"hold": False, **window("10:00-11:00")}
    inline = await lyon.call("POST", "/v1/check", {"workflow": WORKFLOW, **look})
    assert await lyon.call("POST", f"{TRAIN}/check", look) == inline

    await lyon.call("PUT", TRAIN, WORKFLOW | {"steps": WORKFLOW["steps"][:1]})
    held = await lyon.call("POST", f"{TRAIN}/check")
    assert (held["start"], held["end"]) == (iso("08:02"), iso("08:12"))
    await lyon.call("DELETE", TRAIN, expect=204)
    await lyon.call("POST", f"{TRAIN}/check", expect=404)
    confirmed = await lyon.call("POST", f"/v1/schedulings/{held['scheduling_id']}/confirm")
    assert (confirmed["name"], confirmed["bookings"][0]["step"]) == (WORKFLOW["name"], "étape 1 / <b>")


async def test_an_unknown_id_or_route_is_a_problem_that_names_it(lyon):
    for route in (
        "GET /v1/resources/nothing",
        "DELETE /v1/resources/nothing",
        "GET /v1/planners/nothing",
        "DELETE /v1/workflows/nothing",
        "GET /v1/workflows/nothing/peers",
        "POST /v1/workflows/nothing/check",
        "GET /v1/schedulings/nothing",
        "DELETE /v1/schedulings/nothing",
        "POST /v1/schedulings/nothing/confirm",
        "DELETE /v1/bookings/nothing",
        "GET /v1/nothing",
    ):
        response = await lyon.http.request(*route.split())
        assert (response.status_code, response.headers["content-type"]) == (404, "application/problem+json")
        problem = response.json()
        assert "nothing" in problem.pop("detail"), route
        assert problem == {"title": "Not Found", "status": 404, "code": "not_found"}


async def test_a_wrong_method_is_a_problem(lyon):
    assert (await lyon.call("GET", "/v1/check", expect=405))["code"] == "method_not_allowed"


async def test_a_peer_without_its_bus_is_alive_but_not_ready(lyon):
    assert (await lyon.call("GET", "/readyz"))["status"] == "ready"
    await lyon.bus.close()
    assert (await lyon.call("GET", "/healthz"))["status"] == "alive"
    assert "NATS" in (await lyon.call("GET", "/readyz", expect=503))["detail"]


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("Host", ["site.invalid", "localhost.site.invalid:8700", "127.0.0.1.site.invalid", "[::1", ""]),
        ("Origin", ["http://site.invalid", "http://localhost.site.invalid", "http://localhost:3000", "null"]),
    ],
)
async def test_a_foreign_host_or_origin_is_refused(lyon, header, values):
    await lyon.offer(gpu=1)
    for value in values:
        for method, path, body in (("POST", "/v1/check", lyon.request()), ("GET", "/v1/bookings", None)):
            problem = await lyon.call(method, path, body, headers={header: value}, expect=403)
            assert f"`{header}`" in problem["detail"]
        await lyon.call("GET", "/healthz", headers={header: value})
    assert await lyon.bookings() == []


async def test_the_services_own_pages_may_call_under_any_loopback_name(lyon):
    for host in ("localhost:8700", "127.0.0.1:8700", "[::1]:8700"):
        await lyon.call("GET", "/v1/bookings", headers={"Host": host, "Origin": f"http://{host}"})
