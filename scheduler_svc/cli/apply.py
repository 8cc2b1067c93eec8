"""`apply`, and the site files that it reads. A file is validated in full before anything is sent."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, TypeVar

from msgspec import Struct, structs
from typer import Argument

from scheduler_svc.cli import views
from scheduler_svc.cli.money import keyword
from scheduler_svc.cli.options import AsJson, Url, connected
from scheduler_svc.cli.output import local_zone, print_json, print_warnings, say
from scheduler_svc.client import Client, InTheWay
from scheduler_svc.client.question import own_zone, with_ranges_expanded
from scheduler_svc.client.typed import read_last_start, read_time
from scheduler_svc.importers.documents import errors_in, read_document, read_truth
from scheduler_svc.importers.native import to_workflow, with_values_listed
from scheduler_svc.model import limits
from scheduler_svc.model.backend import require_usable
from scheduler_svc.model.codec import convert
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.maintenance import OVER, Maintenance, MaintenanceView
from scheduler_svc.model.names import require_id
from scheduler_svc.model.notification import Notification, NotificationView, read_subject, read_types
from scheduler_svc.model.price import Partnership, PartnershipView, read_sums, read_tariff
from scheduler_svc.model.quantities import to_amounts
from scheduler_svc.model.quota import Quota, QuotaView, read_hours, require_limit, require_subject
from scheduler_svc.model.ranges import ID, expand
from scheduler_svc.model.resource import Instance, Resource, ResourceView, to_offer
from scheduler_svc.model.workflow import Workflow, WorkflowView

T = TypeVar("T")

_SECTIONS = "`resources`, `workflows`, `partnerships`, `quotas`, `notifications` or `maintenance`"


class Site(Struct, frozen=True, kw_only=True):
    resources: dict[str, Resource]
    workflows: dict[str, Workflow]
    partnerships: dict[str, Partnership]
    quotas: dict[str, Quota]
    notifications: dict[str, Notification]
    maintenance: dict[str, Maintenance]


def read_site(path: Path, now: datetime) -> Site:
    """A file that is one workflow counts as a site with that workflow, under its `id` or the file's name."""
    with errors_in(path):
        document = read_document(path)
        if document.keys() & {"steps", "storage"}:
            document = {"workflows": [{"id": path.stem.strip("-") or None, **document}]}
        if unknown := [key for key in document if key not in Site.__struct_fields__]:
            raise Invalid(f"Unknown key {unknown[0]!r}: the top level may have {_SECTIONS}")
        site = Site(
            resources=_by_id(document.get("resources"), "resources", _to_resource),
            workflows=_by_id(document.get("workflows"), "workflows", to_workflow),
            partnerships=_by_id(
                document.get("partnerships"), "partnerships", lambda each: _to_partnership(each, now)
            ),
            quotas=_by_id(document.get("quotas"), "quotas", _to_quota),
            notifications=_by_id(document.get("notifications"), "notifications", _to_notification),
            maintenance=_by_id(
                document.get("maintenance"), "maintenance", lambda each: _to_window(each, now)
            ),
        )
        if not any(structs.astuple(site)):
            raise Invalid(f"It has no {_SECTIONS}")
        return site


def read_workflow(path: Path) -> Workflow:
    with errors_in(path):
        document = read_document(path)
        if document.keys() & set(Site.__struct_fields__):
            raise Invalid("It is not one workflow: `apply` it, then name a workflow by its id")
        document.pop("id", None)
        return to_workflow(document)


def _by_id(section: object, name: str, read: Callable[[dict[str, Any]], T]) -> dict[str, T]:
    items: dict[str, T] = {}
    for place, key, item in _entries(section, name):
        with errors_in(place):
            if not isinstance(item, dict):
                raise Invalid("It must be a map of keys to values")
            fields = dict(item)
            item_id = fields.pop("id", key)
            if isinstance(item_id, bool) or not isinstance(item_id, str | int):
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
    pack = {"pack": read_truth(fields["pack"])} if "pack" in fields else {}
    written, ranges = _without_ranges(fields)
    if isinstance(backend := fields.get("backend"), dict) and backend.get("kind"):
        written = written | {"backend": backend | {"kind": str(backend["kind"]).strip().lower()}}
    if isinstance(tariffs := fields.get("tariffs"), list):
        written = written | {"tariffs": [_with_keywords(each, "buying", "strategy") for each in tariffs]}
    resource = convert(written | keywords | pack, Resource, from_text=True)
    to_offer(resource)  # before the ranges are written out, so that an error names the entry in the file
    for index, tariff in enumerate(resource.tariffs):
        read_tariff(tariff, f"tariffs[{index}]")
    if resource.backend:
        require_usable(resource.backend)
    instances = [
        _named(entry, name)
        for index, entry in enumerate(resource.instances)
        for name in ranges.get(index, [entry.id])
    ]
    return structs.replace(resource, instances=instances)


def _with_keywords(item: object, *keys: str) -> object:
    return (
        item | {key: keyword(item[key]) for key in keys if item.get(key)} if isinstance(item, dict) else item
    )


def _without_ranges(fields: dict[str, Any]) -> tuple[dict[str, Any], dict[int, list[str]]]:
    """The resource with the first id in place of each range, and all the ids by the entry's index."""
    if not isinstance(entries := fields.get("instances"), list):
        return fields, {}
    entries, ranges, seen = entries.copy(), {}, set()
    for index, entry in enumerate(entries):
        if not (isinstance(entry, dict) and isinstance(entry.get("id"), str)):
            continue
        field = f"instances[{index}].id"
        ranges[index] = expand(entry["id"], field)
        entries[index] = entry | {"id": ranges[index][0]}
        for name in ranges[index]:
            if require_id(name, field) in seen:
                raise Invalid(f"`{field}` repeats {name!r}")
            seen.add(name)
        if len(seen) > limits.INSTANCES:
            raise Invalid(f"`instances` stands for more than {limits.INSTANCES:,} instances")
    return fields | {"instances": entries}, ranges


