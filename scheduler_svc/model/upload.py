"""A workflow file that is sent to the service, and what the service reads in it."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from scheduler_svc.model import limits
from scheduler_svc.model.codec import Input, Message
from scheduler_svc.model.names import Label, ResourceName, Text
from scheduler_svc.model.workflow import Workflow

StepSeconds = Annotated[int, Meta(ge=1, le=limits.DURATION_S)]


class FileFormat(StrEnum):
    NATIVE = "native"
    WFFORMAT = "wfformat"
    ARGO = "argo"
    CWL = "cwl"


class Upload(Input, frozen=True, kw_only=True):
    """A workflow file, and what it does not say. `content` is its bytes in base64, as UTF-8 or UTF-16.

    The steps run on `compute`, and the files lie on `storage`. Without them, a file in our own format keeps
    its resources, and any other runs on `*/*` and books no storage.
    `default_duration_s` is for the steps that have no duration. With `memory` false, a WfFormat run does not
    demand the memory that it used.

    The other fields are for Argo and CWL. `name` chooses one of several workflows in the file, and
    `entrypoint` an Argo template. `durations` (in seconds), `loop_sizes` and `conditions` are by step, whose
    name may have a `*`.
    """

    content: bytes
    filename: Label = "workflow"
    compute: ResourceName | None = None
    storage: ResourceName | None = None
    default_duration_s: StepSeconds | None = None
    memory: bool = True
    name: Text | None = None
    entrypoint: Text | None = None
    durations: Annotated[dict[Label, StepSeconds], Meta(max_length=limits.STEPS)] = {}
    loop_sizes: Annotated[
        dict[Label, Annotated[int, Meta(ge=0, le=limits.STEPS)]], Meta(max_length=limits.STEPS)
    ] = {}
    conditions: Annotated[dict[Label, bool], Meta(max_length=limits.STEPS)] = {}
    parameters: Annotated[dict[Label, str], Meta(max_length=limits.STEPS)] = {}


class OpenQuestion(Message, frozen=True, kw_only=True):
    """What a file leaves open. The answer goes in the upload's `field`, under `key` if that is a map."""

    field: str
    key: str | None = None
    cause: str
    choices: list[str] = []


class ImportedWorkflow(Message, frozen=True, kw_only=True):
    """`warnings` say what was left out or assumed."""

    format: FileFormat
    workflow: Workflow
    warnings: list[str] = []
