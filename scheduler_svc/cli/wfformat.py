"""`import wfformat`: a recorded run in WfCommons' WfFormat 1.5, as a workflow."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from scheduler_svc.cli.documents import Format, errors_in, read_document
from scheduler_svc.cli.options import as_usage_error
from scheduler_svc.cli.output import print_json
from scheduler_svc.importers.wfformat import to_workflow
from scheduler_svc.model.codec import convert
from scheduler_svc.model.names import ResourceName


def import_wfformat(
    file: Annotated[Path, Argument(metavar="FILE", help="A WfFormat 1.5 instance; - is standard input.")],
    compute: Annotated[str, Option(metavar="PEER/RES", help="Where every step runs.")],
    storage: Annotated[str | None, Option(metavar="PEER/RES", help="Where all its files go.")] = None,
    memory: Annotated[bool, Option(help="Demand the memory that each task used, where recorded.")] = True,
    as_json: Annotated[bool, Option("--json", help="The output is JSON with or without this.")] = False,
) -> None:
    """Print a recorded WfFormat run as a workflow, in JSON."""
    with as_usage_error("--compute"):
        convert(compute, ResourceName)
    with as_usage_error("--storage"):
        convert(compute if storage is None else storage, ResourceName)
    with errors_in(file):
        workflow = to_workflow(read_document(file, Format.JSON), compute, storage, memory=memory)
    print_json(workflow)
