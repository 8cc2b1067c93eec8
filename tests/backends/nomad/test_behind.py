import pytest

from scheduler_svc.model.errors import Unavailable
from tests.backends.nomad.builders import URL


@pytest.mark.parametrize("kind", ["environments", "provisioners", "runners"])
async def test_an_id_is_called_unknown_only_while_the_log_can_be_read(federation, nomad, monkeypatch, kind):
    lyon = await federation.site("lyon", nomad=URL)
    await lyon.call("GET", f"/v1/{kind}/new", expect=404)

    async def fails(*_):
        raise Unavailable("the store is down")

    monkeypatch.setattr(lyon.store, "read", fails)
    await lyon.call("GET", f"/v1/{kind}/new", expect=503)
