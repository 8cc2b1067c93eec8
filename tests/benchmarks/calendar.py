"""A full calendar in four dimensions, and the plain scan that fast answers are held against."""

import random
import time
from functools import cache

import numpy as np
from msgspec import structs

from scheduler_svc.model.feed import Delta
from scheduler_svc.model.resource import Offer
from tests.benchmarks import backlog

GIB = 2**30
SPARE = {"cpu": 4_000, "memory": 16 * GIB, "gpu": 1, "storage": 40 * GIB}  # free at all times
CAPACITY = {"cpu": 104_000, "memory": 416 * GIB, "gpu": 26, "storage": 1040 * GIB}
BEGINS = int(time.time()) // 3600 * 3600 + 86_400


@cache
def _packed(count):
    return backlog.ragged(backlog.pack(backlog.jobs()[1], count))


class Calendar:
    """The first `size` bookings of the ragged backlog. Each takes the other dimensions by its cores."""

    def __init__(self, size, largest=0):
        rng = random.Random(0)
        self.bookings = [
            structs.replace(
                each,
                start=BEGINS + each.start,
                end=BEGINS + each.end,
                demand={
                    "cpu": (cores := each.demand["cpu"]) * 1000,
                    "memory": cores * rng.randint(1, 4) * GIB,
                    "gpu": cores // 4 * rng.randint(0, 1),
                    "storage": cores * rng.randint(1, 10) * GIB,
                },
            )
            for each in _packed(max(size, largest))[:size]
        ]
        self.ends = max(each.end for each in self.bookings)
        self.offers = {"cpu": Offer(capacities={"sp2": CAPACITY})}
        edges = np.array([(each.start, each.end) for each in self.bookings]).T.ravel()
        amounts = np.array([list(each.demand.values()) for each in self.bookings])
        self._times, at = np.unique(edges, return_inverse=True)
        changes = np.zeros((len(self._times), len(CAPACITY)), np.int64)
        np.add.at(changes, at, np.concatenate([amounts, -amounts]))
        self._used = changes.cumsum(axis=0)[:-1]

    def delta(self):
        return Delta(offers=self.offers, bookings={each.id: each for each in self.bookings})

    def shortages(self, demand):
        """The starts and ends of the stretches in which this demand has no room."""
        limits = [CAPACITY[name] - demand.get(name, 0) for name in CAPACITY]
        short = (self._used > limits).any(axis=1)
        return self._times[:-1][short], self._times[1:][short]

    def earliest(self, demand, start, length):
        closes, opens = self.shortages(demand)
        opens, closes = np.maximum(np.append(0, opens), start), np.append(closes, 2**60)
        return int(opens[opens + length <= closes][0])
