"""Names, metadata and reasons as flags, and who did what as text."""

from collections.abc import Sequence
from typing import Annotated

from typer import Option

from scheduler_svc.cli.options import as_usage_error, typed_verbatim
from scheduler_svc.cli.output import moment, print_table, say
from scheduler_svc.model.check import CheckRequest
from scheduler_svc.model.codec import convert
from scheduler_svc.model.events import News
from scheduler_svc.model.scheduling import Change, SchedulingView

Reason = Annotated[str | None, Option(metavar="TEXT", help="Why. It is kept, with who you are.")]
Name = Annotated[str | None, Option(metavar="TEXT", help="A title. Default: the workflow's name.")]
Meta = Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="Text of your own, to find it by.")]


def typed_metadata(texts: Sequence[str] | None) -> dict[str, str] | None:
    metadata = typed_verbatim(texts, "--meta", "KEY=VALUE")
    with as_usage_error("--meta"):
        return convert({"metadata": metadata or None}, CheckRequest).metadata


def other_party(change: Change | News, project: str | None, user: str | None) -> str | None:
    """Who did it, unless that is the project itself, on a scheduling that has no user."""
    return change.by if user or change.by != f"project:{project}" else None


def show_origin(scheduling: SchedulingView) -> None:
    if scheduling.user:
        say(f"Booked by {scheduling.user}.")
    if scheduling.workflow_id:
        say(f"From the workflow {scheduling.workflow_id}.")
    for key, value in scheduling.metadata.items():
        say(f"Metadata {key}={value}")


def show_changes(scheduling: SchedulingView) -> None:
    changes = scheduling.changes
    if any(each.reason or other_party(each, scheduling.project, scheduling.user) for each in changes):
        print_table(
            ("When", "What", "Occurrence", "By", "Reason"),
            ((moment(each.time), each.type, each.occurrence, each.by, each.reason) for each in changes),
        )
    elif not changes:  # as in a part of another peer's scheduling
        if scheduling.by:
            say(f"Last changed by {scheduling.by}.")
        if scheduling.reason:
            say(f"{scheduling.reason}.")
