"""`serve`. An option whose parameter is named as a setting sets it."""

from typing import Annotated

import typer
from typer import Option

from scheduler_svc.cli.storage import Config, settings_of


def serve(
    context: typer.Context,
    config: Config = None,
    peer_id: Annotated[str | None, Option(metavar="ID", help="This peer's name. Default: local.")] = None,
    host: Annotated[str | None, Option(metavar="ADDRESS", help="Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, Option(metavar="N", help="Default: 8700.")] = None,
    store: Annotated[
        str | None,
        Option(metavar="URL", help="sqlite:PATH or mongodb://HOST/DB. Default: sqlite:scheduler-PEER.db."),
    ] = None,
    nats: Annotated[str | None, Option(metavar="URL", help="nats://HOST, to join other peers.")] = None,
    hold_ttl: Annotated[int | None, Option(metavar="SECONDS", help="A hold's life. Default: 300.")] = None,
    nats_creds: Annotated[str | None, Option(metavar="FILE", help="This peer's NATS credentials.")] = None,
    nats_ca: Annotated[
        str | None, Option(metavar="FILE", help="Require TLS to NATS, signed by this CA.")
    ] = None,
    allow_peer: Annotated[
        list[str] | None, Option(metavar="ID", help="Deal only with these peers. May be repeated.")
    ] = None,
    cors_origin: Annotated[
        list[str] | None, Option(metavar="URL", help="Let pages of this origin call. May be repeated.")
    ] = None,
    nomad: Annotated[str | None, Option(metavar="URL", help="Run workers and runners on this Nomad.")] = None,
) -> None:
    """Run one peer.

    Flags override SCHEDULER_* variables, which override the --config file.
    """
    settings = settings_of(context)

    from scheduler_svc import app

    app.serve(settings)
