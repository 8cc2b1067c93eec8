import asyncio
import random
import threading

import pytest

from scheduler_svc.access.callers import LOCAL_ADMIN
from scheduler_svc.model.caller import Caller, Role
from scheduler_svc.model.check import CheckRequest
from scheduler_svc.model.codec import convert
from scheduler_svc.model.errors import Unavailable
from scheduler_svc.planning import candidates
from scheduler_svc.planning.instance import InstancePlanner
from scheduler_svc.planning.plan import Plan
from scheduler_svc.pool import Pool
from tests.sites import at, iso, step
from tests.waiting import eventually

WISH = {"gpu": 1, "during": "10:00-11:00"}


@pytest.fixture
async def pooled(federation):
    """A peer to which every check is heavy."""
    return await federation.site("lyon", pool_heavy_from=1, pool_workers=1, pool_queue=1)


@pytest.fixture
def gate(monkeypatch):
    """Holds every instance's answer back until it is set. `asked` lists the threads that came to it."""
    gate, fits = threading.Event(), candidates.fits
    gate.asked = []

    def held_back(*arguments):
        gate.asked.append(threading.current_thread())
        assert gate.wait(30)
        return fits(*arguments)

    monkeypatch.setattr(candidates, "fits", held_back)
    yield gate
    gate.set()


def wish(rng):
    steps = [
        step(
            rng.choice(["paris/pool", "paris/pool", "paris/other", "*/pool"]),
            {"gpu": rng.randint(1, 4)},
            id=str(number),
            duration_s=600 * rng.randint(1, 6),
            after=[str(earlier) for earlier in range(number) if rng.random() < 0.3],
        )
        for number in range(rng.randint(1, 6))
    ]
    kind = rng.choice(
        [
            {},
            {"duration_s": 5400},
            {"when_possible": True},
            {"preemption": True},
            {"cron": "0 * * * *", "count": 4},
        ]
    )
    return {"steps": steps, "start": iso(f"{rng.randint(9, 13):02}:{rng.choice([0, 20, 45]):02}"), **kind}


@pytest.mark.parametrize("seed", range(3))
async def test_the_pool_answers_as_inline_checks_do(federation, paris, seed):
    rng = random.Random(seed)
    inline = await federation.site("nice", pool_heavy_from=10**9)
    pooled = await federation.site("lyon", pool_heavy_from=1, pool_workers=3)
    await paris.offer(gpu=4, instances="abc", placement="static", buffer_s=rng.choice([0, 300]))
    await paris.offer("other", gpu=3)
    await paris.grant_priority()
    statuses = set()
    for _ in range(40):
        asked = wish(rng)
        answer = await inline.check(**asked)
        assert await pooled.check(**asked) == answer
        statuses.add(answer.status)
        if answer.available and not answer.victims:
            await paris.book(
                **asked | {"preemption": False, "when_possible": False, "start": iso(f"{answer.start:%F %T}")}
            )
            await federation.work()
    assert {"available", "busy"} <= statuses


async def test_a_small_check_is_answered_while_a_heavy_one_runs(federation, monkeypatch):
    lyon, opened, bookings = await federation.site("lyon"), threading.Event(), Plan.bookings
    await lyon.offer(gpu=1000)

    def slow_when_large(plan, *arguments):
        assert plan.size == 1 or opened.wait(30)
        return bookings(plan, *arguments)

    monkeypatch.setattr(Plan, "bookings", slow_when_large)
    steps = [step("lyon/pool", {"gpu": 1}, id=str(number), duration_s=60) for number in range(300)]
    heavy = asyncio.create_task(lyon.check(steps=steps))
    await eventually(lambda: lyon.peer.pool.checks)

    assert (await lyon.check(**WISH)).available
    assert not heavy.done()
    opened.set()
    assert len((await heavy).bookings) == 300


