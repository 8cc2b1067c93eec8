"""What a peer offers."""

from collections.abc import Container
from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from scheduler_svc.model import limits
from scheduler_svc.model.backend import Backend
from scheduler_svc.model.codec import Input, Message, view_of
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.names import Id, Label, Text
from scheduler_svc.model.price import Tariff
from scheduler_svc.model.quantities import Amounts, Numbers, Quantities, to_amounts, to_numbers
from scheduler_svc.model.selector import Labels, read_labels
from scheduler_svc.model.time import Seconds

Access = Annotated[dict[Label, Text], Meta(max_length=limits.ACCESS)]
CheckinSeconds = Annotated[int, Meta(ge=1, le=limits.DURATION_S)]


class Kind(StrEnum):
    COMPUTE = "compute"
    STORAGE = "storage"


class Placement(StrEnum):
    BASIC = "basic"
    STATIC = "static"
    DYNAMIC = "dynamic"


class Instance(Input, frozen=True, kw_only=True):
    """One bookable pool: a node, a partition or a volume.

    `node` is its name in a back end, if that is not its `id`, or else a Nomad node, for its live load.
    With `keep_access` and no `access`, it keeps the access that it has.

    A label's name has letters, digits and `_./-`. Its value is text in which case matters, and cannot begin
    with `<`, `>`, `!` or `=`. `True` matches `true` and `4.0` matches `4`, but `12.10` does not match `12.1`.
    """

    id: Id
    capacity: Quantities
    labels: Labels = {}
    access: Access = {}
    node: Label | None = None
    keep_access: bool = False


class Resource(Input, frozen=True, kw_only=True):
    """A compute or storage offer of a peer.

    With `pack`, the fullest instance that fits is chosen. `default_per_gpu` is added for each GPU of a demand
    that does not name that dimension. A booking that nobody checks in to within `checkin_within_s` of its
    start is released.
    """

    kind: Kind = Kind.COMPUTE
    placement: Placement = Placement.BASIC
    buffer_s: Seconds = 0
    pack: bool = False
    default_per_gpu: Quantities = {}
    checkin_within_s: CheckinSeconds | None = None
    backend: Backend | None = None
    tariffs: Annotated[list[Tariff], Meta(max_length=limits.TARIFFS)] = []
    instances: Annotated[list[Instance], Meta(max_length=limits.INSTANCES)]


class Offer(Message, frozen=True, kw_only=True):
    """A resource as planners know it: capacities by instance id, in the order given, and no secrets."""

    kind: Kind = Kind.COMPUTE
    placement: Placement = Placement.BASIC
    buffer_s: int = 0
    capacities: dict[str, Amounts]
    labels: dict[str, dict[str, str]] = {}  # by instance
    pack: bool = False
    default_per_gpu: Amounts = {}
    checkin_within_s: int | None = None
    single_instance: bool = False  # its peer gives a scheduling only one instance of it


class InstanceView(Message, frozen=True, kw_only=True):
    """`keep_access` stands in for access that is not shown, so that putting this back loses none."""

    id: str
    capacity: Numbers
    labels: dict[str, str] = {}
    access: dict[str, str] = {}
    node: str | None = None
    keep_access: bool = False


@view_of(Resource)
class ResourceView(Message, frozen=True, kw_only=True):
    id: str
    peer_id: str
    resource: str
    kind: Kind
    placement: Placement
    buffer_s: int
    pack: bool = False
    default_per_gpu: Numbers = {}
    checkin_within_s: int | None = None
    backend: Backend | None = None  # only admins are shown its grants
    tariffs: list[Tariff] = []  # those that the caller is offered, and for admins all
    instances: list[InstanceView]
    etag: str | None = None
    warnings: list[str] = []


def to_offer(resource: Resource) -> Offer:
    capacities: dict[str, Amounts] = {}
    labels = {}
    for index, instance in enumerate(resource.instances):
        if instance.id in capacities:
            raise Invalid(f"`instances[{index}].id` repeats {instance.id!r}")
        capacities[instance.id] = to_amounts(instance.capacity, f"instances[{index}].capacity")
        if not instance.capacity:
            raise Invalid(f'`instances[{index}].capacity` needs a dimension, as in {{"cpu": 8}}')
        if instance.labels:
            labels[instance.id] = read_labels(instance.labels, f"instances[{index}].labels")
    if "gpu" in resource.default_per_gpu:
        raise Invalid("`default_per_gpu` cannot name `gpu` itself")
    return Offer(
        kind=resource.kind,
        placement=resource.placement,
        buffer_s=resource.buffer_s,
        capacities=capacities,
        labels=labels,
        pack=resource.pack,
        default_per_gpu=to_amounts(resource.default_per_gpu, "default_per_gpu"),
        checkin_within_s=resource.checkin_within_s,
    )


def view_resource(
    peer_id: str,
    resource_id: str,
    offer: Offer,
    access: dict[str, dict[str, str]] | None = None,
    nodes: dict[str, str] | None = None,
    hidden: Container[str] = (),
) -> ResourceView:
    """`hidden` are the instances whose access is left out."""
    return ResourceView(
        id=resource_id,
        peer_id=peer_id,
        resource=f"{peer_id}/{resource_id}",
        kind=offer.kind,
        placement=offer.placement,
        buffer_s=offer.buffer_s,
        pack=offer.pack,
        default_per_gpu=to_numbers(offer.default_per_gpu),
        checkin_within_s=offer.checkin_within_s,
        instances=[
            InstanceView(
                id=name,
                capacity=to_numbers(has),
                labels=offer.labels.get(name, {}),
                access=(access or {}).get(name, {}),
                node=(nodes or {}).get(name),
                keep_access=name in hidden,
            )
            for name, has in offer.capacities.items()
        ],
    )
