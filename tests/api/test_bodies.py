import asyncio
import sys
import threading

from scheduler_svc.api import requests
from scheduler_svc.model import limits
from scheduler_svc.model.codec import decode, encode
from scheduler_svc.model.workflow import Workflow
from tests.sites import step
from tests.waiting import eventually

STEPS = [step("lyon/pool", {"gpu": 1}, id=str(number), duration_s=60) for number in range(500)]


async def test_a_small_check_is_answered_while_a_large_body_is_decoded(lyon, monkeypatch):
    await lyon.offer(gpu=500)
    reached, gate = threading.Event(), threading.Event()

    def held_back(body, *arguments, **options):
        if len(body) >= limits.LARGE_BODY_BYTES:
            reached.set()
            assert gate.wait(30)
        return decode(body, *arguments, **options)

    monkeypatch.setattr(requests, "decode", held_back)
    large = asyncio.create_task(lyon.check(steps=STEPS))
    await eventually(reached.is_set)
    assert (await lyon.check(gpu=1, during="10:00-11:00")).available
    assert not large.done()
    gate.set()
    assert len((await large).bookings) == len(STEPS)


def test_decoding_enters_python_at_every_step_so_that_other_threads_get_turns():
    body, events = encode({"steps": STEPS}), []
    sys.setprofile(lambda _frame, event, _argument: events.append(event))
    try:
        decode(body, Workflow)
    finally:
        sys.setprofile(None)
    assert events.count("call") >= len(STEPS)


async def test_large_workflows_that_differ_in_one_place_do_not_share_a_plan(lyon):
    await lyon.offer(gpu=500)
    stored = [step("lyon/pool", {"gpu": 501}, id="scratch")]
    for workflow, status in (
        ({"steps": STEPS}, "available"),
        ({"steps": [*STEPS[:-1], STEPS[-1] | {"demand": {"gpu": 501}}]}, "never_fits"),
        ({"steps": STEPS, "storage": stored}, "never_fits"),
    ):
        answer = await lyon.call("POST", "/v1/check", {"workflow": workflow, "hold": False})
        assert answer["status"] == status
