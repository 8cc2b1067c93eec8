"""Files of resources, workflows, quotas and maintenance, validated in full before anything is sent."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from scheduler_svc.cli.configuration import read_truth
from scheduler_svc.cli.documents import naming, read_document
from scheduler_svc.cli.output import local_zone
from scheduler_svc.client.typed import read_time
from scheduler_svc.model.codec import convert
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.maintenance import Maintenance
from scheduler_svc.model.names import require_id
from scheduler_svc.model.quantities import to_amounts
from scheduler_svc.model.quota import Quota
from scheduler_svc.model.resource import Resource, to_offer
from scheduler_svc.model.workflow import Workflow
from scheduler_svc.planning import graph

T = TypeVar("T")

_SECTIONS = "`resources`, `workflows`, `quotas` or `maintenance`"


class Site(Struct, frozen=True, kw_only=True):
    resources: dict[str, Resource]
    workflows: dict[str, Workflow]
    quotas: dict[str, Quota]
    maintenance: dict[str, Maintenance]


def read_site(path: Path, now: datetime) -> Site:
    """A file that is one workflow counts as a site with that workflow, under its `id` or the file's name."""
    with naming(path):
        document = read_document(path)
        if document.keys() & {"steps", "storage"}:
            document = {"workflows": [{"id": path.stem.strip("-") or None, **document}]}
        if unknown := [key for key in document if key not in Site.__struct_fields__]:
            raise Invalid(f"Unknown key {unknown[0]!r}: the top level may have {_SECTIONS}")
        site = Site(
            resources=_by_id(document.get("resources"), "resources", _to_resource),
            workflows=_by_id(document.get("workflows"), "workflows", _to_workflow),
            quotas=_by_id(document.get("quotas"), "quotas", _to_quota),
            maintenance=_by_id(
                document.get("maintenance"), "maintenance", lambda each: _to_window(each, now)
            ),
        )
        if not (site.resources or site.workflows or site.quotas or site.maintenance):
            raise Invalid(f"It has no {_SECTIONS}")
        return site


def read_workflow(path: Path) -> Workflow:
    with naming(path):
        document = read_document(path)
        if document.keys() & set(Site.__struct_fields__):
            raise Invalid("It is not one workflow: `apply` it, then name a workflow by its id")
        document.pop("id", None)
        return _to_workflow(document)


def _by_id(section: object, name: str, read: Callable[[dict[str, Any]], T]) -> dict[str, T]:
    items: dict[str, T] = {}
    for place, key, item in _entries(section, name):
        with naming(place):
            if not isinstance(item, dict):
                raise Invalid("It must be a map of keys to values")
            fields = dict(item)
            item_id = fields.pop("id", key)
            if item_id is None or isinstance(item_id, bool) or not isinstance(item_id, str | int):
                raise Invalid("It needs an `id`")
            item_id = require_id(str(item_id), "id")
            if key not in (None, item_id):
                raise Invalid(f"Its `id`, {item_id!r}, differs from its key")
            if item_id in items:
                raise Invalid(f"The id {item_id!r} is repeated")
            items[item_id] = read(fields)
    return items


def _entries(section: object, name: str) -> list[tuple[str, object, object]]:
    match section:
        case None:
            return []
        case dict():
            return [(f"{name}.{key}", key, item) for key, item in section.items()]
        case list():
            return [(f"{name}[{index}]", None, item) for index, item in enumerate(section)]
    raise Invalid(f"`{name}` must be a map by id, or a list of items with an `id`")


def _to_resource(fields: dict[str, Any]) -> Resource:
    keywords = {key: str(fields[key]).strip().lower() for key in ("kind", "placement") if fields.get(key)}
    resource = convert(fields | keywords, Resource, from_text=True)
    to_offer(resource)
    return resource


def _to_workflow(fields: dict[str, Any]) -> Workflow:
    workflow = convert(fields, Workflow, from_text=True)
    graph.read_workflow(workflow)
    return workflow


def _to_quota(fields: dict[str, Any]) -> Quota:
    quota = convert(fields, Quota, from_text=True)
    amounts = to_amounts(quota.max_concurrent, "max_concurrent")
    if not amounts and quota.max_duration_s is None and quota.max_priority is None:
        raise Invalid("It needs `max_concurrent`, `max_duration_s` or `max_priority`")
    return quota


def _to_window(fields: dict[str, Any], now: datetime) -> Maintenance:
    """Its times are read as on the command line."""
    times: dict[str, datetime] = {}
    for key in ("start", "end"):
        if fields.get(key) is not None:
            with naming(f"`{key}`"):
                times[key] = read_time(str(fields[key]), now, local_zone(), after=times.get("start"))
    if len(times) == 2 and times["end"] <= times["start"]:
        raise Invalid("`end` is not after `start`")
    force = {"force": read_truth(fields["force"])} if "force" in fields else {}
    return convert(fields | times | force, Maintenance, from_text=True)
