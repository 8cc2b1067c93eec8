"""A dense backlog of bookings on one instance, from the KTH trace or else from a generated load.

The trace's 28,481 usable jobs are repeated to reach the size. Each books its cores and time at its earliest
fit on 100 cores, and 100,000 of them merge to a skyline of 4,008 steps. In a *ragged* backlog, each ends up
to 59 s early, which leaves 147,926 steps.
"""

import gzip
import os
import random
from pathlib import Path

from msgspec import structs

from scheduler_svc.model.booking import Booking
from scheduler_svc.planning.skyline import Skyline

CORES = 100
TRACE = "data/swf/KTH-SP2-1996.swf.gz"


def data_file(name):
    """Its path, or None if it is absent."""
    path = Path(__file__).resolve().parents[2] / os.environ.get("SCHEDULER_TEST_DATA", "../shared") / name
    return path if path.exists() else None


def jobs():
    """The name of the load, and the cores and seconds that each of its jobs asks for."""
    if not (path := data_file(TRACE)):
        rng = random.Random(0)
        return "generated", [(2 ** rng.randrange(7), int(60 * 3600 ** rng.random())) for _ in range(30_000)]
    with gzip.open(path, "rt") as lines:
        rows = [[int(field) for field in line.split()] for line in lines if not line.startswith(";")]
    asked = [(row[7] if row[7] > 0 else row[4], row[8]) for row in rows if row[3] > 0]
    return "KTH", [(cores, length) for cores, length in asked if 0 < cores <= CORES and length > 0]


def pack(asked, count):
    """Book `count` jobs, repeating them as needed, each at its earliest fit from time 0."""
    free, bookings = Skyline.flat(CORES), []
    not_before = {}  # free capacity only shrinks, so a job cannot start before the last one like it
    for number in range(count):
        cores, length = job = asked[number % len(asked)]
        start = not_before[job] = free.earliest(cores, not_before.get(job, 0), length)
        free = free.plus([(start, start + length, -cores)])
        name = str(number)
        bookings.append(
            Booking(
                id=name,
                group=name,
                resource_id="cpu",
                instance="sp2",
                start=start,
                end=start + length,
                demand={"cpu": cores},
            )
        )
    return bookings


def ragged(bookings):
    """Each booking ends under a minute early, so that a full instance no longer merges into a few steps."""
    rng = random.Random(0)
    return [structs.replace(each, end=max(each.end - rng.randrange(60), each.start + 1)) for each in bookings]
