"""From keyword arguments to a check request."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any, TypedDict

import msgspec

from scheduler_svc.client.typed import localise, read_last_start, read_length, read_time
from scheduler_svc.model import limits
from scheduler_svc.model.check import CheckRequest, Layout
from scheduler_svc.model.codec import convert
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.maintenance import Maintenance
from scheduler_svc.model.names import ANY
from scheduler_svc.model.quantities import Quantity
from scheduler_svc.model.ranges import expand
from scheduler_svc.model.selector import LabelValue
from scheduler_svc.model.workflow import Workflow

When = datetime | str
Length = timedelta | str | float
Definition = Workflow | Mapping[str, Any]
Instances = str | int | Sequence[str]  # an id, a range such as "g[01-04]", an index, or some ids
Selected = str | int  # a name, or an index among those on offer
MostToPay = Mapping[str, Decimal | str | float]  # by currency

_OF_THE_TARIFF = {
    "partnership": "selected_partnerships",
    "buying": "selected_buyings",
    "strategy": "selected_strategies",
}
_OF_THE_STEP = ("demand", "nodes", "copies", "where", "same")


class Question(TypedDict, total=False):
    """What `check`, `hold` and `book` take beside a workflow.

    `on` names one resource in place of a workflow, and `demand`, `nodes`, `copies`, `where` and `same` go
    with it. `instance`, `partnership`, `buying` and `strategy` take one choice, or a map of choices by
    `PEER/RES`. A naive `datetime` is local, a length may be a number of seconds, and `timezone` defaults to
    this machine's. The rest are as in `CheckRequest`.
    """

    name: str | None
    metadata: Mapping[str, str] | None
    on: str | None
    demand: Mapping[str, Quantity] | None
    nodes: int | None
    copies: int | None
    where: Mapping[str, LabelValue | Sequence[LabelValue]] | None
    same: str | None
    start: When | None
    end: When | None
    duration: Length | None
    finish_by: When | None
    layout: str | None
    max_wait_s: Length | None
    instance: Instances | Mapping[str, Instances] | None
    partnership: Selected | Mapping[str, Selected] | None
    buying: Selected | Mapping[str, Selected] | None
    strategy: Selected | Mapping[str, Selected] | None
    prefer: str | None
    max_price: MostToPay | None
    asap: bool
    when_possible: bool
    preemption: bool
    priority: int | None
    scheduling_id: str | None
    cron: str | None
    timezone: str | None
    count: int | None
    until: When | None
    skip_conflicts: bool


def to_request(workflow: str | Definition | None, question: Question, *, hold: bool) -> CheckRequest:
    """A stored workflow is named by the route, so the request leaves it out."""
    fields: dict[str, Any] = {**question}
    if unknown := fields.keys() - Question.__annotations__.keys():
        raise TypeError(f"Unknown argument {min(unknown)!r}: use {', '.join(Question.__annotations__)}")
    on, instance = fields.pop("on", None), fields.pop("instance", None)
    step = {name: value for name in _OF_THE_STEP if (value := fields.pop(name, None)) not in (None, {})}
    if (workflow is None) == (on is None):
        raise Invalid("Give either a workflow, or one resource with `on`")
    if on is None and step:
        raise Invalid(f"`{next(iter(step))}` goes with `on`: a workflow has its own demands")
    if on is not None:
        workflow = _workflow_on(on, step)
    if workflow is not None and not isinstance(workflow, str):
        fields["workflow"] = msgspec.to_builtins(to_workflow(workflow))
    if isinstance(instance, Mapping):
        fields["selected_instances"] = {name: _to_selected(each) for name, each in instance.items()}
    elif instance is not None:
        if on is None:
            raise Invalid("With a workflow, `instance` maps each resource to its instance")
        fields["selected_instances"] = {on: _to_selected(instance)}
    for name, field in _OF_THE_TARIFF.items():
        if (chosen := fields.pop(name, None)) is not None:
            fields[field] = dict(chosen) if isinstance(chosen, Mapping) else {on or f"{ANY}/{ANY}": chosen}
    fields["max_price"] = to_sums(fields.get("max_price"))
    if isinstance(fields.get("metadata"), Mapping):
        fields["metadata"] = dict(fields["metadata"])
    fields["start"] = to_moment(fields.get("start"))
    fields["end"] = to_moment(fields.get("end"), after=fields["start"])
    fields["finish_by"] = to_moment(fields.get("finish_by"), after=fields["start"])
    fields["duration_s"] = to_length(fields.pop("duration", None))
    if fields["duration_s"] == 0:  # The service would read this as "not given", and book with no end.
        raise Invalid("`duration` must be above zero")
    fields["layout"] = fields.get("layout") or Layout.RIGID
    wait = to_length(fields.get("max_wait_s"))
    fields["max_wait_s"] = int(wait) if isinstance(wait, float) and wait.is_integer() else wait
    fields["until"] = _last_start(fields)
    if fields.get("cron") and fields.get("timezone") is None:
        fields["timezone"] = own_zone()
    return convert({**fields, "hold": hold}, CheckRequest)


def _workflow_on(resource: str, step: dict[str, Any]) -> dict[str, Any]:
    """A workflow of one part. A step's `PEER/*` matches only compute, so storage there is a storage item."""
    item = {name: dict(value) if isinstance(value, Mapping) else value for name, value in step.items()}
    only_storage = list(item.get("demand", ())) == ["storage"] and item.keys() <= {"demand", "where"}
    section = "storage" if only_storage and str(resource).endswith("/*") else "steps"
    return {"name": resource, section: [{"id": "main", "resource": resource, **item}]}


