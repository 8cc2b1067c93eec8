"""`backup`, `restore`, `verify`, `replace-store` and `token`. They open the store, and need no peer."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from functools import partial
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer
from msgspec import structs
from typer import Argument, Option

from scheduler_svc.cli.options import AsJson, as_usage_error
from scheduler_svc.cli.output import moment, name_the_zone, print_list, print_table, say
from scheduler_svc.cli.serve import Config, settings_of
from scheduler_svc.client.typed import read_length
from scheduler_svc.model.caller import Role, require_email, require_user
from scheduler_svc.model.errors import Misconfigured, Unavailable
from scheduler_svc.model.names import require_id
from scheduler_svc.model.time import FOREVER, to_end, to_time
from scheduler_svc.settings import Settings

if TYPE_CHECKING:
    from scheduler_svc.ledger.backup import Contents
    from scheduler_svc.ledger.log import Ledger
    from scheduler_svc.ledger.state import LedgerState
    from scheduler_svc.ledger.verify import Findings

T = TypeVar("T")

File = Annotated[Path, Argument(metavar="FILE")]
Store = Annotated[str | None, Option(metavar="URL", help="The peer's store, as for `serve`.")]
PeerId = Annotated[str | None, Option(metavar="ID", help="The peer. A store or a backup knows its own.")]


def backup(
    context: typer.Context, file: File, store: Store = None, peer_id: PeerId = None, config: Config = None
) -> None:
    """Copy a peer's store to a file. The peer may be running.

    It saves all live records as they were at one moment, and then the history. The file appears whole or not
    at all, can be read only by you, and replaces only an earlier backup. It has a format version and a
    SHA-256.
    """
    from scheduler_svc.ledger.backup import back_up
    from scheduler_svc.ledger.standalone import open_standalone

    async def run() -> "Contents":
        async with open_standalone(settings_of(context), read_only=True) as ledger:
            return await back_up(ledger, file)

    say(f"Saved {_described(asyncio.run(run()))}")


def restore(
    context: typer.Context, file: File, store: Store = None, peer_id: PeerId = None, config: Config = None
) -> None:
    """Fill an empty store, of either kind, from a backup.

    A backup that is cut short, edited or from a newer release is refused, and so is a store on which a peer
    has started. No peer starts on the store until the restore has finished. The old store does not start
    beside the restored one.
    """
    from scheduler_svc.ledger import backup
    from scheduler_svc.store import open_store

    settings, verified = settings_of(context), backup.verify(file)
    owner = verified.header.peer_id
    if settings.peer_id not in (owner, Settings().peer_id):
        raise Misconfigured(f"{file} is a backup of the peer {owner}, not of {settings.peer_id}")

    async def run() -> None:
        target = await open_store(structs.replace(settings, peer_id=owner).store_url)
        try:
            await backup.restore(verified, target)
        except Unavailable as error:
            error.add_note("Run the same command again to finish the restore.")
            raise
        finally:
            await target.close()

    asyncio.run(run())
    say(f"Restored {_described(verified)}")


def verify(
    context: typer.Context,
    file: Annotated[Path | None, Argument(metavar="[FILE]", help="A backup. Default: the store.")] = None,
    store: Store = None,
    peer_id: PeerId = None,
    config: Config = None,
) -> None:
    """Look for damage in a store or a backup, without changing it.

    The peer may be running. Damage is named, and the exit code is then 1. Each log entry, snapshot part and
    history record has a CRC-32, which notices accidents but not someone who can write to the store. What the
    first release wrote has none, so only its form is checked. A backup and a restore give it checksums.
    """
    from scheduler_svc.ledger import backup
    from scheduler_svc.ledger.verify import verify_store
    from scheduler_svc.store import open_store

    if file and store:
        raise typer.BadParameter("name a backup or a store, not both")
    if file:
        say(f"No damage in the backup of {_described(backup.verify(file))}")
        return

    async def run() -> "Findings":
        opened = await open_store(settings_of(context).store_url, read_only=True)
        try:
            return await verify_store(opened)
        finally:
            await opened.close()

    found = asyncio.run(run())
    name = f"store of {found.identity.peer_id} (format {found.identity.format})"
    if found.damage:
        lines = [f"The {name} is damaged:", *found.damage, "Restore the last backup into a new store."]
        raise Misconfigured("\n".join(lines))
    say(f"No damage found in the {name}. Read: {_counted(found.read)}.")
    if found.without_checksum:
        say(f"Without a checksum, so checked only for their form: {_counted(found.without_checksum)}.")


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{what} {count}" for what, count in counts.items()) or "nothing"


def replace_store(
    context: typer.Context, store: Store = None, peer_id: PeerId = None, config: Config = None
) -> None:
    """Declare that this store takes the place of the peer's former one, for good.

    Other peers then put back their bookings where there is room, and end the rest.
    """
    from scheduler_svc.ledger.lineage import replace_former

    async def replace(ledger: "Ledger") -> str:
        await replace_former(ledger, token_hex(6))
        return ledger.peer_id

    name = _on_ledger(context, replace)
    say(f"This store now replaces any other of {name}. A former store cannot rejoin without this command.")


def _described(contents: "Contents") -> str:
    peer_id, time = contents.header.peer_id, f"{contents.header.taken_at:%Y-%m-%d %H:%M:%S} UTC"
    return f"{peer_id} as of {time}. Records: {contents.live} live, {contents.past} in the history."


token_commands = typer.Typer(no_args_is_help=True, rich_markup_mode=None)


@token_commands.command("create")
def create_token(
    context: typer.Context,
    project: Annotated[str, Option(metavar="NAME", help="The project whose token it is.")],
    role: Annotated[Role, Option(case_sensitive=False)] = Role.USER,
    user: Annotated[str | None, Option(metavar="NAME", help="The person whose token it is.")] = None,
    email: Annotated[str | None, Option(metavar="ADDRESS", help="With --user: their address.")] = None,
    expires: Annotated[str | None, Option(metavar="LENGTH", help="As in 90d. Default: never.")] = None,
    store: Store = None,
    peer_id: PeerId = None,
    config: Config = None,
) -> None:
    """Print a new token. From the first on, every caller needs one.

    Callers send it as `Authorization: Bearer TOKEN`, and commands take it from SCHEDULER_TOKEN. Only its hash
    is stored. Add --peer-id if the store is new. If the peer runs, this waits the second in which its
    replicas read the change.

    A user's name is compared exactly, and means the same person in every project. It cannot be `*`, or begin
    with `project:` or `peer:`.
    """
    from scheduler_svc.access import tokens

    with as_usage_error("--project"):
        require_id(project, "project")
    if email is not None and user is None:
        raise typer.BadParameter("--email goes with --user")
    with as_usage_error("--user"):
        user = None if user is None else require_user(user.strip(), "user")
    with as_usage_error("--email"):
        email = None if email is None else require_email(email.strip(), "email")
    with as_usage_error("--expires"):
        lasts_s = FOREVER if expires is None else read_length(expires)
    create = partial(tokens.create, project=project, role=role, lasts_s=lasts_s, user=user, email=email)
    say(_on_ledger(context, create, may_create=True))


@token_commands.command("list")
def list_tokens(
    context: typer.Context,
    store: Store = None,
    peer_id: PeerId = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Show the tokens, without their secrets."""
    state, now = _on_ledger(context, _read, read_only=True)
    rows: list[dict[str, object]] = [
        {
            "id": token.id,
            "project": token.project,
            "role": "calendar" if token.calendar else token.role,
            "state": "valid" if token.is_valid(now) else "revoked" if token.revoked else "expired",
            "created_at": to_time(token.created_at),
            "expires_at": to_end(token.expires_at),
            **({"user": token.user, "email": token.email} if token.user else {}),
        }
        for token in sorted(state.tokens.values(), key=lambda token: (token.created_at, token.id))
    ]
    print_list(rows, as_json, _print_tokens, "There are no tokens.")


@token_commands.command("revoke")
def revoke_token(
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


def _print_tokens(rows: list[dict[str, object]]) -> None:
    columns = ("id", "project", "user", "email", "role", "state", "created_at", "expires_at")
    values = (map(row.get, columns) for row in rows)
    cells = ([moment(each) if isinstance(each, datetime) else each for each in row] for row in values)
    print_table([name.removesuffix("_at").upper() for name in columns], cells)
    name_the_zone()


def _on_ledger(
    context: typer.Context,
    work: Callable[["Ledger"], Awaitable[T]],
    *,
    may_create: bool = False,
    read_only: bool = False,
) -> T:
    from scheduler_svc.ledger.standalone import open_standalone

    settings = settings_of(context)

    async def run() -> T:
        async with open_standalone(settings, may_create=may_create, read_only=read_only) as ledger:
            return await work(ledger)

    return asyncio.run(run())
