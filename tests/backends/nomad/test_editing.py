"""Editing provisioners and environments, which needs no answer from Nomad."""

import socket

import pytest

SIZES = {"cores_per_job": 0.5, "memory_per_job": "1Gi", "max_cores": 4, "max_jobs": 8}
PROVISIONER = {"resource": "pool", "driver": "raw_exec", "config": {"command": "true"}, **SIZES}
ENVIRONMENT = {"driver": "docker", "image": "python", "cpu": 0.5, "memory": "1Gi", "exposed_ports": [80]}


@pytest.fixture
async def site(federation):
    with socket.socket() as no_nomad:
        no_nomad.bind(("127.0.0.1", 0))
        site = await federation.site("lyon", nomad=f"http://127.0.0.1:{no_nomad.getsockname()[1]}")
        await site.offer(cpu=4)
        yield site
        await site.stop()


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/v1/provisioners/x", PROVISIONER, "max_jobs"),
        ("/v1/environments/x", ENVIRONMENT, "prewarming_pool_size"),
    ],
)
async def test_what_was_read_can_be_put_back_until_somebody_changes_it(site, path, body, field):
    await site.put(path, **body)
    response = await site.http.get(path)
    read, headers = response.json(), {"If-Match": response.headers["etag"]}
    await site.call("PUT", path, read | {field: 1}, headers=headers)
    await site.call("PUT", path, read | {field: 2}, headers=headers, expect=412)
    await site.call("DELETE", path, headers=headers, expect=412)
    saved = await site.call("GET", path)
    assert saved[field] == 1
    assert (await site.call("PUT", path, read))["config"] == read["config"]
    assert [(await site.call("GET", path)).get(name) for name in body] == [read.get(name) for name in body]


async def test_a_resource_is_not_withdrawn_from_under_its_provisioner(site):
    await site.put("/v1/provisioners/x", **PROVISIONER)
    assert "the provisioner x" in (await site.call("DELETE", "/v1/resources/pool", expect=409))["detail"]
