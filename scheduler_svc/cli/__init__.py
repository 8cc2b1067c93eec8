"""The command line. Only `serve` and `demo` import the server, and only when they run."""

import gc
from collections.abc import Sequence
from typing import Annotated

import typer

from scheduler_svc.cli import (
    apply,
    argo,
    booking,
    changing,
    clusters,
    cwl,
    demo,
    listing,
    login,
    maintenance,
    nats_config,
    notifications,
    policy,
    replay,
    reports,
    running,
    serve,
    snakefile,
    storage,
    watching,
    wfformat,
)
from scheduler_svc.cli.options import make_strict
from scheduler_svc.cli.output import Exit, print_error
from scheduler_svc.model.errors import Misconfigured, Problem

EPILOG = """\
Commands ask the peer at `--url`, else `SCHEDULER_URL`, else port 8700 on this machine. They send
`SCHEDULER_TOKEN`, else your sign-in. `--project`, else `SCHEDULER_PROJECT`, chooses among your projects.
`--json` prints the API's answer or problem, except in `calendar` and `run`. Commands that take `--store` work
on the store itself, and find it as `serve` does.

Write a time as `2027-01-04 09:00`, `tomorrow 9:00`, `today 5pm`, `2027-01-04T09:00:00Z`, `now`, `+2h`, `-7d`
or `2h ago`. A day alone means its midnight, and `09:00` alone the next 09:00. For an end, `09:00` and `+2h`
count from the start. Times are in your zone, which `TZ` changes. One that the clocks skip or show twice is
refused. Write a length as `45s`, `90m`, `1h30m`, `1.5h`, `3d` or `2w`. A day is 24 hours.

Exit codes: 0 done, 1 error, 2 usage, 3 busy or over quota, 4 never fits. Errors go to standard error, and
warnings change no exit code.
"""

program = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=EPILOG,
)
importers = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
importers.command("argo")(argo.import_argo)
importers.command("wfformat")(wfformat.import_wfformat)
importers.command("cwl")(cwl.import_cwl)
importers.command("snakemake")(snakefile.import_snakemake)
importers.command("slurm")(clusters.import_slurm)
importers.command("kubernetes")(clusters.import_kubernetes)

program.command()(serve.serve)
program.command()(demo.demo)
program.command()(login.login)
program.command()(login.logout)
program.command()(login.whoami)
program.command()(apply.apply)
program.command()(booking.check)
program.command()(booking.slots)
program.command()(booking.book)
program.command()(booking.confirm)
program.command("list")(listing.list_items)
program.command()(listing.show)
program.command()(watching.wait)
program.command()(changing.checkin)
program.command()(running.run)
program.command()(changing.extend)
program.command()(changing.shorten)
program.command()(changing.move)
program.command()(changing.resize)
program.command()(changing.release)
program.command()(changing.cancel)
program.command()(watching.events)
program.command()(reports.calendar)
program.command()(reports.report)
program.command()(listing.backends)
program.command()(replay.replay)
program.command()(storage.backup)
program.command()(storage.restore)
program.command()(storage.verify)
program.command()(storage.replace_store)
program.command()(nats_config.nats_config)
program.add_typer(policy.quota_commands, name="quota", help="Limit what projects and other peers may book.")
program.add_typer(policy.partnership_commands, name="partnership", help="Say who is offered which tariffs.")
program.add_typer(maintenance.commands, name="maintenance", help="Close instances for a time.")
program.add_typer(notifications.commands, name="notification", help="Send events by mail, chat or webhook.")
program.add_typer(storage.token_commands, name="token", help="Create, list and revoke API tokens.")
program.add_typer(
    importers, name="import", help="Print a cluster as a site file, or a pipeline as a workflow."
)
make_strict(program)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"scheduler-svc {version('scheduler-svc')}")
        raise typer.Exit


@program.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Check, hold and book compute and storage across sites."""


def main(arguments: Sequence[str] | None = None) -> None:
    gc.set_threshold(20_000)  # imports make many objects and little garbage, so collecting only slows them
    try:
        program(arguments, prog_name="scheduler-svc")
    except (Problem, Misconfigured) as error:
        print_error(error)
        raise SystemExit(Exit.of_error(error)) from None
