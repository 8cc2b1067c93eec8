"""The measured load of instances, for dynamic placement."""

from typing import Annotated

from msgspec import Meta

from scheduler_svc.model import limits
from scheduler_svc.model.codec import Message
from scheduler_svc.model.names import Id
from scheduler_svc.model.quantities import Dimension, Quantities, to_amounts, to_number
from scheduler_svc.model.time import Time, to_time

Load = Annotated[dict[Id, Quantities], Meta(max_length=limits.INSTANCES)]  # by instance
Measure = Annotated[float, Meta(ge=0, le=float(limits.AMOUNT))]


class Measurement(Message, frozen=True, kw_only=True):
    """`used` is in cores, bytes and counts, any of which may be fractional."""

    used: Annotated[dict[Dimension, Measure], Meta(max_length=limits.DIMENSIONS)]
    time: Time


class LoadUpdate(Message, frozen=True, kw_only=True):
    """The latest measurements of some instances of a resource."""

    resource_id: Id
    instances: Annotated[dict[Id, Measurement], Meta(max_length=limits.INSTANCES)]


def to_measurement(used: Quantities, field: str, now: int) -> Measurement:
    """A float is taken as it is, as a load may be a fraction of anything. The rest are read as quantities."""
    others = {
        name: each for name, each in used.items() if not (isinstance(each, float) and 0 <= each < 2**53)
    }
    read = {name: to_number(name, amount) for name, amount in to_amounts(others, field).items()}
    amounts = {name: float(read.get(name, each)) for name, each in used.items()}
    return Measurement(used=amounts, time=to_time(now))
