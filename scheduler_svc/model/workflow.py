"""What a user wants to run."""

from typing import Annotated

from msgspec import Meta

from scheduler_svc.model import limits
from scheduler_svc.model.codec import Input, ListedInput
from scheduler_svc.model.names import Id, Label, ResourceName, Text
from scheduler_svc.model.quantities import Quantities
from scheduler_svc.model.time import Duration


class Step(ListedInput, frozen=True, kw_only=True, gc=False):
    """No `demand` means the whole instance. No `duration_s` means to the end of the window.

    With an `environment` of its resource's peer, it gets a runner for as long as it is booked.
    """

    id: Label
    resource: ResourceName
    demand: Quantities = {}
    duration_s: Duration | None = None
    after: list[Label] = []
    environment: Id | None = None


class Storage(Input, frozen=True, kw_only=True):
    """Taken from the start of the first step in `used_by` to the end of the last. The default is all."""

    id: Label
    resource: ResourceName
    demand: Quantities = {}
    used_by: list[Label] = []


class Workflow(Input, frozen=True, kw_only=True):
    """A graph of steps, and the storage that they use."""

    name: Text = ""
    steps: Annotated[list[Step], Meta(max_length=limits.STEPS)] = []
    storage: Annotated[list[Storage], Meta(max_length=limits.BOOKINGS - limits.STEPS)] = []


class WorkflowView(Workflow, frozen=True, kw_only=True, forbid_unknown_fields=False):
    id: str
