"""`token`: these commands work on the store itself, so they need no token and no running peer."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer
from typer import Argument, Option

from scheduler_svc.cli.options import AsJson, blaming
from scheduler_svc.cli.output import print_json, print_table, say
from scheduler_svc.cli.spelling import moment, name_the_zone
from scheduler_svc.cli.storage import Config, PeerId, Store, settings_of
from scheduler_svc.client.typed import read_length
from scheduler_svc.model.caller import Role
from scheduler_svc.model.names import require_id
from scheduler_svc.model.page import Page
from scheduler_svc.model.time import FOREVER, to_end, to_time

if TYPE_CHECKING:
    from scheduler_svc.ledger.log import Ledger
    from scheduler_svc.ledger.state import LedgerState

T = TypeVar("T")

commands = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Create, list and revoke API tokens."
)


@commands.command()
def create(
    context: typer.Context,
    project: Annotated[str, Option(metavar="NAME", help="The project whose token it is.")],
    role: Annotated[Role, Option(case_sensitive=False)] = Role.USER,
    expires: Annotated[str | None, Option(metavar="LENGTH", help="As in 90d. Default: never.")] = None,
    store: Store = None,
    peer_id: PeerId = None,
    config: Config = None,
) -> None:
    """Print a new token. From the first on, every caller needs one."""
    from scheduler_svc.access import tokens

    with blaming("--project"):
        require_id(project, "project")
    with blaming("--expires"):
        lasts_s = FOREVER if expires is None else read_length(expires)
    say(_on_ledger(context, lambda ledger: tokens.create(ledger, project, role, lasts_s)))


@commands.command("list")
def list_tokens(
    context: typer.Context,
    store: Store = None,
    peer_id: PeerId = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Show the tokens, without their secrets."""
    state, now = _on_ledger(context, _read)
    rows = [
        {
            "id": token.id,
            "project": token.project,
            "role": "calendar" if token.calendar else token.role,
            "state": "valid" if token.is_valid(now) else "revoked" if token.revoked else "expired",
            "created_at": to_time(token.created_at),
            "expires_at": to_end(token.expires_at),
        }
        for token in sorted(state.tokens.values(), key=lambda token: (token.created_at, token.id))
    ]
    if as_json:
        print_json(Page(rows))
    elif rows:
        headings = ["ID", "PROJECT", "ROLE", "STATE", "CREATED", "EXPIRES"]
        print_table(headings, ([_cell(value) for value in row.values()] for row in rows))
        name_the_zone()
    else:
        say("There are no tokens.")


@commands.command()
def revoke(
    context: typer.Context,
    token: Annotated[str, Argument(metavar="ID", help="Its id, or the token itself.")],
    store: Store = None,
    peer_id: PeerId = None,
    config: Config = None,
) -> None:
    """End a token for good."""
    from scheduler_svc.access import tokens

    revoked = _on_ledger(context, lambda ledger: tokens.revoke(ledger, token.strip()))
    say(f"Revoked {revoked.id}, a token of {revoked.project}.")


async def _read(ledger: "Ledger") -> "tuple[LedgerState, int]":
    return ledger.state, ledger.now()


def _cell(value: object) -> object:
    return moment(value) if isinstance(value, datetime) else value


def _on_ledger(context: typer.Context, work: Callable[["Ledger"], Awaitable[T]]) -> T:
    from scheduler_svc.ledger.visit import visiting

    settings = settings_of(context)

    async def run() -> T:
        async with visiting(settings, may_create=context.command.name == "create") as ledger:
            return await work(ledger)

    return asyncio.run(run())
