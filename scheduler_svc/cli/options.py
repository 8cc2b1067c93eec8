"""What all client commands share: their options, and the client that these lead to."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Annotated

import typer

from scheduler_svc.cli.outcome import reporting
from scheduler_svc.cli.output import local_zone
from scheduler_svc.client import Client, Invalid
from scheduler_svc.client.typed import read_time

Url = Annotated[
    str | None,
    typer.Option(
        "--url", metavar="URL", help="The peer to ask. Default: SCHEDULER_URL, else port 8700 here."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, with times in UTC.")]


@contextmanager
def connected(url: str | None, as_json: bool) -> Iterator[Client]:
    with reporting(as_json), Client(url) as client:
        yield client


@contextmanager
def blaming(option: str) -> Iterator[None]:
    """Make a bad value a usage error that names its option."""
    try:
        yield
    except Invalid as problem:
        raise typer.BadParameter(problem.detail, param_hint=option) from None


def typed_time(text: str | None, option: str, after: datetime | None = None) -> datetime | None:
    with blaming(option):
        return None if text is None else read_time(text, datetime.now(UTC), local_zone(), after)
