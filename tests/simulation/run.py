"""One seed: a storm of operations and faults, then healing, then the audit. For some, then a bad day."""

import asyncio
import traceback
from collections import Counter
from random import Random

from msgspec import Struct

from tests.simulation import at_rest, bills
from tests.simulation.bad_day import KINDS, BadDay
from tests.simulation.meddling import Meddler
from tests.simulation.mixes import MIXES
from tests.simulation.operators import Operators
from tests.simulation.pipelines import without_a_place
from tests.simulation.sites import furnish
from tests.simulation.trade import Traders
from tests.simulation.users import Users
from tests.simulation.weather import Weather
from tests.simulation.world import CHORES_EVERY_S, ORIGIN, PEERS, World

STORM_S = 25
VISITS = 10
MISHAPS, MOST_MISHAPS = ("crash", "partition", "outage", "leap"), 3
STUCK_AFTER_S = 1000


class Run(Struct, frozen=True):
    violations: list
    outcomes: Counter
    trace: list


def run(seed, day=None, mix="usual", until=None):
    """With a kind of bad `day`, the storm is left out. It ends early once the promise `until` is broken."""
    random = Random(seed)
    weather, skew_s = Weather(random), random.choice([0, 1, 4, 15])
    doubled = random.sample(PEERS, random.choice([1, 1, 2]))
    skews = {peer: [random.uniform(-skew_s, skew_s) for _ in range(1 + (peer in doubled))] for peer in PEERS}
    world = World(weather, skews)
    users = Users(world, MIXES[mix])
    with world.running():
        life = world.loop.create_task(asyncio.wait_for(_live(world, users, day), STUCK_AFTER_S))
        world.auditor.alarms[until] = life.cancel
        try:
            world.loop.run_until_complete(life)
        except asyncio.CancelledError:
            if all(each.promise != until for each in world.auditor.violations):
                raise
        except Exception:
            world.auditor.fail("no unexpected error", traceback.format_exc())
    users.outcomes += Counter({"pipeline mended": world.auditor.pipelines.mended})
    return Run(world.auditor.violations, users.outcomes, world.trace)


async def _live(world, users, day):
    await furnish(world, buffer_s=world.random.choice([0, 0, 10]))
    if not day:
        await _storm(world, users)
        await _audit(world, users)
    if day or (not world.auditor.violations and world.random.random() < users.mix.bad_days):
        await BadDay(users).live(day or world.random.choice(list(KINDS)))


async def _audit(world, users):
    await world.settle(at_rest.disagreements, at_rest.stale_caches, bills.undelivered, without_a_place)
    found = await bills.unequal_bills(world, ORIGIN + users.lead_s) if users.pay else []
    world.leap(3600)
    await world.settle(at_rest.disagreements, at_rest.leftovers, _unpublished, without_a_place)
    if users.pay:
        found += await bills.unequal_bills(world, ORIGIN + users.lead_s) + await bills.wrong_prices(world)
    for violation in found + await users.broken_promises() + await at_rest.lost_events(world):
        world.auditor.fail(*violation)


async def _storm(world, users):
    random, operators, traders = world.random, Operators(users), Traders(users)
    if users.pay:
        await traders.open_shops()
    if random.random() < users.mix.rationed:
        await operators.ration()
    world.weather.worsen(users.mix.faults)

    async def sometime(work, *arguments, within_s=STORM_S):
        await asyncio.sleep(random.uniform(0, within_s))
        await work(*arguments)

    chores = [asyncio.create_task(_do_chores(replica)) for replica in world.replicas]
    async with asyncio.TaskGroup() as storm:
        storm.create_task(Meddler(users, operators).meddle(STORM_S + 5))
        for number in range(VISITS):
            storm.create_task(sometime(users.visit, f"visit-{number}", within_s=users.mix.rush_s or STORM_S))
        for _ in range(users.mix.acts):
            storm.create_task(sometime(operators.act))
        for _ in range(users.mix.deals * users.pay):
            storm.create_task(sometime(traders.act))
        for kind in users.mix.mishaps or random.choices(MISHAPS, k=random.randint(0, MOST_MISHAPS)):
            storm.create_task(sometime(_mishap, world, kind))
        await asyncio.sleep(STORM_S + 5)
        world.weather.clear()
    for task in chores:
        task.cancel()
    while not all(replica.peer for replica in world.replicas):  # noqa: ASYNC110 (the wait is virtual)
        await asyncio.sleep(1)


async def _do_chores(replica):
    random = replica.world.random
    while True:
        await asyncio.sleep(random.uniform(0.5, 1.5) * CHORES_EVERY_S)
        replica.do_chores()


async def _mishap(world, kind):
    random = world.random
    replica = random.choice(world.replicas)
    if kind == "crash":
        replica.crash()
    elif kind == "leap":
        world.leap(random.choice([10, 40, 70, 200]))
    else:
        struck = [each for each in world.replicas if each.peer_id == replica.peer_id]
        struck, seconds = random.choice([struck, [replica]]), random.uniform(1, 15)
        world.note(" and ".join(each.name for each in struck), f"{kind} for {seconds:.1f} s")
        for each in struck:
            each.bus.cut_off, each.store.down = kind == "partition", kind == "outage"
        await asyncio.sleep(seconds)
        for each in struck:
            each.bus.cut_off = each.store.down = False


def _unpublished(world):
    for peer, books in world.auditor.books.items():
        if books.events:
            yield "no event is lost", f"{peer} has yet to publish {len(books.events)}"
