"""A round over bookings that have not changed, on a real Slurm, Kubernetes and Nomad.

Calls are Slurm's commands or HTTP requests. CPU time is the service's and its commands', not the servers'.

It is the median of five rounds. The bookings are of one core, in the future, on one node, and Nomad holds one
worker for them all. Kubernetes' nodes and pods are read 500 at a time, so a larger cluster adds calls.
"""

import asyncio
import os
import resource
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import httpx

from scheduler_svc import app
from scheduler_svc.backends.reconciler import ROUND_EVERY_S
from scheduler_svc.backends.slurm.commands import Commands
from scheduler_svc.model.time import spell_time
from tests.backends.nomad.builders import DASK, provisioner
from tests.backends.rig import Wire
from tests.benchmarks.figure import Figure
from tests.servers.kubernetes import control_plane
from tests.servers.nomad import nomad_cluster
from tests.servers.programs import Missing, kubernetes_programs
from tests.servers.slurm import USER, slurm_cluster, slurm_files
from tests.sites import Federation
from tests.waiting import eventually

DAY_S = 86_400
AT_ONCE = 50
PATIENCE_S = 300


@contextmanager
def _slurm():
    with slurm_cluster(slurm_files()) as server, patch.dict(os.environ, server.env):
        server.reset()
        yield {"slurm": True}


@contextmanager
def _kubernetes():
    kubernetes_programs()
    with control_plane() as server:
        server.add_node("n1")
        yield server.settings


@contextmanager
def _nomad():
    with nomad_cluster() as servers, servers.namespace() as namespace:
        yield namespace.settings


SERVERS = {"slurm": _slurm, "kubernetes": _kubernetes, "nomad": _nomad}


def run(sizes=(100, 1_000), rounds=5):
    for kind, server in SERVERS.items():
        try:
            with server() as settings:
                yield from measure(kind, settings, sizes, rounds)
        except Missing as error:
            if os.environ.get("CI"):
                raise
            print(f"Skipping {kind}: {error}", file=sys.stderr)


def measure(kind, settings, sizes, rounds):
    found = []
    with tempfile.TemporaryDirectory() as folder, _counting() as wire:
        app.run(_grow(Federation(Path(folder)), kind, settings, wire, sizes, rounds, found), "warning")
    for size, (calls, writes, entries, cpu_s) in zip(sizes, found, strict=True):
        work = f"{kind.title()}, a round over {size:,} unchanged bookings"
        yield Figure(f"{work}: calls", max(calls), "", at_most=max(found[0][0]) if size > sizes[0] else None)
        yield Figure("The same: writes to the back end", sum(writes), "", at_most=0)
        yield Figure("The same: entries in the ledger", sum(entries), "", at_most=0)
        yield Figure("The same: CPU time", statistics.median(cpu_s) * 1000, "ms")


@contextmanager
def _counting():
    wire, command, request = Wire(), Commands.run, httpx.AsyncHTTPTransport.handle_async_request

    async def counted_command(self, program, *arguments):
        wire.carry(write=program != "squeue" and "show" not in arguments)
        return await command(self, program, *arguments)

    async def counted_request(self, sent):
        wire.carry(write=sent.method != "GET")
        return await request(self, sent)

    with (
        patch.object(Commands, "run", counted_command),
        patch.object(httpx.AsyncHTTPTransport, "handle_async_request", counted_request),
    ):
        yield wire


async def _grow(federation, kind, settings, wire, sizes, rounds, found):
    federation.clock.now = first = int(time.time())  # Slurm refuses what is in its past
    try:
        site = await federation.site("lyon", **settings)
        await _offer(site, kind)
        (reconciler,) = (each for each in site.peer.backends.reconcilers if each.backend.in_use)
        for had, size in zip((0, *sizes), sizes, strict=False):
            starts = [first + DAY_S + 600 * number for number in range(had, size)]
            for at in range(0, len(starts), AT_ONCE):
                await asyncio.gather(*(_book(site, start) for start in starts[at : at + AT_ONCE]))
            await eventually(lambda size=size: _is_settled(site, kind, size), PATIENCE_S)
            assert wire.writes >= (1 if kind == "nomad" else size)
            found.append(
                list(zip(*[await _round(site, reconciler, wire) for _ in range(rounds)], strict=True))
            )
    finally:
        await federation.close()


async def _offer(site, kind):
    """Nomad holds no booking. A provisioner keeps the one worker that their peak asks for."""
    if kind == "nomad":
        await site.offer(instances=["n1"], cpu=8)
        await site.put(DASK, **provisioner(resource="pool", lead_s=30 * DAY_S, cores_per_job=1))
    else:
        grants = {"peer:lyon": {"users": [USER]}}
        await site.offer(instances=["n1"], cpu=8, backend={"kind": kind, "grants": grants})


async def _book(site, start):
    await site.book(cpu=1, start=spell_time(start), duration_s=300)


async def _is_settled(site, kind, size):
    await site.federation.work()
    (view,), bookings = await site.items("/v1/backends"), await site.bookings()
    assert len(bookings) == size
    if not view["reachable"] or view.get("differences"):
        return False
    if kind == "nomad":
        return (await site.call("GET", DASK))["stats"]["running_jobs"] == 1
    return all(each["enforcement"] == "enforced" for each in bookings)


async def _round(site, reconciler, wire):
    """Its calls, writes, log entries and CPU seconds. It comes as long after the last as a regular one."""

    def counters():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu_s = time.process_time() + children.ru_utime + children.ru_stime
        return wire.calls, wire.writes, site.peer.ledger.seq, cpu_s

    site.federation.clock.now += ROUND_EVERY_S
    await site.peer.lease.renew()
    await site.peer.background.wait()
    before = counters()
    await reconciler.run()
    after, view = counters(), reconciler.view()
    assert (view.leads, view.reachable, view.differences) == (True, True, [])
    return [new - old for old, new in zip(before, after, strict=True)]
