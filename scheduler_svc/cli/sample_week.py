"""The demo's bookings: those of samples/bookings.yaml as written, and a week drawn from samples/week.yaml."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random
from typing import Any

from msgspec import Struct

from scheduler_svc.cli.documents import read_document
from scheduler_svc.cli.output import local_zone
from scheduler_svc.client import Client, DoesNotFit
from scheduler_svc.client.typed import read_time
from scheduler_svc.model.codec import convert
from scheduler_svc.model.names import peer_of
from scheduler_svc.model.quantities import Quantities

SAMPLES = Path(__file__).with_name("samples")

_SEED = 7
_WEEK_H = 6 * 24
_TRIES = 3
_FROM_HOME = 0.6
_PRIORITIES = (0, 0, 0, 10, 20, 40)


class Load(Struct, frozen=True):
    """The work that one resource gets."""

    count: int
    hours: list[float]
    names: list[str]
    demands: list[Quantities]
    spare: list[tuple[str, str]] = []


def book_week(clients: Mapping[str, Client], hour: datetime) -> None:
    """The files' times count from `hour`, the top of the present hour."""
    for peer_id, bookings in read_document(SAMPLES / "bookings.yaml").items():
        for booking in bookings:
            at = booking.get("at")
            clients[peer_id].book(
                booking.get("workflow") or _job(booking["name"], booking["on"], booking["demand"]),
                start=at if at in (None, "now") else read_time(at, hour, local_zone()),
                duration=booking.get("for"),
                priority=int(booking.get("priority", 0)),
                cron=booking.get("cron"),
                count=int(booking.get("count", 0)) or None,
            )
    random = Random(_SEED)
    loads = convert(read_document(SAMPLES / "week.yaml"), dict[str, Load], from_text=True)
    for resource, load in loads.items():
        spare = [(read_time(a, hour, local_zone()), read_time(b, hour, local_zone())) for a, b in load.spare]
        for start in _starts(random, hour, load.count):
            peer_id = peer_of(resource) if random.random() < _FROM_HOME else random.choice(list(clients))
            job = _job(random.choice(load.names), resource, random.choice(load.demands))
            length, priority = timedelta(hours=random.choice(load.hours)), random.choice(_PRIORITIES)
            _queue(clients[peer_id], job, start, length, priority, spare)


def _job(name: str, resource: str, demand: Quantities) -> dict[str, Any]:
    return {"name": name, "steps": [{"id": "main", "resource": resource, "demand": demand}]}


def _starts(random: Random, hour: datetime, count: int) -> Iterator[datetime]:
    """The first is now. People book the near days more than the far ones."""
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
