"""Use against capacity over time, summarised to the resolution of a screen."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta

from scheduler_svc.model.check import Span
from scheduler_svc.model.codec import Message
from scheduler_svc.model.names import Id
from scheduler_svc.model.page import Limit
from scheduler_svc.model.quantities import Dimension, Numbers
from scheduler_svc.model.resource import Kind
from scheduler_svc.model.scheduling import Period


class TimelineQuery(Period, frozen=True, kw_only=True):
    """By default, a day from now. An instance that lacks `dimension` is shown in its main one.

    `resources` keeps only those that it names, as in `lyon/cpu,*/gpu`, and `instances` likewise, as in
    `g[01-04]`. `per_resource` limits the lanes of each resource: to those `instances`, and then others.
    """

    buckets: Annotated[int, Meta(ge=1, le=4096)] = 500
    dimension: Dimension | None = None
    peer: Id | None = None
    resources: Annotated[str, Meta(max_length=32_768)] = ""
    instances: Annotated[str, Meta(max_length=16_384)] = ""
    per_resource: Limit | None = None


class Level(Message, frozen=True, array_like=True, omit_defaults=False, gc=False):
    """The peaks in this bucket and the following, up to the next level.

    `taken` has all that a check would count, maintenance too. `firm` leaves out holds. `own` is the
    caller's project's part, and `own_firm` the confirmed part of that.
    """

    bucket: int
    taken: int | float
    firm: int | float
    own: int | float
    own_firm: int | float


class NamedBooking(Message, frozen=True, kw_only=True):
    """A confirmed booking of the caller's project, under its scheduling's name."""

    id: str
    name: str
    start: datetime
    end: datetime | None = None
    demand: Numbers


class Lane(Message, frozen=True, kw_only=True):
    """One instance. Bucket n begins at `start` + n * `bucket_s`. Finished bookings are not in it.

    `named` is left out where the project has too many bookings to tell apart.
    """

    resource: str
    instance: str
    kind: Kind
    fresh: bool
    capacity: Numbers
    dimension: str
    start: datetime
    bucket_s: int
    levels: list[Level]
    maintenance: list[Span]
    named: list[NamedBooking] = []
    unlisted: int = 0  # the instances of its resource that `per_resource` left out
