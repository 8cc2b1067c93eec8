"""A script that has Snakemake build its graph of jobs, and writes that as JSON in place of running it.

`import snakemake` starts it in a process of its own: `SCRATCH MOST_JOBS ARGUMENT...`. Snakemake reads the
arguments and profiles as usual. Its printed graphs lack the resources, so they are taken from its objects.
"""

import json
import os
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import snakemake.api  # first, as Snakemake's modules import each other
import snakemake.workflow
from snakemake.cli import main
from snakemake.common.tbdstring import TBDString
from snakemake.dag import DAG
from snakemake.io import is_flagged
from snakemake.persistence import Persistence


def keep_state_in(scratch: Path) -> None:
    """Snakemake reads the records of earlier runs, but creates its folders in `scratch`."""

    def persistence(**settings: Any) -> Any:
        state = scratch / "state"
        state.mkdir()
        for name in ("metadata", "incomplete"):
            records = Path(".snakemake", name).absolute()
            if records.is_dir():
                (state / name).symlink_to(records)
            else:
                (state / name).mkdir()
        return Persistence(**settings | {"path": state})

    snakemake.workflow.Persistence = persistence


def stop_past(most_jobs: int) -> None:
    """Refuse as the graph grows, since finishing a huge one takes minutes."""
    new_job = DAG.new_job
    due: dict[str, set[object]] = defaultdict(set)

    async def counted(dag: Any, rule: Any, *arguments: Any, **named: Any) -> Any:
        job = await new_job(dag, rule, *arguments, **named)
        if is_missing(job.targetfile):
            due[rule.name].add(job)
        if len(due[rule.name]) > most_jobs:
            sys.exit(f"Rule {rule.name} takes the workflow past the limit of {most_jobs} steps")
        return job

    DAG.new_job = counted


def is_missing(file: str | None) -> bool:
    return file is not None and not os.path.lexists(file)


def write_jobs_to(path: Path) -> None:
    """The rest of a dry run would only print, and would cut each job's threads to one core."""

    def write(api: Any, **_: Any) -> None:
        workflow = api.workflow_api._workflow
        workflow._prepare_dag(api.dag_settings.forceall, ignore_incomplete=True, lock_warn_only=True)
        workflow._build_dag()
        jobs = sorted(workflow.dag.needrun_jobs(), key=lambda job: (job.rule.name, wildcards(job)))
        numbers = {job: number for number, job in enumerate(jobs)}
        path.write_text(json.dumps([described(job, workflow.dag, numbers) for job in jobs]))

    snakemake.api.DAGApi.execute_workflow = write


def wildcards(job: Any) -> list[tuple[str, str]]:
    return sorted((job.wildcards_dict or {}).items())


def described(job: Any, dag: Any, numbers: dict[Any, int]) -> dict[str, Any]:
    parents = dag.dependencies[job]
    awaited = {str(file) for file in job.input if is_flagged(file, "checkpoint_target")}
    return {
        "rule": job.rule.name,
        "after": sorted(numbers[each] for each in parents if each in numbers),
        "resources": resources(job),
        "runs": not job.is_norun,
        "streams": any(is_flagged(file, "pipe") or is_flagged(file, "service") for file in job.output),
        "checkpoints": sorted({each.rule.name for each in parents if awaited & set(map(str, each.output))}),
    }


def resources(job: Any) -> dict[str, int | str | None]:
    """None stands for a value that is computed from files which do not exist yet."""
    found = dict(job.resources.items())
    if any(isinstance(value, TBDString) for value in found.values()) and all(map(os.path.exists, job.input)):
        remade = any(map(job.dag.needrun, job.dag.dependencies[job]))
        if not remade:
            found = dict(job.rule.expand_resources(job.wildcards_dict, job.input, 1).items())
    return {name: None if isinstance(value, TBDString) else value for name, value in found.items()}


if __name__ == "__main__":
    scratch, most_jobs, *arguments = sys.argv[1:]
    sys.dont_write_bytecode = True  # for the modules that the Snakefile imports
    keep_state_in(Path(scratch))
    stop_past(int(most_jobs))
    write_jobs_to(Path(scratch, "jobs.json"))
    main(arguments)