def _last_start(fields: dict[str, Any]) -> datetime | None:
    until = fields.get("until")
    if isinstance(until, str):
        until = read_last_start(until, datetime.now(UTC), None, fields["start"], fields.get("timezone"))
    return to_moment(until)


def _to_selected(instances: Instances) -> Instances:
    if not isinstance(instances, str):
        return instances
    ids = expand(instances, "instance")
    return ids if len(ids) > 1 else ids[0]


def to_sums(sums: MostToPay | None) -> dict[str, str] | None:
    if sums is not None and not isinstance(sums, Mapping):
        raise Invalid('`max_price` maps each currency to a sum, as in {"EUR": "100"}')
    return None if sums is None else {currency: str(amount) for currency, amount in sums.items()}


def to_maintenance(given: Mapping[str, Any]) -> Maintenance:
    fields = {**given, "start": to_moment(given.get("start"))}
    fields["end"] = to_moment(fields.get("end"), after=fields["start"])
    fields["duration_s"] = to_length(fields.pop("duration", fields.get("duration_s")))
    fields["until"] = _last_start(fields)
    # What has an `id` was read from the service, where no `timezone` means UTC.
    if fields.get("cron") and fields.get("timezone") is None and "id" not in fields:
        fields["timezone"] = own_zone()
    return convert(with_ranges_expanded(fields), Maintenance)


def with_ranges_expanded(maintenance: dict[str, Any]) -> dict[str, Any]:
    """`instances` may be a range or a list of them. An `instance` that is a range becomes `instances`."""
    one, named = maintenance.get("instance"), maintenance.get("instances")
    if named is None:
        if isinstance(one, str) and (ids := expand(one, "instance")) != [one]:
            return maintenance | {"instance": None, "instances": ids}
        return maintenance
    texts = map(str, named if isinstance(named, list | tuple) else [named])
    names = (name for text in texts for name in expand(text, "instances"))
    return maintenance | {"instances": list(islice(names, limits.INSTANCES + 1))}


def to_workflow(workflow: Definition) -> Workflow:
    """The workflow, validated, and without the `id` that a stored one has."""
    fields = msgspec.to_builtins(workflow if isinstance(workflow, Workflow) else dict(workflow))
    fields.pop("id", None)
    return convert(fields, Workflow)


def to_moment(
    when: When | None, after: datetime | None = None, day_of: datetime | None = None
) -> datetime | None:
    if isinstance(when, str):
        return read_time(when, datetime.now(UTC), after=after, day_of=day_of)
    if not isinstance(when, datetime):
        return when
    # Going through the timestamp also turns pendulum's and pandas' subclasses into what msgspec encodes.
    return datetime.fromtimestamp(when.timestamp(), UTC) if when.tzinfo else localise(when)


def to_length(length: Length | None) -> float | None:
    if isinstance(length, str):
        return read_length(length)
    return length.total_seconds() if isinstance(length, timedelta) else length


def own_zone() -> str:
    """A cron rule defaults to the machine's zone, like typed times. The service's default is UTC."""
    from pendulum.tz.local_timezone import get_local_timezone

    name: str | None = get_local_timezone().name
    if not name:
        raise Invalid("This machine's time zone has no name: give `timezone`, as in Europe/Paris")
    return name
