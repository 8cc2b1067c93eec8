"""Input that can be read, but not as it was meant, gets a message that names the cause."""

import pytest

from scheduler_svc.ledger.records.site import StoredQuota
from tests.sites import step

QUOTA = "/v1/quotas/q"
PLACES = {
    "/v1/resources/other": lambda amounts: {"instances": [{"id": "a", "capacity": amounts}]},
    QUOTA: lambda amounts: {"subject": "peers", "max_concurrent": amounts},
    "/v1/workflows/w": lambda amounts: {"steps": [step("lyon/pool", amounts)]},
    "/v1/check": lambda amounts: {"workflow": {"steps": [step("lyon/pool", amounts)]}, "duration_s": 60},
}


@pytest.fixture
async def site(lyon):
    await lyon.offer(cpu=10**9, gpu=8, memory="1Ti")
    return lyon


@pytest.mark.parametrize("path", PLACES)
async def test_a_unit_that_was_hardly_meant(site, path):
    async def send(**amounts):
        method = "POST" if path == "/v1/check" else "PUT"
        return (await site.http.request(method, path, json=PLACES[path](amounts))).json()

    assert 'For megabytes, write "4000M" or "4000Mi"' in (await send(memory="4000m"))["detail"]
    [warning] = (await send(memory=32))["warnings"]
    assert warning.endswith('.memory` is only 32 bytes, as it has no unit. Did you mean "32Mi" or "32Gi"?')
    [warning] = (await send(cpu="250M"))["warnings"]
    assert warning.endswith('is 250000000 cpu, as `M` is a unit of size. Did you mean "250m"?')
    assert not {"warnings", "detail"} & (await send(cpu="123456789n", memory="1288490188800m")).keys()


async def test_a_quota_on_a_dimension_that_its_resource_lacks_is_refused(site):
    body = {"subject": "peers", "resource": "pool", "max_concurrent": {"gpus": 1}}
    assert (await site.call("PUT", QUOTA, body, expect=400))["detail"] == (
        "`max_concurrent.gpus` would limit nothing: the dimensions of lyon/pool are cpu, gpu, memory"
    )


async def test_a_quota_on_a_dimension_that_nothing_has_warns_until_something_has_it(site):
    put = await site.put(QUOTA, subject="peers", max_concurrent={"fpga": 1, "gpu": 1})
    assert put["warnings"] == ["The quota q limits no `fpga`: the dimensions of lyon are cpu, gpu, memory"]
    await site.put("/v1/resources/cards", instances=[{"id": "a", "capacity": {"fpga": 2}}])
    assert "warnings" not in await site.call("GET", QUOTA)
    changed = await site.put("/v1/resources/cards", instances=[{"id": "a", "capacity": {"gpu": 2}}])
    assert changed["warnings"] == put["warnings"]


async def test_a_stored_quota_that_limits_nothing_loads_and_says_so(site):
    stored = StoredQuota(subject="peers", resource_id="gone", max_concurrent={"gpus": 1})
    await site.peer.ledger.execute(lambda tx: tx.quotas.put("q", stored))
    await site.restart()
    [quota] = await site.items("/v1/quotas")
    assert quota["warnings"] == ["The quota q limits nothing: there is no resource gone"]


@pytest.mark.parametrize(
    ("path", "body", "advice"),
    [
        ("/v1/resources/r", {"kind": "gpu", "instances": []}, "The choices are compute, storage"),
        ("/v1/resources/r", {"instances": [{"id": "a", "capacty": {}}]}, "Did you mean `capacity`?"),
        ("/v1/resources/r", {"buffer_s": 10**10, "instances": []}, "in seconds, and at most 10 years"),
        ("/v1/resources/r", {"buffer_s": "2h", "instances": []}, "a plain number of seconds, as in 7200"),
        ("/v1/workflows/w", {"steps": [step("a/b", id="Fit"), step("a/c", after=["fit."])]}, "mean 'Fit'?"),
        ("/v1/workflows/w", {"jobs": []}, "The fields are name, steps, storage"),
        ("/v1/maintenance/m", {"resource": "pol"}, "no resource pol on lyon: it has pool"),
        ("/v1/maintenance/m", {"resource": "pool", "instance": "b"}, "no instance b: it has a"),
        ("/v1/reports/usage?group_by=user", None, "The choices are project, peer, resource"),
        ("/v1/reports/usage?group_by=peer&group_by=project", None, "twice, and it takes one value"),
    ],
)
async def test_an_error_names_the_choices(site, path, body, advice):
    assert (await site.call("PUT" if body else "GET", path, body, expect=400))["detail"].endswith(advice)


async def test_lengths_are_told_in_days_and_hours(site):
    await site.put(QUOTA, subject="project:default", max_duration_s=604_800)
    [warning] = (await site.check(gpu=1, duration_s=608_400)).warnings
    assert warning.endswith("the limit is 7 d, and this asks for 7 d 1 h")
