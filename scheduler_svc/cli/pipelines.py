"""The options that `import argo`, `import cwl` and `import snakemake` share."""

from typing import Annotated

from typer import BadParameter, Option

from scheduler_svc.cli.options import as_usage_error, typed_length, typed_pairs, typed_verbatim
from scheduler_svc.cli.output import print_json, print_warnings
from scheduler_svc.client.typed import read_length
from scheduler_svc.importers.documents import read_truth
from scheduler_svc.importers.draft import Answers, Draft
from scheduler_svc.model.codec import convert
from scheduler_svc.model.names import ResourceName
from scheduler_svc.model.workflow import Workflow

Compute = Annotated[str, Option("--compute", metavar="PEER/RES", help="Where every step runs.")]
StorageAt = Annotated[str | None, Option("--storage", metavar="PEER/RES", help="Where its files go.")]
DefaultDuration = Annotated[
    str | None, Option("--default-duration", metavar="LENGTH", help="For steps that have none, as in 30m.")
]
Durations = Annotated[
    list[str] | None,
    Option(
        "--duration",
        metavar="STEP=LENGTH",
        help="Overrides the file. Repeatable. STEP is a step, template, tool or rule, and may have a *. "
        "align.sort[2] is the third round of sort, inside align, and align.sort is every round.",
    ),
]
LoopSizes = Annotated[
    list[str] | None,
    Option("--loop-size", metavar="STEP=N", help="The size of a loop that the file leaves open. Repeatable."),
]
Conditions = Annotated[
    list[str] | None,
    Option("--when", metavar="STEP=yes|no", help="Whether a step with a condition runs. Repeatable."),
]
Parameters = Annotated[
    list[str] | None, Option("--param", metavar="NAME=VALUE", help="An input or parameter. Repeatable.")
]
AlwaysJson = Annotated[bool, Option("--json", help="The output is JSON with or without this.")]


def typed_answers(
    compute: str,
    storage: str | None,
    default_duration: str | None = None,
    durations: list[str] | None = None,
    loop_sizes: list[str] | None = None,
    conditions: list[str] | None = None,
    parameters: list[str] | None = None,
) -> Answers:
    with as_usage_error("--compute"):
        convert(compute, ResourceName)
    if storage is not None:
        with as_usage_error("--storage"):
            convert(storage, ResourceName)
    with as_usage_error("--duration"):
        pairs = typed_pairs(durations, "--duration", "STEP=LENGTH")
        lengths = {name: read_length(text) for name, text in pairs.items()}
    sizes = typed_pairs(loop_sizes, "--loop-size", "STEP=N")
    outcomes = typed_pairs(conditions, "--when", "STEP=yes or STEP=no")
    return Answers(
        compute=compute,
        storage=storage,
        default_duration_s=typed_length(default_duration, "--default-duration"),
        durations=lengths,
        loop_sizes={name: _size(text) for name, text in sizes.items()},
        conditions={name: _outcome(text) for name, text in outcomes.items()},
        parameters=typed_verbatim(parameters, "--param", "NAME=VALUE"),
    )


def print_workflow(workflow: Workflow, draft: Draft) -> None:
    print_json(workflow)
    print_warnings(draft.notes)


def _size(text: str) -> int:
    if not (text.isdecimal() and len(text) < 19):
        raise BadParameter(f"A loop's size is a whole number: got {text!r}", param_hint="--loop-size")
    return int(text)


def _outcome(text: str) -> bool:
    outcome = {"true": True, "false": False}.get(text.lower(), read_truth(text))
    if not isinstance(outcome, bool):
        raise BadParameter(f"Write yes or no: got {text!r}", param_hint="--when")
    return outcome
