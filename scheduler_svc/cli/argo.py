"""`import argo`: an Argo Workflows file, as a workflow."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from scheduler_svc.cli import pipelines
from scheduler_svc.importers.documents import errors_in, read_documents
from scheduler_svc.importers.draft import Draft


def import_argo(
    file: Annotated[Path, Argument(metavar="FILE", help="A workflow or its template; - is standard input.")],
    compute: pipelines.Compute,
    storage: pipelines.StorageAt = None,
    default_duration: pipelines.DefaultDuration = None,
    duration: pipelines.Durations = None,
    loop_size: pipelines.LoopSizes = None,
    when: pipelines.Conditions = None,
    param: pipelines.Parameters = None,
    templates: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Templates that it refers to. Repeatable.")
    ] = None,
    name: Annotated[str | None, Option("--name", metavar="NAME", help="Which of several in FILE.")] = None,
    entrypoint: Annotated[str | None, Option(metavar="TEMPLATE", help="Instead of the file's own.")] = None,
    as_json: pipelines.AlwaysJson = False,
) -> None:
    """Print an Argo workflow as one of ours, in JSON.

    It runs nothing of the file, and fetches nothing.

    It reads a Workflow, CronWorkflow, WorkflowTemplate or ClusterWorkflowTemplate. Each pod, also a container
    set, becomes a step with its containers' requests, or else their limits, added up. `podSpecPatch` counts,
    and `*/gpu` is `gpu`. A pod with neither cpu nor GPUs gets 1 cpu. Its `activeDeadlineSeconds` or `timeout`
    is its duration. `volumeClaimTemplates` become storage for the whole run.

    `dag`, `steps` and exit handlers give the order. Every task is taken to succeed at its first attempt, so
    one that waits for a failure needs --when. So does a `when` that compares unknown values. `withItems`,
    `withSequence` and `withParam` give a step for each round. A template that calls itself needs --loop-size
    TEMPLATE=N. Under `parallelism: N`, each start waits for the Nth before it, which can be stricter than
    Argo.

    A `suspend` is a step of 0.001 cpu. Nothing waits for a daemon, and the plan does not ensure that it
    overlaps its users. Schedules, locks, node selectors, device claims and what a `resource` template creates
    are left out, with a warning.
    """
    from scheduler_svc.importers.argo.manifests import choose, read_manifests
    from scheduler_svc.importers.argo.walk import to_workflow

    draft = Draft(
        pipelines.typed_answers(compute, storage, default_duration, duration, loop_size, when, param)
    )
    others = []
    for path in templates or ():
        with errors_in(path):
            others += read_manifests(read_documents(path))
    with errors_in(file):
        own = read_manifests(read_documents(file))
        workflow = to_workflow(choose(own, name), others + own, entrypoint, draft)
    pipelines.print_workflow(workflow, draft)
