import asyncio
from contextlib import closing

from scheduler_svc.background import Background
from tests.simulation.loop import Process, VirtualLoop


def test_a_crash_ends_background_work_and_all_that_it_has_started():
    process, done = Process(), []

    async def finish_after(seconds):
        await asyncio.sleep(seconds)
        done.append(seconds)

    async def detach():
        await asyncio.wait([asyncio.create_task(finish_after(seconds)) for seconds in (1, 3)])

    async def serve():
        await Background().start("work", detach)

    async def crash_midway():
        process.spawn(serve())
        await asyncio.sleep(2)
        process.kill()
        await asyncio.sleep(3600)

    with closing(VirtualLoop()) as loop:
        loop.run_until_complete(crash_midway())
    assert (done, loop.time()) == ([1], 3602)
