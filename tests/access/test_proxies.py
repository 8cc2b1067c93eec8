"""A peer without authentication takes callers for admins, so it must know that they are on its machine."""

import pytest


@pytest.mark.parametrize("header", ["X-Forwarded-For", "Forwarded", "X-Real-IP", "X-Forwarded-Host", "Via"])
@pytest.mark.parametrize(("method", "path"), [("GET", "/v1/me"), ("POST", "/v1/check")])
async def test_a_forwarded_request_is_refused(lyon, header, method, path):
    problem = await lyon.call(method, path, headers={header: "somebody"}, expect=403)
    assert "`proxy_host`" in problem["detail"]
    await lyon.call("GET", "/readyz", headers={header: "somebody"})


async def test_a_proxy_is_trusted_only_for_the_hosts_that_are_named(federation):
    lyon = await federation.site("lyon", proxy_host=["Book.example:8443"])
    for host, status in (("book.example:8443", 200), ("other.example:8443", 403), ("localhost", 403)):
        await lyon.call("GET", "/v1/me", headers={"X-Forwarded-For": "somebody", "Host": host}, expect=status)
    await lyon.call("GET", "/v1/me")
