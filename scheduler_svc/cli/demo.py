"""`demo`: three peers in one process, filled through their HTTP API from the files in samples/."""

import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack, ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Struct
from typer import Option

from scheduler_svc.cli.apply import apply_site, read_site
from scheduler_svc.cli.output import local_zone, say
from scheduler_svc.client import Client, DoesNotFit
from scheduler_svc.client.typed import read_time
from scheduler_svc.importers.documents import read_document
from scheduler_svc.model.backend import BackendKind
from scheduler_svc.model.codec import convert
from scheduler_svc.model.names import peer_of
from scheduler_svc.model.quantities import Quantities
from scheduler_svc.model.ranges import expand
from scheduler_svc.settings import Settings

if TYPE_CHECKING:
    from scheduler_svc.peer import Peer

PEERS = ("lyon", "paris", "geneva")

_DEFAULT_PORT = Settings().port

SAMPLES = Path(__file__).with_name("samples")
_SEED = 7
_WEEK_H = 6 * 24
_TRIES = 3
_FROM_HOME = 0.6
_PRIORITIES = (0, 0, 0, 10, 20, 40)


def demo(
    port: Annotated[
        int, Option(min=1, max=2**16 - len(PEERS), metavar="N", help="The first of three ports.")
    ] = _DEFAULT_PORT,
) -> None:
    """Run three peers with sample data, in memory.

    They are lyon, paris and geneva, on three ports in a row. Paris has a cluster of 64 GPU nodes, and all
    have a week of bookings.
    """
    from scheduler_svc import app

    app.run(_run(port), log_level="warning")


async def _run(first_port: int) -> None:
    import asyncio

    from scheduler_svc import app
    from scheduler_svc.bus.local import LocalNetwork

    network, urls, running = LocalNetwork(), {}, []
    async with AsyncExitStack() as peers:
        for port, peer_id in enumerate(PEERS, start=first_port):
            settings = Settings(peer_id=peer_id, port=port, store="sqlite::memory:", bandwidth="1.25GB")
            running.append(
                await peers.enter_async_context(app.running(settings, network=network, filling=True))
            )
            urls[peer_id] = f"http://{settings.host}:{port}"
        stopped = asyncio.create_task(app.stopped())
        hour = datetime.now(local_zone()).replace(minute=0, second=0, microsecond=0).astimezone(UTC)
        with _simulated_slurm(running[0], hour):
            await asyncio.to_thread(_fill, urls, hour)
        for peer in running:
            peer.filling = False
        _welcome(urls, first_port)
        await stopped


@contextmanager
def _simulated_slurm(peer: "Peer", hour: datetime) -> Iterator[None]:
    """Connects the cluster of samples/slurm.yaml. Its jobs start after the block, so one meets a booking."""
    from scheduler_svc.backends.enforcement.cluster import Busy
    from scheduler_svc.backends.enforcement.simulated import SimulatedCluster

    sample = read_document(SAMPLES / "slurm.yaml")
    cluster = SimulatedCluster(expand(sample["nodes"], "nodes"))
    peer.backends.enforcers[BackendKind.SLURM].cluster = cluster
    yield
    for job in sample["jobs"]:
        start, end = (int(read_time(job[each], hour, local_zone()).timestamp()) for each in ("start", "end"))
        nodes = expand(job["nodes"], "nodes")
        cluster.busy += [Busy(what=job["what"], node=node, start=start, end=end) for node in nodes]
    for reconciler in peer.backends.reconcilers:
        reconciler.wake()


def _fill(urls: dict[str, str], hour: datetime) -> None:
    with ExitStack() as stack:
        clients = {
            peer_id: stack.enter_context(Client(url, token="", project="")) for peer_id, url in urls.items()
        }
        for peer_id, client in clients.items():
            apply_site(client, read_site(SAMPLES / f"{peer_id}.yaml", hour))
        book_week(clients, hour)