def _named(entry: Instance, name: str) -> Instance:
    access = {way: address.replace(ID, name) for way, address in entry.access.items()}
    return structs.replace(entry, id=name, access=access, node=entry.node and entry.node.replace(ID, name))


def _to_quota(fields: dict[str, Any]) -> Quota:
    quota = convert(_with_keywords(fields, "period"), Quota, from_text=True)
    to_amounts(quota.max_concurrent, "max_concurrent")
    read_hours(quota.max_hours)
    read_sums(quota.max_spend, "max_spend")
    require_limit(quota, "It")
    return quota


def _to_partnership(fields: dict[str, Any], now: datetime) -> Partnership:
    if fields.get("until") is not None:
        with errors_in("`until`"):
            fields["until"] = read_time(str(fields["until"]), now, local_zone())
    partnership = convert(fields, Partnership, from_text=True)
    for index, member in enumerate(partnership.members):
        require_subject(member, f"members[{index}]")
    return partnership


def _to_notification(fields: dict[str, Any]) -> Notification:
    notification = convert(fields, Notification, from_text=True)
    return structs.replace(
        notification, subject=read_subject(notification), events=list(read_types(notification))
    )


def _to_window(fields: dict[str, Any], now: datetime) -> Maintenance:
    """A maintenance window's times are written as on the command line."""
    times: dict[str, datetime] = {}
    for key in ("start", "end"):
        if fields.get(key) is not None:
            with errors_in(f"`{key}`"):
                times[key] = read_time(str(fields[key]), now, local_zone(), after=times.get("start"))
    if len(times) == 2 and times["end"] <= times["start"]:
        raise Invalid("`end` is not after `start`")
    switches = {key: read_truth(fields[key]) for key in ("force", "soonest") if key in fields}
    if fields.get("cron") and fields.get("timezone") is None:
        fields["timezone"] = own_zone()
    if fields.get("until") is not None:
        with errors_in("`until`"):
            zone = str(fields.get("timezone") or "")
            times["until"] = read_last_start(
                str(fields["until"]), now, local_zone(), times.get("start"), zone
            )
    window = convert(with_ranges_expanded(fields | times | switches), Maintenance, from_text=True)
    return with_values_listed(window)


class Applied(Struct, frozen=True):
    resources: list[ResourceView] = []
    workflows: list[WorkflowView] = []
    quotas: list[QuotaView] = []
    maintenance: list[MaintenanceView] = []
    partnerships: list[PartnershipView] = []
    notifications: list[NotificationView] = []


def apply(
    file: Annotated[Path, Argument(metavar="FILE", help="YAML, TOML or JSON; - is standard input.")],
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Create or replace what a site file has: resources, workflows, quotas, maintenance and the rest."""
    with connected(url, as_json) as client:
        site = read_site(file, datetime.now(UTC))
        if as_json:
            print_json(apply_site(client, site))
            return
        try:
            apply_site(client, site, say)
        except InTheWay as refusal:
            say("These bookings are in the way:")
            views.list_bookings(refusal.bookings)
            raise


def apply_site(client: Client, site: Site, tell: Callable[[str], None] = lambda _: None) -> Applied:
    applied = Applied()
    for name, partnership in site.partnerships.items():  # first, as tariffs name them
        applied.partnerships.append(client.put_partnership(name, partnership))
        tell(f"Applied partnership {name}")
        print_warnings(applied.partnerships[-1].warnings, f"partnerships.{name}: ")
    for resource_id, resource in site.resources.items():
        applied.resources.append(client.put_resource(resource_id, resource))
        tell(f"Applied resource {applied.resources[-1].resource}")
        print_warnings(applied.resources[-1].warnings, f"resources.{resource_id}: ")
    for workflow_id, workflow in site.workflows.items():
        applied.workflows.append(client.put_workflow(workflow_id, workflow))
        tell(f"Applied workflow {workflow_id}")
        print_warnings(applied.workflows[-1].warnings, f"workflows.{workflow_id}: ")
    for quota_id, quota in site.quotas.items():
        applied.quotas.append(client.put_quota(quota_id, quota))
        tell(f"Applied quota {quota_id}")
        print_warnings(applied.quotas[-1].warnings, f"quotas.{quota_id}: ")
    for notification_id, notification in site.notifications.items():
        with errors_in(f"notifications.{notification_id}"):
            applied.notifications.append(client.put_notification(notification_id, notification))
        tell(f"Applied notification {notification_id}")
    for window_id, window in site.maintenance.items():
        if not (closed := _put_unless_over(client, window_id, window)):
            tell(f"Skipped maintenance {window_id}, which is over")
            continue
        applied.maintenance.append(closed)
        forced = f": {len(closed.moved)} moved, {len(closed.preempted)} preempted" if window.force else ""
        tell(f"Applied maintenance {window_id}{forced}")
    return applied


def _put_unless_over(client: Client, window_id: str, window: Maintenance) -> MaintenanceView | None:
    """None if it is over. When a rolling one ends depends on the instances, so the service may say so too."""
    last = window.until if window.cron or window.rolling or window.soonest else window.end
    if last and last <= datetime.now(UTC):
        return None
    try:
        return client.put_maintenance(window_id, window)
    except Invalid as error:
        if OVER not in str(error):
            raise
        return None
