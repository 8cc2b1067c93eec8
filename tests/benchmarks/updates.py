"""The cost of one planner update in a cache, from its JSON on, against the planner's size."""

import random
from statistics import median
from time import perf_counter

from msgspec import structs

from scheduler_svc.federation.cache import CachedPlanner
from scheduler_svc.model.codec import decode
from scheduler_svc.model.feed import Delta, PlannerUpdate, read_update
from tests.benchmarks.calendar import BEGINS, SPARE, Calendar
from tests.benchmarks.figure import Figure
from tests.benchmarks.rig import update


def run(sizes=(1_000, 10_000, 100_000), updates=1_000, rounds=5):
    caches = {size: _cache(Calendar(size, max(sizes)), updates) for size in sizes}
    costs = [{size: _apply(*each) for size, each in caches.items()} for _ in range(rounds)]
    for size in sizes:
        work = f"Planner update, {size:,} bookings"
        yield Figure(work, median(each[size] for each in costs) * 1e6, "µs", curve=("update", size))
    growth = median(each[sizes[-1]] / each[sizes[-2]] for each in costs)
    yield Figure(f"{work}: cost / cost at {sizes[-2]:,}", growth, "x", at_most=3)


def _cache(calendar, updates):
    """A filled cache, and deltas that add bookings all over its calendar and then remove them."""
    cached, rng = CachedPlanner("p"), random.Random(0)
    cached.receive(PlannerUpdate(peer_id="p", epoch="e", seq=0, full=True), calendar.delta(), 0)
    deltas = []
    for number in range(updates // 2):
        start, name = rng.randrange(BEGINS, calendar.ends), f"new{number}"
        booking = structs.replace(
            calendar.bookings[0], id=name, group=name, start=start, end=start + 3600, demand=SPARE
        )
        deltas += [Delta(bookings={name: booking}), Delta(bookings={name: None})]
    return cached, deltas[::2] + deltas[1::2]


def _apply(cached, deltas):
    """The mean, so that the occasional rebuilding of a block counts."""
    messages = [update("p", seq, delta) for seq, delta in enumerate(deltas, start=cached.seq + 1)]
    before, seq, began = len(cached.planner.bookings), cached.seq, perf_counter()
    for message in messages:
        received = decode(message, PlannerUpdate)
        cached.receive(received, read_update(received), 0)
    took = perf_counter() - began
    assert (cached.seq, len(cached.planner.bookings)) == (seq + len(deltas), before)
    return took / len(deltas)