def _welcome(urls: dict[str, str], first_port: int) -> None:
    tomorrow = datetime.now(UTC).astimezone(local_zone()).date() + timedelta(days=1)
    crowded = f"--on paris/gpu --gpu 4 --at '{tomorrow} 09:40' --for 2h"
    nodes = f"--on paris/hpc --nodes 4 --where gpu_model=h100 --same rack --at '{tomorrow} 09:00' --for 3d"
    suggestions = {
        "See what the sites offer": "list resources",
        "Book four H100 nodes in one rack, as soon as they are free": f"book {nodes} --soonest",
        "Ask for GPUs that are taken, and learn when they are free": f"check {crowded}",
        "Book them at the first time that fits": f"book {crowded} --soonest",
        "Book a workflow on two sites at once": "book train --soonest",
        "See what is booked": "list",
    }
    by_default = first_port == _DEFAULT_PORT and "SCHEDULER_URL" not in os.environ
    where = "" if by_default else f" --url {urls[PEERS[0]]}"
    say(f"Open {urls[PEERS[0]]} in a browser, for the timeline and for booking.")
    say()
    say("Three peers are running, in memory. Each serves its own pages:")
    for peer_id, url in urls.items():
        say(f"  {peer_id:<7} {url}")
    say()
    say("Or try these in another terminal:")
    for purpose, command in suggestions.items():
        say(f"  # {purpose}")
        say(f"  {_program()} {command}{where}")
    say()
    say("Ctrl-C stops the demo.")


def _program() -> str:
    """The command that runs this program, as a full path: another terminal may have another PATH."""
    script = Path(sys.argv[0]).absolute()
    return shlex.join(
        [str(script)] if script.stem == "scheduler-svc" else [sys.executable, "-m", "scheduler_svc"]
    )


class _SampleWork(Struct, frozen=True):
    """The work that one resource gets."""

    count: int
    hours: list[float]
    names: list[str]
    demands: list[Quantities]
    nodes: list[int] = []
    spare: list[tuple[str, str]] = []


def book_week(clients: Mapping[str, Client], hour: datetime) -> None:
    """Book samples/bookings.yaml as written, and a random week drawn from samples/week.yaml.

    The files' times count from `hour`, the start of the current hour.
    """
    for peer_id, bookings in read_document(SAMPLES / "bookings.yaml").items():
        for booking in bookings:
            at, until = booking.get("at"), booking.get("until")
            counts = {name: int(booking[name]) for name in ("nodes", "copies") if name in booking}
            clients[peer_id].book(
                booking.get("workflow")
                or _job(
                    booking["name"],
                    booking["on"],
                    booking["demand"],
                    where=booking.get("where", {}),
                    **counts,
                ),
                start=at if at in (None, "now") else read_time(at, hour, local_zone()),
                end=until and read_time(until, hour, local_zone()),
                duration=booking.get("for"),
                priority=int(booking.get("priority", 0)),
                cron=booking.get("cron"),
                count=int(booking.get("count", 0)) or None,
            )
    random = Random(_SEED)
    loads = convert(read_document(SAMPLES / "week.yaml"), dict[str, _SampleWork], from_text=True)
    for resource, load in loads.items():
        spare = [(read_time(a, hour, local_zone()), read_time(b, hour, local_zone())) for a, b in load.spare]
        for start in _starts(random, hour, load.count):
            at_home = load.nodes or random.random() < _FROM_HOME  # a guest's quota is less than a few nodes
            peer_id = peer_of(resource) if at_home else random.choice(list(clients))
            size = {"nodes": random.choice(load.nodes)} if load.nodes else {}
            job = _job(random.choice(load.names), resource, random.choice(load.demands), **size)
            length, priority = timedelta(hours=random.choice(load.hours)), random.choice(_PRIORITIES)
            _queue(clients[peer_id], job, start, length, priority, spare)


def _job(name: str, resource: str, demand: Quantities, **selector: object) -> dict[str, Any]:
    return {"name": name, "steps": [{"id": "main", "resource": resource, "demand": demand, **selector}]}


def _starts(random: Random, hour: datetime, count: int) -> Iterator[datetime]:
    """Start times, beginning with now, and denser in the near days than in the far ones."""
    yield datetime.now(UTC)
    for number in range(1, count):
        hours = _WEEK_H * ((number + random.random()) / count) ** 1.5
        yield hour + timedelta(hours=1 + round(hours * 2) / 2)


def _queue(
    client: Client,
    job: dict[str, Any],
    start: datetime,
    length: timedelta,
    priority: int,
    spare: list[tuple[datetime, datetime]],
) -> None:
    """Book as a user would: told that it is busy, they take the earliest start, or in the end give up."""
    for _ in range(_TRIES):
        for since, until in spare:
            if start < until and since < start + length:
                start = until
        try:
            client.book(job, start=start, duration=length, priority=priority)
        except DoesNotFit as refusal:
            if not refusal.result.earliest_start:
                raise
            start = refusal.result.earliest_start
        else:
            return
