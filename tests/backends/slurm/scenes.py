"""Words for tests in real time. Times are seconds from now."""

import time
from datetime import UTC, datetime

from tests.servers.slurm import USER
from tests.sites import path_of, step
from tests.waiting import until

HOUR = 3600


def after(seconds):
    return datetime.fromtimestamp(int(time.time()) + seconds, UTC).isoformat()


def wish(on="main", *, start=HOUR, length=HOUR, nodes=1, instance=None, **demand):
    """The fields of a check."""
    steps = [step(f"lyon/{on}", demand, id="job", nodes=nodes)]
    chosen = {"selected_instances": {f"lyon/{on}": instance}} if instance else {}
    return {"steps": steps, "start": after(start), "end": after(start + length), **chosen}


def name_of(scheduling):
    return scheduling.bookings[-1].access["slurm_reservation"]


async def patch(site, scheduling, expect=200, **fields):
    reply = await site.call("PATCH", path_of(scheduling), fields, expect=expect)
    await site.federation.work()
    return reply


async def standing(site, scheduling):
    bookings = (await site.get(scheduling)).bookings
    return [
        (each.instance, each.enforcement, each.enforcement_detail) for each in bookings if each.enforcement
    ]


def running(slurm, *options, **more):
    job = slurm.submit(*options, **more)
    until(lambda: slurm.job(job) == "RUNNING")
    return job


def running_in(slurm, scheduling, *options):
    return running(slurm, f"--reservation={name_of(scheduling)}", *options, user=USER)


def reserve_by_hand(slurm, name, *fields):
    slurm.run("scontrol", "create", "reservation", f"ReservationName={name}", "Users=root", *fields)
