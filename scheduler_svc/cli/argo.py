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