async def test_a_full_queue_refuses_and_resizing_makes_room(pooled, gate):
    await pooled.offer(gpu=1)
    waiting = [asyncio.create_task(pooled.check(**WISH)) for _ in range(2)]
    await eventually(lambda: pooled.peer.pool.checks == 2 and gate.asked)

    refused = await pooled.http.post("/v1/check", json=pooled.request(**WISH))
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert (await pooled.put("/v1/pool", workers=3))["workers"] == 3
    waiting.append(asyncio.create_task(pooled.check(**WISH)))
    await eventually(lambda: len(set(gate.asked)) >= 2)

    gate.set()
    assert all(result.available for result in await asyncio.gather(*waiting))
    assert (await pooled.call("GET", "/v1/pool"))["checks"] == 0


async def test_work_is_dropped_when_its_caller_has_gone(pooled, gate):
    await pooled.offer(gpu=1, instances="abcd")
    gone, request = asyncio.Event(), convert(pooled.request(**WISH), CheckRequest)
    checking = asyncio.create_task(pooled.peer.checks.check(LOCAL_ADMIN, request, gone=gone.wait))
    await eventually(lambda: gate.asked)

    gone.set()
    with pytest.raises(Unavailable, match="dropped"):
        await checking
    gate.set()
    await pooled.peer.pool.run(1, int)

    assert (len(gate.asked), await pooled.bookings()) == (1, [])


async def test_closing_drops_what_waits_and_ends_the_threads(pooled, gate):
    await pooled.offer(gpu=1, instances="abcd")
    checking = asyncio.create_task(pooled.http.post("/v1/check", json=pooled.request(**WISH)))
    [thread] = await eventually(lambda: gate.asked)
    closing = asyncio.create_task(pooled.peer.pool.close())
    await eventually(lambda: pooled.peer.pool.closed)
    gate.set()
    await closing
    assert ((await checking).status_code, thread.is_alive()) == (503, False)


@pytest.mark.parametrize("heavy_from", [1, 10**9])
async def test_an_instance_that_fails_hides_no_other(federation, monkeypatch, heavy_from):
    lyon, free_for = await federation.site("lyon", pool_heavy_from=heavy_from), InstancePlanner.free_for
    await lyon.offer(gpu=1, instances="ab")
    monkeypatch.setattr(
        InstancePlanner, "free_for", lambda own, group: 1 / 0 if own.instance == "a" else free_for(own, group)
    )

    first, second = await lyon.hold(**WISH), await lyon.check(**WISH)
    pinned = await lyon.hold(**WISH, selected_instances={"lyon/pool": "a"})

    assert (first.bookings[0].instance, first.warnings) == ("b", ["lyon/pool could not be evaluated on a"])
    assert (second.status, second.earliest_start) == ("busy", at("11:00"))
    assert (pinned.available, pinned.status) == (False, "unknown")


async def test_projects_take_turns_and_one_cannot_fill_the_queue():
    pool, gate, order = Pool(workers=1, queue=4, heavy_from=1), threading.Event(), []

    def work(name):
        assert gate.wait(30)
        order.append(name)

    names = ["a1", "a2", "a3", "a4", "a5", "a6", "b1", "b2", "b3"]
    runs = asyncio.gather(
        *(pool.run(1, work, name, project=name[0]) for name in names), return_exceptions=True
    )
    await eventually(lambda: pool.checks == 5)
    gate.set()
    refused = [name for name, error in zip(names, await runs, strict=True) if error]

    assert order == ["a1", "b1", "a2", "b2", "a3"]
    assert (refused, pool.checks) == (["a4", "a5", "a6", "b3"], 0)
    await pool.close()


@pytest.mark.parametrize("hold", [False, True])
async def test_heavy_work_is_bounded_and_another_project_still_gets_in(federation, gate, hold):
    lyon = await federation.site("lyon", pool_heavy_from=2, pool_queue=2)
    await lyon.offer(gpu=10, instances="ab")
    request = convert(lyon.request(**WISH, hold=hold), CheckRequest)

    def check(project):
        return asyncio.create_task(lyon.peer.checks.check(Caller(project, Role.USER), request))

    flood = [check("flood") for _ in range(5)]
    await eventually(lambda: sum(task.done() for task in flood) == 2)
    other = check("other")
    await eventually(lambda: sum(task.done() for task in flood) == 3)
    gate.set()

    assert (await other).available
    outcomes = await asyncio.gather(*flood, return_exceptions=True)
    assert [each.code for each in outcomes if isinstance(each, Unavailable)] == ["overloaded"] * 3
