"""The client's calls for resources, workflows, quotas, maintenance and reports."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from scheduler_svc.client.connection import Connection
from scheduler_svc.client.errors import unexpected
from scheduler_svc.client.question import (
    Definition,
    When,
    to_maintenance,
    to_moment,
    to_workflow,
)
from scheduler_svc.client.typed import read_month
from scheduler_svc.model.backend import BackendView
from scheduler_svc.model.codec import convert
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.feed import PeerView, PlannerView
from scheduler_svc.model.maintenance import Maintenance, MaintenanceView
from scheduler_svc.model.names import require_id
from scheduler_svc.model.notification import Notification, NotificationView
from scheduler_svc.model.page import Page
from scheduler_svc.model.price import Partnership, PartnershipView
from scheduler_svc.model.quota import Quota, QuotaView
from scheduler_svc.model.resource import Resource, ResourceView
from scheduler_svc.model.timeline import HeatmapFilters, HeatmapRow
from scheduler_svc.model.upload import ImportedWorkflow, Upload
from scheduler_svc.model.usage import CHARGE_KEYS, ChargeRow, GroupBy, Side, UsageRow
from scheduler_svc.model.workflow import WorkflowView

T = TypeVar("T")


class SiteCalls:
    """The part of `Client` that reads and sets what a site offers, and its reports."""

    _connection: Connection

    def put_resource(
        self,
        resource_id: str,
        resource: Resource | ResourceView | Mapping[str, Any],
        *,
        if_match: str | None = None,
    ) -> ResourceView:
        """Like each `put_`, it raises `Changed` if given a view, or an `if_match`, that is out of date."""
        return self._put("resources", resource_id, ResourceView, resource, if_match)

    def resource(self, resource_id: str, *, access: bool = False) -> ResourceView:
        query = {"access": access or None}
        return self._connection.call("GET", path_of("resources", resource_id), ResourceView, query=query)

    def resources(self) -> Iterator[ResourceView]:
        """The resources of every peer."""
        return self._connection.items("/v1/resources", Page[ResourceView])

    def delete_resource(self, resource_id: str, *, if_match: str | None = None) -> None:
        self._connection.send("DELETE", path_of("resources", resource_id), if_match=if_match)

    def put_workflow(
        self, workflow_id: str, workflow: Definition, *, if_match: str | None = None
    ) -> WorkflowView:
        if_match = if_match or _version_read(workflow_id, workflow)
        return self._put("workflows", workflow_id, WorkflowView, to_workflow(workflow), if_match)

    def workflow(self, workflow_id: str) -> WorkflowView:
        return self._connection.call("GET", path_of("workflows", workflow_id), WorkflowView)

    def workflows(self) -> Iterator[WorkflowView]:
        return self._connection.items("/v1/workflows", Page[WorkflowView])

    def import_workflow(self, file: str | PathLike[str], **answers: Any) -> ImportedWorkflow:
        """Have the service read a file: our own format, WfFormat, Argo or packed CWL. Nothing is stored.

        `answers` are fields of `Upload`, such as `compute` and `default_duration_s`. What the file still
        leaves open is in `facts["questions"]` of the `Invalid`.
        """
        path = Path(file)
        upload = convert({"content": path.read_bytes(), "filename": path.name, **answers}, Upload)
        return self._connection.call("POST", "/v1/import", ImportedWorkflow, upload)

    def workflow_peers(self, workflow_id: str) -> list[str]:
        return list(self._connection.items(f"{path_of('workflows', workflow_id)}/peers", Page[str]))

    def delete_workflow(self, workflow_id: str, *, if_match: str | None = None) -> None:
        self._connection.send("DELETE", path_of("workflows", workflow_id), if_match=if_match)

    def put_quota(
        self, quota_id: str, quota: Quota | QuotaView | Mapping[str, Any], *, if_match: str | None = None
    ) -> QuotaView:
        return self._put("quotas", quota_id, QuotaView, quota, if_match)

    def quota(self, quota_id: str) -> QuotaView:
        return self._connection.call("GET", path_of("quotas", quota_id), QuotaView)

    def quotas(self) -> Iterator[QuotaView]:
        return self._connection.items("/v1/quotas", Page[QuotaView])

    def delete_quota(self, quota_id: str, *, if_match: str | None = None) -> None:
        self._connection.send("DELETE", path_of("quotas", quota_id), if_match=if_match)

    def put_partnership(
        self,
        name: str,
        partnership: Partnership | PartnershipView | Mapping[str, Any],
        *,
        if_match: str | None = None,
    ) -> PartnershipView:
        if isinstance(partnership, Mapping):
            partnership = {**partnership, "until": to_moment(partnership.get("until"))}
        return self._put("partnerships", name, PartnershipView, partnership, if_match)

    def partnership(self, name: str) -> PartnershipView:
        return self._connection.call("GET", path_of("partnerships", name), PartnershipView)

    def partnerships(self) -> Iterator[PartnershipView]:
        return self._connection.items("/v1/partnerships", Page[PartnershipView])

    def delete_partnership(self, name: str, *, if_match: str | None = None) -> None:
        self._connection.send("DELETE", path_of("partnerships", name), if_match=if_match)

    def put_notification(
        self,
        notification_id: str,
        notification: Notification | NotificationView | Mapping[str, Any],
        *,
        if_match: str | None = None,
    ) -> NotificationView:
        """Without a `url`, as in a view, it keeps its address."""
        return self._put("notifications", notification_id, NotificationView, notification, if_match)

    def notification(self, notification_id: str) -> NotificationView:
        return self._connection.call("GET", path_of("notifications", notification_id), NotificationView)

    def notifications(self) -> Iterator[NotificationView]:
        return self._connection.items("/v1/notifications", Page[NotificationView])

    def delete_notification(self, notification_id: str, *, if_match: str | None = None) -> None:
        self._connection.send("DELETE", path_of("notifications", notification_id), if_match=if_match)

    def put_maintenance(
        self,
        window_id: str,
        window: Maintenance | MaintenanceView | Mapping[str, Any],
        *,
        if_match: str | None = None,
        dry_run: bool = False,
    ) -> MaintenanceView:
        """Close instances for a time, or raise `InTheWay`. A dict may have typed times, lengths and ranges.

        A dry run changes nothing, and says what `force` would move and preempt.
        """
        if_match = if_match or _version_read(window_id, window)
        body = to_maintenance(window) if isinstance(window, Mapping) else window
        path, query = path_of("maintenance", window_id), {"dry_run": dry_run or None}
        return self._connection.call("PUT", path, MaintenanceView, body, query, if_match)

    def maintenance(self, window_id: str) -> MaintenanceView:
        return self._connection.call("GET", path_of("maintenance", window_id), MaintenanceView)

    def maintenance_windows(self) -> Iterator[MaintenanceView]:
        return self._connection.items("/v1/maintenance", Page[MaintenanceView])

    def delete_maintenance(self, window_id: str, *, if_match: str | None = None) -> None:
        self._connection.send("DELETE", path_of("maintenance", window_id), if_match=if_match)

    def calendar(self, scheduling_id: str | None = None) -> str:
        """One scheduling, or all of the project's, as iCalendar."""
        folder = "/v1" if scheduling_id is None else path_of("schedulings", scheduling_id)
        return self._text(f"{folder}/calendar.ics", "text/calendar")

    def usage(
        self,
        *,
        since: When | None = None,
        until: When | None = None,
        group_by: GroupBy | str = GroupBy.PROJECT,
    ) -> list[UsageRow]:
        """Booked and available amount-hours on this peer, by default over the last 30 days."""
        query = {**period_query(since, until), "group_by": str(group_by)}
        return self._connection.call("GET", "/v1/reports/usage", Page[UsageRow], query=query).items

    def usage_csv(
        self,
        *,
        since: When | None = None,
        until: When | None = None,
        group_by: GroupBy | str = GroupBy.PROJECT,
    ) -> str:
        return self._text(
            "/v1/reports/usage",
            "text/csv",
            **period_query(since, until),
            group_by=str(group_by),
            format="csv",
        )

    def charges(
        self,
        *,
        month: str | None = None,
        since: When | None = None,
        until: When | None = None,
        side: Side | str = Side.EARNED,
        group_by: Sequence[str] = CHARGE_KEYS,
    ) -> list[ChargeRow]:
        """What this peer has earned, or its projects have spent. A `month` such as "2027-01" is in UTC."""
        query = _charges_query(month, since, until, side, group_by)
        return self._connection.call("GET", "/v1/reports/charges", Page[ChargeRow], query=query).items

    def charges_csv(
        self,
        *,
        month: str | None = None,
        since: When | None = None,
        until: When | None = None,
        side: Side | str = Side.EARNED,
        group_by: Sequence[str] = CHARGE_KEYS,
    ) -> str:
        query = _charges_query(month, since, until, side, group_by)
        return self._text("/v1/reports/charges", "text/csv", **query, format="csv")

    def heatmap(
        self,
        *,
        since: When | None = None,
        until: When | None = None,
        buckets: int = 24,
        dimension: str | None = None,
        resources: Sequence[str] = (),
        instances: Sequence[str] = (),
        where: Sequence[str] = (),
        project: str | None = None,
        user: str | None = None,
        group_by: str | None = None,
        opened: Sequence[str] = (),
        closed: Sequence[str] = (),
    ) -> Iterator[HeatmapRow]:
        """Peak use, by default for a day from now, with instances folded by resource and label.

        `where` has conditions such as "gpu_memory>=40Gi", and `opened` and `closed` have keys of rows.
        """
        lists = {"resources": resources, "instances": instances, "open": opened, "closed": closed}
        query = {
            **period_query(since, until),
            **{name: _joined(given, ",") for name, given in lists.items()},
            "buckets": buckets,
            "dimension": dimension,
            "where": _joined(where, ";"),
            "project": project,
            "user": user,
            "group_by": group_by,
        }
        return self._connection.items("/v1/heatmap", Page[HeatmapRow], query)

    def heatmap_filters(self) -> HeatmapFilters:
        return self._connection.call("GET", "/v1/heatmap/filters", HeatmapFilters)

    def backends(self) -> Iterator[BackendView]:
        return self._connection.items("/v1/backends", Page[BackendView])

    def peers(self) -> Iterator[PeerView]:
        return self._connection.items("/v1/peers", Page[PeerView])

    def planner(self, peer_id: str) -> PlannerView:
        return self._connection.call("GET", path_of("planners", peer_id), PlannerView)

    def _put(self, collection: str, item_id: str, into: type[T], item: object, if_match: str | None) -> T:
        body = dict(item) if isinstance(item, Mapping) else item
        if_match = if_match or _version_read(item_id, item)
        return self._connection.call("PUT", path_of(collection, item_id), into, body, if_match=if_match)

    def _text(self, path: str, media_type: str, **query: str) -> str:
        response = self._connection.send("GET", path, query=query)
        if not response.headers.get("Content-Type", "").startswith(media_type):
            raise unexpected(response, f"it is not {media_type}")
        return response.text


def path_of(collection: str, item_id: str) -> str:
    return f"/v1/{collection}/{require_id(item_id, 'id')}"


def _version_read(item_id: str, item: object) -> str | None:
    """The `etag` of a view that is put back under its own id. A copy to another id is unconditional."""
    return getattr(item, "etag", None) if getattr(item, "id", None) == item_id else None


def _charges_query(
    month: str | None, since: When | None, until: When | None, side: str, group_by: Sequence[str]
) -> dict[str, str]:
    if month is not None and (since or until):
        raise Invalid("Give either `month`, or `since` and `until`")
    period = period_query(since, until) if month is None else period_query(*read_month(month))
    return {**period, "side": str(side), "group_by": _joined(group_by, ",")}


def _joined(texts: Sequence[str], separator: str) -> str:
    return texts if isinstance(texts, str) else separator.join(texts)


def period_query(since: When | None, until: When | None) -> dict[str, str]:
    moments = {"from": to_moment(since), "to": to_moment(until)}
    return {name: moment.isoformat() for name, moment in moments.items() if moment}
