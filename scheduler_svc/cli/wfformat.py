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
    """Print a recorded WfFormat run as a workflow, in JSON.

    Each task becomes a step, with its run time rounded up to at least 1 s, its cores or else one, and its
    memory if recorded. Use --no-memory for a resource that has no `memory`. A step's `output` is the size of
    its files that its successors read. --storage adds one item for the whole run, as large as all files
    together.

    Before version 1.5, a repeated task name gets the task's id, and a run that lists no links is ordered by
    who writes and reads each file. In 1.2 and 1.3, sizes are read as bytes, as WfCommons' runs have them,
    although the schema says KB.
    """
    answers = typed_answers(compute, storage)
    with errors_in(file):
        document = read_document(file, Format.JSON)
        workflow = to_workflow(document, answers.compute, answers.storage, memory=memory)
    print_json(workflow)
    print_warnings(warnings(document))
