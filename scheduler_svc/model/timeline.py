"""Use against capacity over time, summarised to the resolution of a screen."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta

from scheduler_svc.model.check import Span
from scheduler_svc.model.codec import Message
from scheduler_svc.model.names import Id, Label, Text
from scheduler_svc.model.page import Limit
from scheduler_svc.model.quantities import Dimension, Numbers
from scheduler_svc.model.resource import Kind
from scheduler_svc.model.scheduling import Period
from scheduler_svc.model.selector import LabelName


class ViewQuery(Period, frozen=True, kw_only=True):
    buckets: Annotated[int, Meta(ge=1, le=4096)] = 500
    dimension: Dimension | None = None
    peer: Id | None = None
    resources: Annotated[str, Meta(max_length=32_768)] = ""
    instances: Annotated[str, Meta(max_length=16_384)] = ""


class TimelineQuery(ViewQuery, frozen=True, kw_only=True):
    """By default, a day from now. An instance that lacks `dimension` is shown in its main one.

    `resources` keeps only those that it names, as in `lyon/cpu,*/gpu`, and `instances` likewise, as in
    `g[01-04]`. `per_resource` limits the lanes of each resource: to those `instances`, and then others.
    """

    per_resource: Limit | None = None


class HeatmapQuery(ViewQuery, frozen=True, kw_only=True):
    """The period, `buckets`, `dimension`, `peer`, `resources` and `instances` are as for the timeline.

    `where` keeps instances by their labels, as in `gpu_model=h100,a100;gpu_memory>=40Gi`. `project` and
    `user` keep those on which they have a booking that is not over, and make their bookings the `own` ones.
    Only an admin finds any of another project.

    A resource folds by the label `group_by`, or if it has no such label, by one that divides it evenly.
    `open` and `closed` have keys of rows, with commas between. A fold's bucket is `cell` buckets long.
    """

    where: Text = ""
    project: Id | None = None
    user: Label | None = None
    group_by: LabelName | None = None
    open: Annotated[str, Meta(max_length=16_384)] = ""
    closed: Annotated[str, Meta(max_length=16_384)] = ""
    cell: Annotated[int, Meta(ge=1, le=4096)] = 1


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


class HeatmapRow(Message, frozen=True, kw_only=True):
    """A fold of several `instances`, or one with its `lane`. An `open` fold is followed by what is in it.

    `name` is that of a resource, a value of `label` (empty for the instances without one), a run of ids, or
    an instance. Each list has the peak in each bucket, and is left out if all are 0. Of a fold, `taken` is
    the amount of `dimension` that is booked, held or closed, and `own` what the caller's project has booked
    or holds. `taken_now` and `own_now` are those amounts at this moment, if it is in the period. `closed`,
    `outside` and `at_risk` count the instances that are under maintenance, that run the cluster's own jobs,
    and that have a booking at risk which the caller may see.
    """

    key: str
    resource: str
    depth: int
    label: str | None = None
    name: str
    open: bool | None = None
    instances: int
    fresh: bool
    capacity: Numbers
    dimension: str
    start: datetime
    bucket_s: int
    taken: list[int | float] = []
    own: list[int | float] = []
    taken_now: int | float | None = None
    own_now: int | float | None = None
    closed: list[int] = []
    outside: list[int] = []
    at_risk: list[int] = []
    lane: Lane | None = None


class HeatmapFilters(Message, frozen=True, kw_only=True):
    """What the heat map can be filtered by: up to 200 of each kind, and 64 values of each label.

    `projects` and `users` are those with bookings that the caller may see.
    """

    peers: list[str]
    dimensions: list[str]
    labels: dict[str, list[str]]
    projects: list[str]
    users: list[str]
