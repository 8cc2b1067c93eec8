"""`import snakemake`. A Snakefile is a program, so only this command reads one, and never the service."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import msgspec
from typer import Argument, Option

from scheduler_svc.cli import pipelines
from scheduler_svc.cli.output import print_warnings
from scheduler_svc.importers.documents import errors_in
from scheduler_svc.importers.draft import Draft
from scheduler_svc.importers.snakefile import Job, to_workflow
from scheduler_svc.model import limits
from scheduler_svc.model.errors import Invalid

SCRIPT = Path(__file__).with_name("snakefile_dry_run.py")
MOST_LINES = 25  # of Snakemake's own error


def import_snakemake(
    file: Annotated[Path, Argument(metavar="FILE", help="A Snakefile. It runs on this machine.")],
    compute: pipelines.Compute,
    targets: Annotated[
        list[str] | None, Option("--target", metavar="NAME", help="A rule or file to make. Repeatable.")
    ] = None,
    directory: Annotated[
        Path | None, Option(metavar="DIR", help="Where it would run. Default: the current folder.")
    ] = None,
    configfile: Annotated[Path | None, Option(metavar="FILE", help="As Snakemake's.")] = None,
    profile: Annotated[str | None, Option(metavar="NAME", help="As Snakemake's.")] = None,
    cores: Annotated[int | None, Option(min=1, metavar="N", help="The most threads of one job.")] = None,
    forceall: Annotated[bool, Option("--forceall", help="Also the jobs that are up to date.")] = False,
    until_checkpoints: Annotated[
        bool, Option("--until-checkpoints", help="Leave out what depends on a checkpoint's result.")
    ] = False,
    storage: pipelines.StorageAt = None,
    default_duration: pipelines.DefaultDuration = None,
    durations: pipelines.Durations = None,
    parameters: pipelines.Parameters = None,
    as_json: pipelines.AlwaysJson = False,
) -> None:
    """Print the jobs of a Snakemake dry run as a workflow, in JSON.

    A Snakefile is a program: its Python runs here, with your rights. Import only one that you trust.

    No job runs, and Snakemake keeps its state in a temporary folder. What the Snakefile does as it loads
    still happens, such as writing a file, creating its `workdir` or fetching a remote module. --param
    NAME=VALUE sets `config`.

    Each job that is due becomes a step, named after its rule and numbered in the order of its wildcards'
    values. Its demand comes from `threads`, from `mem`, `mem_mb` or `mem_mib`, and from `gpu`, `gpus` or
    `nvidia_gpu`. `runtime` is its duration. With --storage, `disk`, `disk_mb` or `disk_mib` is booked while
    it runs. Other resources are left out, with a warning. For a value that depends on files yet to be made,
    give --param RULE.mem_mb=N.

    What follows a checkpoint cannot be known: book the rest with --until-checkpoints, and import again when
    that has run. A `pipe` or `service` output is refused, as steps cannot be booked to run together.
    """
    draft = Draft(
        pipelines.typed_answers(compute, storage, default_duration, durations, parameters=parameters)
    )
    if not find_spec("snakemake"):
        raise Invalid("This needs Snakemake. Install the extra `snakemake`, or run: pip install snakemake")
    given = {
        "snakefile": file.absolute(),
        "directory": directory,
        "configfile": configfile,
        "profile": profile,
        "cores": cores,
    }
    arguments = [f"--{key}={value}" for key, value in given.items() if value] + ["--forceall"] * forceall
    # A name with a dot is a rule's resource, and the others are Snakemake's `config`.
    if config := [f"{key}={draft.parameter(key)}" for key in draft.answers.parameters if "." not in key]:
        arguments += ["--config", *config]
    with errors_in(file):
        if not file.is_file():
            raise Invalid("There is no such file")
        if directory and not directory.is_dir():
            raise Invalid(f"--directory {directory} is not a folder")
        print_warnings([f"{file} is a program: its Python runs on this machine now, but none of its jobs"])
        jobs = _dry_run([*arguments, "--dry-run", *(["--", *targets] if targets else [])])
        if not jobs:
            raise Invalid("Everything is up to date. To book a whole run, give --forceall")
        name = (directory or Path()).resolve().name if file.stem.lower() == "snakefile" else file.stem
        workflow = to_workflow(name, jobs, draft, until_checkpoints=until_checkpoints)
    pipelines.print_workflow(workflow, draft)


def _dry_run(arguments: list[str]) -> list[Job]:
    with TemporaryDirectory() as scratch:
        # -P keeps the modules beside the script from hiding the user's.
        ran = subprocess.run(
            [sys.executable, "-P", SCRIPT, scratch, str(limits.STEPS), *arguments],
            env=os.environ | {"XDG_CACHE_HOME": scratch},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        result = Path(scratch, "jobs.json")
        if not ran.returncode and result.exists():
            return msgspec.json.decode(result.read_bytes(), type=list[Job])
    if "requires a total number of cores" in ran.stdout:
        raise Invalid("It reads `workflow.cores`, which cannot be known from the file: give --cores N")
    lines = [f"  {line[:300]}" for line in ran.stdout.splitlines() if line.strip()]
    problem = Invalid("Snakemake's dry run failed:" if lines else "It ended before Snakemake listed its jobs")
    problem.__notes__ = (
        lines if len(lines) <= MOST_LINES else [*lines[:10], "  ...", *lines[10 - MOST_LINES :]]
    )
    raise problem
