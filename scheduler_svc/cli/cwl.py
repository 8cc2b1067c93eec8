"""`import cwl`: a workflow in the Common Workflow Language, as one of ours."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from scheduler_svc.cli import pipelines
from scheduler_svc.importers.documents import errors_in
from scheduler_svc.importers.draft import Draft
from scheduler_svc.model.errors import Invalid


def import_cwl(
    file: Annotated[
        str, Argument(metavar="FILE", help="A workflow or tool. FILE#ID chooses in a packed one.")
    ],
    compute: pipelines.Compute,
    job: Annotated[Path | None, Option(metavar="FILE", help="The inputs, in YAML or JSON.")] = None,
    storage: pipelines.StorageAt = None,
    default_duration: pipelines.DefaultDuration = None,
    durations: pipelines.Durations = None,
    loop_sizes: pipelines.LoopSizes = None,
    conditions: pipelines.Conditions = None,
    parameters: pipelines.Parameters = None,
    as_json: pipelines.AlwaysJson = False,
) -> None:
    """Print a CWL workflow as one of ours, in JSON.

    It runs none of the file's code, and fetches nothing.

    A `run`, `$import` or `$include` of a URL is refused, and `$schemas` is ignored. Plain references such as
    $(inputs.threads) are looked up.

    Each tool or operation becomes a step, which waits for the whole of each step that it reads from. An
    ExpressionTool books nothing. ResourceRequirement and cwltool:CUDARequirement give its demand: each
    minimum, or else the maximum. They are inherited, and any requirement wins over a hint. For an expression,
    give --param STEP.ramMin=N. ToolTimeLimit is its duration. With --storage, tmpdirMin and outdirMin are
    booked while it runs.

    A scatter gives a step for each round. Its size comes from defaults, --job, --param or an earlier scatter,
    or else from --loop-size. A cwltool:Loop runs as many rounds as --loop-size says, one after another. A
    `when` needs --when, unless it is a plain reference to a known value.
    """
    answers = pipelines.typed_answers(
        compute, storage, default_duration, durations, loop_sizes, conditions, parameters
    )
    if not find_spec("cwl_utils"):
        raise Invalid("`import cwl` needs cwl-utils. Install the extra `cwl`, or run: pip install cwl-utils")
    from scheduler_svc.importers.cwl import to_workflow

    path, _, fragment = file.rpartition("#") if "#" in file and not Path(file).exists() else (file, "", "")
    draft = Draft(answers)
    with errors_in(file):
        workflow = to_workflow(Path(path), fragment, job, draft)
    pipelines.print_workflow(workflow, draft)
