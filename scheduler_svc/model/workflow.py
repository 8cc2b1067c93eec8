"""What a user wants to run."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from scheduler_svc.model import limits
from scheduler_svc.model.codec import Input, ListedInput, view_of
from scheduler_svc.model.names import Id, Label, ResourceName, Text
from scheduler_svc.model.quantities import Quantities, Quantity, doubts
from scheduler_svc.model.selector import Copies, LabelName, Nodes, Where
from scheduler_svc.model.time import Duration


class Step(ListedInput, frozen=True, kw_only=True, gc=False):
    """No `demand` means the whole instance. No `duration_s` means to the end of the window.

    With an `environment` of its resource's peer, it gets a runner for as long as it is booked.
    It takes `demand` on each of `nodes` instances, or `copies` times on as few as have room. Their labels
    must match `where`, and have one value of the label `same`.
    `output` is the bytes that its successors read.
    """

    id: Label
    resource: ResourceName
    demand: Quantities = {}
    duration_s: Duration | None = None
    after: list[Label] = []
    environment: Id | None = None
    nodes: Nodes | None = None
    copies: Copies | None = None
    where: Where = {}
    same: LabelName | None = None
    output: Quantity | None = None


class Storage(Input, frozen=True, kw_only=True):
    """Taken from the start of the first step in `used_by` to the end of the last. The default is all."""

    id: Label
    resource: ResourceName
    demand: Quantities = {}
    used_by: list[Label] = []
    where: Where = {}


class Workflow(Input, frozen=True, kw_only=True):
    """A graph of steps, and the storage that they use.

    Cycles, unknown or repeated step ids, and a `demand` that is all zeros are refused. Steps on one resource
    share their instances if their `nodes`, `copies`, `where` and `same` are equal, and their demands add up
    where they overlap.
    """

    name: Text = ""
    steps: Annotated[list[Step], Meta(max_length=limits.STEPS)] = []
    storage: Annotated[list[Storage], Meta(max_length=limits.STORAGE_ITEMS)] = []

    def doubts(self) -> list[str]:
        lists: dict[str, Sequence[Step | Storage]] = {"steps": self.steps, "storage": self.storage}
        return doubts(
            (f"{field}[{index}].demand", item.demand)
            for field, items in lists.items()
            for index, item in enumerate(items)
        )


@view_of(Workflow)
class WorkflowView(Workflow, frozen=True, kw_only=True, forbid_unknown_fields=False):
    """Only the reply to a PUT has `warnings`."""

    id: str
    etag: str | None = None
    warnings: list[str] = []
