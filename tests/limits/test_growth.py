"""What could grow without bound, though each piece of it is within its limit."""

import asyncio
import json

from scheduler_svc.ledger import history
from scheduler_svc.model import limits
from tests.federation.foreign import full
from tests.sites import step
from tests.waiting import eventually


async def test_a_workflow_names_only_so_many_dimensions_of_a_resource(lyon):
    await lyon.offer(cpu=1)
    steps = [step("lyon/pool", {f"d{n}": 1}, id=str(n), duration_s=1) for n in range(2000)]
    problem = await lyon.call("POST", "/v1/check", lyon.request(steps=steps), expect=400)
    assert "dimensions" in problem["detail"]


async def test_chunked_bodies_count_with_what_has_arrived(lyon):
    go, sent = asyncio.Event(), []

    async def body():
        try:
            yield b" " * limits.BODY_BYTES
        finally:
            sent.append(1)
        await go.wait()

    count = limits.BODIES_BYTES // limits.BODY_BYTES + 1
    posts = [asyncio.create_task(lyon.http.post("/v1/check", content=body())) for _ in range(count)]
    await eventually(lambda: len(sent) == count or any(post.done() for post in posts))
    go.set()
    assert 503 in [response.status_code for response in await asyncio.gather(*posts)]


async def test_a_snapshot_whose_cursor_stands_still_is_given_up(federation, lyon):
    bus, asked = federation.network.connect(), []

    async def page(subject, data):
        asked.append(data)
        return json.dumps(full(1, next="again" if len(asked) < 1000 else None)).encode()

    await bus.serve("scheduler.v1.peer.oslo.*.snapshot", page)
    await lyon.check(on="oslo/gpu", gpu=1, during="10:00-11:00")
    await lyon.peer.background.wait()
    await bus.close()
    assert len(asked) < 10


async def test_one_round_retires_all_that_is_finished(federation, lyon, monkeypatch):
    monkeypatch.setattr(history, "AT_ONCE", 2)
    await lyon.offer(gpu=5)
    for _ in range(5):
        await lyon.cancel(await lyon.hold(gpu=1, during="10:00-11:00"))
    await federation.at("2027-01-06 08:00")
    assert (len(lyon.peer.ledger.state.schedulings), len(lyon.peer.ledger.state.owned)) == (0, 0)
