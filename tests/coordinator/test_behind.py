"""A replica that cannot read the log does not deny what another replica may have written."""

import pytest

from scheduler_svc.access import tokens
from scheduler_svc.model.caller import Role
from scheduler_svc.model.errors import Unavailable
from tests.sites import step, window


@pytest.fixture
async def behind(federation, lyon, monkeypatch):
    """A replica of lyon. Its history still answers, as when the store comes back in the middle of a call."""
    await lyon.offer(gpu=2)
    replica = await federation.site("lyon")

    async def fails(*_):
        raise Unavailable("the store is down")

    monkeypatch.setattr(replica.store, "read", fails)
    return replica


async def test_what_it_has_not_seen_is_unavailable_until_it_has_caught_up(lyon, behind, monkeypatch):
    booked = await lyon.book(gpu=1, during="10:00-11:00")
    await lyon.offer("new", gpu=1)
    await lyon.put("/v1/workflows/new", steps=[step("lyon/pool", duration_s=60)])
    await lyon.put("/v1/quotas/new", subject="peers", max_priority=1)
    await lyon.put("/v1/maintenance/new", resource="new", **window("12:00-13:00"))
    calls = [
        ("GET", f"/v1/schedulings/{booked.scheduling_id}"),
        ("PATCH", f"/v1/schedulings/{booked.scheduling_id}", window("10:00-12:00")),
        ("GET", f"/v1/events?cursor={(await lyon.items('/v1/events'))[-1]['id']}"),
        ("PUT", "/v1/resources/new/usage", {"a": {"gpu": 1}}),
        ("POST", "/v1/workflows/new/check", {"hold": False}),
        *(("GET", f"/v1/{kind}/new") for kind in ("resources", "workflows", "quotas", "maintenance")),
    ]
    for call in calls:
        assert "store" in (await behind.call(*call, expect=503))["detail"]
    await behind.call("GET", "/v1/resources/pool")

    monkeypatch.undo()
    await behind.peer.ledger.refresh()
    for call in calls:
        await behind.call(*call)
    await behind.call("GET", "/v1/resources/absent", expect=404)


async def test_a_token_that_it_has_not_seen_is_not_called_unknown(lyon, behind, monkeypatch):
    known = await tokens.create(behind.peer.ledger, "ml", Role.USER)
    new = await tokens.create(lyon.peer.ledger, "ml", Role.USER)
    for secret, status in ((known, 200), (new, 503), ("nonsense", 401)):
        await behind.call("GET", "/v1/me", headers={"Authorization": f"Bearer {secret}"}, expect=status)

    monkeypatch.undo()
    await behind.peer.ledger.refresh()
    for secret, status in ((new, 200), (new + "x", 401)):
        await behind.call("GET", "/v1/me", headers={"Authorization": f"Bearer {secret}"}, expect=status)
