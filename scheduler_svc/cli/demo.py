"""`demo`: three peers in one process, filled through their HTTP API from the files in samples/."""

import os
import shlex
import sys
from contextlib import AsyncExitStack, ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

from typer import Option

from scheduler_svc.cli.apply import apply_site
from scheduler_svc.cli.output import local_zone, say
from scheduler_svc.cli.sample_week import SAMPLES, book_week
from scheduler_svc.cli.site import read_site
from scheduler_svc.client import Client
from scheduler_svc.settings import Settings

PEERS = ("lyon", "paris", "geneva")

_DEFAULT_PORT = Settings().port


def demo(
    port: Annotated[
        int, Option(min=1, max=2**16 - len(PEERS), metavar="N", help="The first of three ports.")
    ] = _DEFAULT_PORT,
) -> None:
    """Run three peers with sample data, in memory."""
    from scheduler_svc import app

    app.run(_run(port), log_level="warning")


async def _run(first_port: int) -> None:
    import asyncio

    from scheduler_svc import app
    from scheduler_svc.bus.local import LocalNetwork

    network, urls = LocalNetwork(), {}
    async with AsyncExitStack() as peers:
        for port, peer_id in enumerate(PEERS, start=first_port):
            settings = Settings(peer_id=peer_id, port=port, store="sqlite::memory:")
            await peers.enter_async_context(app.running(settings, network=network))
            urls[peer_id] = f"http://{settings.host}:{port}"
        stopped = asyncio.create_task(app.stopped())
        await asyncio.to_thread(_fill, urls)
        _welcome(urls, first_port)
        await stopped


def _fill(urls: dict[str, str]) -> None:
    hour = datetime.now(local_zone()).replace(minute=0, second=0, microsecond=0).astimezone(UTC)
    with ExitStack() as stack:
        clients = {peer_id: stack.enter_context(Client(url, token="")) for peer_id, url in urls.items()}
        for peer_id, client in clients.items():
            apply_site(client, read_site(SAMPLES / f"{peer_id}.yaml", hour))
        book_week(clients, hour)


def _welcome(urls: dict[str, str], first_port: int) -> None:
    tomorrow = datetime.now(UTC).astimezone(local_zone()).date() + timedelta(days=1)
    crowded = f"--on paris/gpu --gpu 4 --at '{tomorrow} 09:40' --for 2h"
    suggestions = {
        "See what the sites offer": "list resources",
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
    """By its whole path, since another terminal may have another PATH and directory."""
    script = Path(sys.argv[0]).absolute()
    return shlex.join(
        [str(script)] if script.stem == "scheduler-svc" else [sys.executable, "-m", "scheduler_svc"]
    )
