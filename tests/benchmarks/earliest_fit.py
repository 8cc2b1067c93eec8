"""Earliest fit in a dense backlog, beside a plain scan of all bookings at each 15-minute step.

15 jobs of the trace are asked from the start of the backlog, on skyline blocks that have not seen their
amounts. A block remembers those, so a repeated query in one dimension takes about 35 microseconds. A whole
scan takes minutes, so about 20 steps are timed, and their median is multiplied up. Against two full scans at
10,000 bookings, that was 10% and 18% too high.
"""

import random
from itertools import accumulate
from statistics import fmean, median
from time import perf_counter

import numpy as np

from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning.fit import DemandProfile, earliest
from scheduler_svc.planning.instance import InstancePlanner
from scheduler_svc.planning.profile import footprint
from tests.benchmarks.backlog import CORES, jobs, pack, ragged
from tests.benchmarks.calendar import BEGINS, CAPACITY, GIB, Calendar
from tests.benchmarks.figure import Figure

STEP_S = 900
HORIZON_S = 5 * 3600
TARGETS = {100_000: 1000}


def run(sizes=(1_000, 10_000, 100_000), queries=15, sampled_steps=20):
    load, asked = jobs()
    backlog = pack(asked, max(sizes))
    wishes = random.Random(0).sample(asked, queries)
    cases = [(backlog[:size], "dense") for size in sizes] + [(ragged(backlog), "ragged")]
    for bookings, shape in cases:
        size = len(bookings)
        work = f"Earliest fit, {size:,} {load} bookings, {shape}"
        first, repeated, scan, near, near_scan = zip(*_measure(bookings, wishes, sampled_steps), strict=True)
        yield Figure(f"{work}: first query", fmean(first) * 1e6, "µs")
        yield Figure(f"{work}: repeated query", fmean(repeated) * 1e6, "µs")
        yield Figure(f"{work}: plain scan (extrapolated)", fmean(scan) * 1e3, "ms")
        gains = [theirs / ours for theirs, ours in zip(scan, first, strict=True)]
        yield Figure(f"{work}: scan / first query, least", min(gains), "x", TARGETS.get(size))
        yield Figure(f"{work}: next 5 h only, first query", fmean(near) * 1e6, "µs")
        yield Figure(f"{work}: next 5 h only, plain scan", fmean(near_scan) * 1e3, "ms")
        yield Figure(f"{work}: next 5 h only, scan / first query", sum(near_scan) / sum(near), "x")
    yield from _four_dimensions(Calendar(max(sizes)), wishes, sampled_steps)


def _four_dimensions(calendar, wishes, sampled_steps):
    """First queries on the calendar that the checks over HTTP use. The scan reads one dimension only."""
    planner = InstancePlanner("sp2")
    planner.reshape(CAPACITY, 0)
    planner.update([], calendar.bookings)
    spans = [(booking.start, booking.end, booking.demand["cpu"] // 1000) for booking in calendar.bookings]
    step = median(_timed(_scan, spans, 1, 3600, BEGINS + STEP_S * n)[0] for n in range(sampled_steps))
    times, scans = [], []
    for cores, length in wishes:
        cores += 4  # which are always free
        demand = {
            "cpu": cores * 1000,
            "memory": cores * 3 * GIB,
            "gpu": cores // 4,
            "storage": cores * 8 * GIB,
        }
        took, found = _timed(
            earliest, _forgetful(planner.free), DemandProfile(footprint([(0, length, demand)])), BEGINS
        )
        assert found == calendar.earliest(demand, BEGINS, length), (demand, length)
        times.append(took)
        scans.append(step * ((found - BEGINS) // STEP_S + 1))
    work = f"Earliest fit, {len(spans):,} bookings, four dimensions"
    yield Figure(f"{work}: first query", fmean(times) * 1e6, "µs")
    yield Figure(
        f"{work}: plain scan (extrapolated) / first query",
        sum(scans) / sum(times),
        "x",
        TARGETS.get(len(spans)),
    )


def _measure(bookings, wishes, sampled_steps):
    """For each wish, the seconds for a first query, a repeated one and the scan; then within the horizon."""
    planner = InstancePlanner("sp2")
    planner.reshape({"cpu": CORES}, 0)
    planner.update([], bookings)
    spans = [(booking.start, booking.end, booking.demand["cpu"]) for booking in bookings]
    for cores, length in wishes:
        room = _forgetful(planner.free)
        need = DemandProfile(footprint([(0, length, {"cpu": cores})]))
        first, found = _timed(earliest, room, need, 0)
        repeated = median(_timed(earliest, room, need, 0)[0] for _ in range(9))

        exact, slot = _swept(spans, cores, length)
        assert found == exact, (cores, length, found, exact)
        assert _scan(spans, cores, length, found)
        assert slot == _first_slot(room, need), (cores, length, slot)

        # A whole scan takes minutes. Each step reads every booking, so a sample of steps gives its cost.
        steps = range(0, slot + 1, STEP_S)
        sample = steps[:: -max(len(steps) // sampled_steps, 1)]
        costs, answers = zip(*(_timed(_scan, spans, cores, length, start) for start in sample), strict=True)
        assert list(answers) == [start == slot for start in sample]

        near, near_slot = _timed(_first_slot, _forgetful(room), need, HORIZON_S - 1)
        near_scan, scanned = _timed(_scan_horizon, spans, cores, length)
        assert near_slot == scanned, (cores, length, near_slot, scanned)
        yield first, repeated, median(costs) * len(steps), near, near_scan


def _forgetful(room):
    """The same room in new blocks, which remember no amounts: a change of nothing over all time."""
    return room.plus(dict.fromkeys(room.skylines, [(0, FOREVER, 0)] * 9))


def _timed(function, *arguments):
    began = perf_counter()
    result = function(*arguments)
    return perf_counter() - began, result


def _scan(spans, cores, length, start):
    """One step of the baseline: whether the bookings that overlap the window leave room."""
    end = start + length
    overlapping = [span for span in spans if span[0] < end and start < span[1]]
    changes = sorted(change for a, b, amount in overlapping for change in ((a, amount), (b, -amount)))
    return max(accumulate(amount for _, amount in changes), default=0) + cores <= CORES


def _scan_horizon(spans, cores, length):
    return next(
        (start for start in range(0, HORIZON_S, STEP_S) if _scan(spans, cores, length, start)), FOREVER
    )


def _first_slot(room, need, latest=FOREVER - 1):
    found = earliest(room, need, 0, latest)
    while found <= latest and (past := found % STEP_S):
        found = earliest(room, need, found - past + STEP_S, latest)
    return found


def _swept(spans, cores, length):
    """The exact first fit and the first on the grid, from one sweep that uses no skyline."""
    starts, ends, amounts = np.array(spans).T
    times, at = np.unique(np.concatenate([starts, ends]), return_inverse=True)
    short = np.bincount(at, np.concatenate([amounts, -amounts])).cumsum()[:-1] + cores > CORES
    opens, closes = np.append(0, times[1:][short]), np.append(times[:-1][short], FOREVER)
    slots = -(-opens // STEP_S) * STEP_S
    return int(opens[opens + length <= closes][0]), int(slots[slots + length <= closes][0])
