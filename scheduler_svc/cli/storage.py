"""`backup` and `restore`, and the options of all commands that work on the store itself."""

import asyncio
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec import structs
from typer import Argument, Option

from scheduler_svc.cli.configuration import read_settings
from scheduler_svc.cli.output import say
from scheduler_svc.model.errors import Misconfigured, Unavailable
from scheduler_svc.settings import Settings

if TYPE_CHECKING:
    from scheduler_svc.ledger.backup import Contents

File = Annotated[Path, Argument(metavar="FILE")]
Store = Annotated[str | None, Option(metavar="URL", help="The peer's store, as for `serve`.")]
PeerId = Annotated[str | None, Option(metavar="ID", help="The peer. A store or a backup knows its own.")]
Config = Annotated[
    Path | None, Option(metavar="FILE.toml", envvar="SCHEDULER_CONFIG", help="The peer's file of settings.")
]


def settings_of(context: typer.Context) -> Settings:
    config = context.params["config"]
    return read_settings(config and Path(config), os.environ, context.params)


def backup(
    context: typer.Context, file: File, store: Store = None, peer_id: PeerId = None, config: Config = None
) -> None:
    """Copy a peer's store to a file. The peer may be running."""
    from scheduler_svc.ledger.backup import back_up
    from scheduler_svc.ledger.visit import visiting

    async def run() -> "Contents":
        async with visiting(settings_of(context)) as ledger:
            return await back_up(ledger, file)

    say(f"Saved {_described(asyncio.run(run()))}")


def restore(
    context: typer.Context, file: File, store: Store = None, peer_id: PeerId = None, config: Config = None
) -> None:
    """Fill an empty store, of either kind, from a backup."""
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


def _described(contents: "Contents") -> str:
    peer_id, time = contents.header.peer_id, f"{contents.header.taken_at:%Y-%m-%d %H:%M:%S} UTC"
    return f"{peer_id} as of {time}. Records: {contents.live} live, {contents.past} in the history."
