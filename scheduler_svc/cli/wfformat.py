"""`import wfformat`: a recorded run in WfCommons' WfFormat, as a workflow."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from scheduler_svc.cli.output import print_json, print_warnings
from scheduler_svc.cli.pipelines import AlwaysJson, Compute, StorageAt, typed_answers
from scheduler_svc.importers.documents import Format, errors_in, read_document
from scheduler_svc.importers.wfformat import to_workflow, warnings


def import_wfformat(
    file: Annotated[Path, Argument(metavar="FILE", help="A WfFormat instance; - is standard input.")],
    compute: Compute,
    storage: StorageAt = None,
    memory: Annotated[bool, Option(help="Demand the memory that each task used, where recorded.")] = True,
    as_json: AlwaysJson = False,
) -> None:
    """Print a recorded WfFormat run as a workflow, in JSON."""
    answers = typed_answers(compute, storage)
    with errors_in(file):
        document = read_document(file, Format.JSON)
        workflow = to_workflow(document, answers.compute, answers.storage, memory=memory)
    print_json(workflow)
    print_warnings(warnings(document))
