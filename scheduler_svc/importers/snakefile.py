"""The jobs of Snakemake's dry run, as a workflow. The dry run itself belongs to the command line."""

from collections import Counter
from graphlib import TopologicalSorter

from msgspec import Struct

from scheduler_svc.importers.draft import Draft
from scheduler_svc.model import limits
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.quantities import Quantities
from scheduler_svc.model.workflow import Workflow

# Snakemake's names for each amount, with their units. It turns `mem="2GB"` and `runtime="1h"` into numbers.
MEMORY = {"mem_mb": 10**6, "mem_mib": 2**20, "mem": 10**6}
DISK = {"disk_mb": 10**6, "disk_mib": 2**20, "disk": 10**6}
GPUS = {"gpu": 1, "gpus": 1, "nvidia_gpu": 1}
_READ = {"threads", "runtime", "tmpdir", "_cores", "_nodes", *MEMORY, *DISK, *GPUS}


class Job(Struct, frozen=True, kw_only=True):
    rule: str
    after: list[int]  # positions in the list of jobs
    resources: dict[str, int | str | None]  # None is not known before the job's inputs exist
    runs: bool  # false for a rule that only gathers targets, as `all` does
    streams: bool  # it has a `pipe` or `service` output
    checkpoints: list[str]  # those that must run before its inputs are known


def to_workflow(name: str, jobs: list[Job], draft: Draft, *, until_checkpoints: bool) -> Workflow:
    names = _names(jobs)
    last: dict[int, list[str]] = {}  # the steps that a job's successors wait for. Jobs left out are missing
    for number in TopologicalSorter({number: job.after for number, job in enumerate(jobs)}).static_order():
        job = jobs[number]
        if job.checkpoints:
            cause = f"What {job.rule} needs is known only after the checkpoint {', '.join(job.checkpoints)}"
            if until_checkpoints:
                draft.note(f"{cause}. It and what follows are left out: import again when that has run")
                continue
            draft.unknown(cause, "--until-checkpoints")
        if all(each in last for each in job.after):
            after = list(dict.fromkeys(step for each in job.after for step in last[each]))
            if job.runs:
                _add(draft, names[number], job, after)
            last[number] = [names[number]] if job.runs else after
    return draft.finish(name)


def _names(jobs: list[Job]) -> list[str]:
    """A rule's jobs are numbered in the order of their wildcards' values."""
    totals, seen = Counter(job.rule for job in jobs), Counter[str]()
    names = []
    for job in jobs:
        names.append(f"{job.rule}[{seen[job.rule]}]" if totals[job.rule] > 1 else job.rule)
        seen[job.rule] += 1
    return names


def _add(draft: Draft, name: str, job: Job, after: list[str]) -> None:
    if job.streams:
        raise Invalid(f"Rule {job.rule} has a pipe or service, but steps cannot be booked to run together")
    resources = {"threads": job.resources["_cores"], **job.resources}

    def amount(units: dict[str, int]) -> int:
        # Snakemake derives one unit from another, and lists the one that was written first.
        keys = [key for key in resources if key in units]
        key = next((key for key in keys if isinstance(resources[key], int)), next(iter(keys), None))
        if key is None:
            return 0
        given = draft.answer("--param", draft.answers.parameters, f"{name}.{key}")
        value = resources[key] if given is None else given
        if value is None:
            cause = f"{key} of {job.rule} depends on files that do not exist yet"
            draft.unknown(cause, "--param", f"{job.rule}.{key}=N")
            return 1
        if not str(value).isdecimal() or int(value) > limits.AMOUNT:
            raise Invalid(
                f"{key} of {job.rule} is {value!r}: give --param {job.rule}.{key}=N, a whole number"
            )
        return int(value) * units[key]

    asked = {"cpu": amount({"threads": 1}) or 1, "memory": amount(MEMORY), "gpu": amount(GPUS)}
    demand: Quantities = {key: each for key, each in asked.items() if each}
    if resources.get("runtime", 0) is None:
        draft.note(f"The runtime of {job.rule} is not used: it depends on files that do not exist yet")
        del resources["runtime"]
    draft.add_step(name, demand, after, duration_s=amount({"runtime": 60}), kind=job.rule)
    if not draft.answers.storage:
        if DISK.keys() & resources.keys():
            draft.note_unbooked_storage()
    elif size := amount(DISK):
        draft.add_storage(f"{name}.files", size, [name])
    if others := sorted(resources.keys() - _READ):
        draft.note(f"These resources of {job.rule} are not booked: {', '.join(others)}")
