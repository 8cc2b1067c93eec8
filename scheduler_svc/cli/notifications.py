"""`notification`: where a project's or a user's events are sent."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer
from typer import Argument, Option

from scheduler_svc.cli.options import AsJson, Url, connected
from scheduler_svc.cli.output import print_json, print_list, print_table, print_warnings, say
from scheduler_svc.model.notification import NotificationView

commands = typer.Typer(no_args_is_help=True, rich_markup_mode=None)

NotificationId = Annotated[str, Argument(metavar="ID", help="The notification's name.")]


@commands.command("set")
def set_notification(
    notification_id: NotificationId,
    subject: Annotated[str, Option(metavar="WHO", help="project:NAME, user:NAME, or project:* for all.")],
    to: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="An Apprise URL; - reads it from standard input. Default: as it is."),
    ] = None,
    events: Annotated[
        list[str] | None, Option(metavar="TYPES", help="As in confirmed,starting. Default: the usual ones.")
    ] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Create or replace a notification.

    \b
    Mail with STARTTLS  mailtos://USER:PASSWORD@HOST:587?from=ADDRESS&to=ADDRESS
    A local mail relay  mailto://localhost:25?from=ADDRESS&to=ADDRESS
    Slack               slack://TOKEN_A/TOKEN_B/TOKEN_C
    A webhook           jsons://HOST/PATH, or json:// without TLS

    A webhook gets a POST of JSON with `title` and `message`. Setting a notification again retries its waiting
    messages at once.
    """
    address = sys.stdin.read().lstrip("\ufeff") if to == "-" else to
    types = [name for each in events for name in each.split(",") if name.strip()] if events else None
    with connected(url, as_json) as client:
        view = client.put_notification(notification_id, {"subject": subject, "url": address, "events": types})
    if as_json:
        print_json(view)
    else:
        _print_notifications([view])


@commands.command("list")
def list_notifications(url: Url = None, as_json: AsJson = False) -> None:
    """List the notifications, and why any of them fails."""
    with connected(url, as_json) as client:
        views = list(client.notifications())
    print_list(views, as_json, _print_notifications, "No notifications.")


@commands.command("remove")
def remove_notification(notification_id: NotificationId, url: Url = None, as_json: AsJson = False) -> None:
    """Stop sending, and drop the messages that wait."""
    with connected(url, as_json) as client:
        view = client.notification(notification_id)
        client.delete_notification(notification_id)
    if as_json:
        print_json(view)
    else:
        say(f"Removed notification {notification_id}.")


def _print_notifications(views: Sequence[NotificationView]) -> None:
    print_table(
        ("Id", "Subject", "Scheme", "Waiting", "Events"),
        ((each.id, each.subject, each.scheme, each.waiting, ", ".join(each.events)) for each in views),
    )
    print_warnings(f"{each.id}: {each.last_error}" for each in views if each.last_error)
