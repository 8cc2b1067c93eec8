"""What one round decides."""

from msgspec import Struct

from scheduler_svc.backends.nomad.jobs import Job
from scheduler_svc.backends.nomad.nomad import Json
from scheduler_svc.backends.nomad.specs import Spec

BookingKey = tuple[str, int]  # the key of a share, and a booking's number


class Submit(Struct, frozen=True):
    spec: Spec
    job: Json
    replacing: bool = False


class Orders(Struct):
    """Every job of ours that is neither kept nor spared is stopped."""

    specs: list[Spec] = []
    keep: list[Job] = []
    spare: list[Job] = []  # kept too, but their end is no failure
    submit: list[Submit] = []
    booked: dict[str, BookingKey] = {}  # by job, the booking whose runner it is
