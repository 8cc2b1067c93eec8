"""One method for each route, and `hold`, `book` and `wait` on top of them."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar, Unpack, overload

from msgspec import structs

from scheduler_svc.client import signing_in, watching
from scheduler_svc.client.connection import Connection
from scheduler_svc.client.errors import DoesNotFit, unexpected
from scheduler_svc.client.oauth import DeviceCode
from scheduler_svc.client.question import (
    Definition,
    Length,
    MostToPay,
    Question,
    When,
    to_length,
    to_maintenance,
    to_moment,
    to_request,
    to_sums,
    to_workflow,
)
from scheduler_svc.client.refusal import refused_change
from scheduler_svc.client.typed import is_clock_alone, read_month
from scheduler_svc.model import limits
from scheduler_svc.model.backend import BackendView
from scheduler_svc.model.booking import BookingView
from scheduler_svc.model.caller import Identity
from scheduler_svc.model.check import CheckResult, Slots
from scheduler_svc.model.codec import convert
from scheduler_svc.model.errors import Invalid, Refused, Unavailable
from scheduler_svc.model.events import Event, News
from scheduler_svc.model.feed import PeerView, PlannerView
from scheduler_svc.model.maintenance import Maintenance, MaintenanceView
from scheduler_svc.model.names import require_id
from scheduler_svc.model.notification import Notification, NotificationView
from scheduler_svc.model.page import Page
from scheduler_svc.model.price import Partnership, PartnershipView
from scheduler_svc.model.quantities import Quantity
from scheduler_svc.model.quota import Quota, QuotaView
from scheduler_svc.model.resource import Resource, ResourceView
from scheduler_svc.model.scheduling import (
    ChangeRequest,
    ConfirmRequest,
    Order,
    ReasonQuery,
    SchedulingView,
    State,
)
from scheduler_svc.model.usage import CHARGE_KEYS, ChargeRow, GroupBy, Side, UsageRow
from scheduler_svc.model.workflow import WorkflowView

T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:8700"


class Client:
    """Talks to one peer, which coordinates with the others. Every failure is a `Problem`."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        project: str | None = None,
        timeout_s: float = 30,
        retries: int = 4,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        url = (url or os.environ.get("SCHEDULER_URL", "")).strip() or DEFAULT_URL
        token = (os.environ.get("SCHEDULER_TOKEN", "").strip() or None) if token is None else token.strip()
        project = (os.environ.get("SCHEDULER_PROJECT", "") if project is None else project).strip()
        self._connection = Connection(url, token, timeout_s, retries, sleep, project)

    @property
    def url(self) -> str:
        return self._connection.url

    def __repr__(self) -> str:
        return f"Client({self.url!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def me(self) -> Identity:
        return self._connection.call("GET", "/v1/me", Identity)

    def login(self, show: Callable[[DeviceCode], None]) -> Identity:
        """Sign in by the device flow, and store that. `show` tells the person where to confirm the code."""
        return signing_in.login(self._connection, show)

    def logout(self) -> bool:
        """Forget and revoke the stored sign-in. False if there was none."""
        return signing_in.logout(self._connection)

    def check(
        self, workflow: str | Definition | None = None, *, hold: bool = False, **question: Unpack[Question]
    ) -> CheckResult:
        """Whether it fits, and if not, why and when. `workflow` is a stored one's id, a struct or a dict."""
        path = f"{_path('workflows', workflow)}/check" if isinstance(workflow, str) else "/v1/check"
        return self._connection.call("POST", path, CheckResult, to_request(workflow, question, hold=hold))

    def slots(
        self,
        workflow: str | Definition | None = None,
        *,
        limit: int | None = None,
        **question: Unpack[Question],
    ) -> Slots:
        """The stretches of starts that fit until `finish_by`: all of them, or the first `limit`."""
        path = f"{_path('workflows', workflow)}/slots" if isinstance(workflow, str) else "/v1/slots"
        request = to_request(workflow, question, hold=False)

        def page(had: int, cursor: str | None) -> Slots:
            query = {
                "limit": limits.PAGE if limit is None else min(limits.PAGE, limit - had),
                "cursor": cursor,
            }
            return self._connection.call("POST", path, Slots, request, query)

        found = page(0, None)
        while found.next and len(found.items) != limit:
            more = page(len(found.items), found.next)
            found = structs.replace(found, items=found.items + more.items, next=more.next)
        return found

    def hold(self, workflow: str | Definition | None = None, **question: Unpack[Question]) -> CheckResult:
        """Hold the capacity until `hold_expires_at`, or raise `DoesNotFit`."""
        result = self.check(workflow, hold=True, **question)
        if not result.available:
            raise DoesNotFit(result)
        return result

    def book(self, workflow: str | Definition | None = None, **question: Unpack[Question]) -> SchedulingView:
        """Hold and confirm, or raise `DoesNotFit`."""
        return self.confirm(self.hold(workflow, **question))

    def confirm(self, held: str | CheckResult, revision: int | None = None) -> SchedulingView:
        """Confirm a scheduling by its id, or exactly the hold that a result describes."""
        if isinstance(held, CheckResult):
            revision, held = held.revision, held.scheduling_id or ""
        path = f"{_path('schedulings', held)}/confirm"
        try:
            return self._connection.call("POST", path, SchedulingView, ConfirmRequest(revision=revision))
        except Unavailable as problem:
            problem.facts["scheduling_id"] = held
            problem.add_note(f"It is safe to confirm {held} again.")
            raise

    def change(
        self,
        scheduling_id: str,
        *,
        start: When | None = None,
        end: When | None = None,
        demand: Mapping[str, Quantity] | None = None,
        nodes: int | None = None,
        copies: int | None = None,
        max_price: MostToPay | None = None,
        occurrence: int | None = None,
        reason: str | None = None,
    ) -> SchedulingView:
        """Move, extend, shorten or resize, or raise `DoesNotFit`. `start` alone keeps the length.

        A `start` such as "15:00" keeps the scheduling's day. Of a series, name the `occurrence`.
        """

        def present() -> SchedulingView:
            return watching.narrowed(self.scheduling(scheduling_id), occurrence)

        keeps_day = isinstance(start, str) and is_clock_alone(start)
        since = to_moment(start, day_of=watching.movable_start(present()) if keeps_day else None)
        size = {"demand": demand if demand is None else dict(demand), "nodes": nodes, "copies": copies}
        request = convert(size | {"max_price": to_sums(max_price), "reason": reason}, ChangeRequest)
        request = structs.replace(request, start=since, end=to_moment(end, after=since))
        try:
            return self._connection.call(
                "PATCH",
                _path("schedulings", scheduling_id),
                SchedulingView,
                request,
                {"occurrence": occurrence},
            )
        except Refused as problem:
            raise refused_change(problem, request, present) from None

    def resize(
        self,
        scheduling_id: str,
        *,
        demand: Mapping[str, Quantity] | None = None,
        nodes: int | None = None,
        copies: int | None = None,
        max_price: MostToPay | None = None,
        occurrence: int | None = None,
        reason: str | None = None,
    ) -> SchedulingView:
        """Grow or shrink a scheduling of one step, or raise `DoesNotFit`. One that runs stays where it is."""
        return self.change(
            scheduling_id,
            demand=demand,
            nodes=nodes,
            copies=copies,
            max_price=max_price,
            occurrence=occurrence,
            reason=reason,
        )

    def cancel(self, scheduling_id: str, *, occurrence: int | None = None, reason: str | None = None) -> None:
        """Drop a hold, cancel a scheduling or one occurrence, or release a running one from now."""
        query = {"occurrence": occurrence, "reason": convert({"reason": reason}, ReasonQuery).reason}
        self._connection.send("DELETE", _path("schedulings", scheduling_id), query=query)

    def checkin(self, scheduling_id: str, *, occurrence: int | None = None) -> SchedulingView:
        """Keep it from being released as a no-show. Of a series, by default the first that is not over."""
        path = f"{_path('schedulings', scheduling_id)}/checkin"
        return self._connection.call("POST", path, SchedulingView, query={"occurrence": occurrence})

    def wait(
        self,
        scheduling_id: str,
        *,
        timeout: Length | None = None,
        occurrence: int | None = None,
        on_change: Callable[[SchedulingView], None] | None = None,
        part: Callable[[SchedulingView], list[BookingView]] | None = None,
    ) -> SchedulingView:
        """Block until it runs, and return it with its `access`. A series is cut down to one occurrence.

        It waits up to five minutes more for the runners of the steps that have started.
        Raises `TimedOut`, or `Refused` if it has ended. `on_change` hears of each new state, start or risk.
        `part` picks some of its bookings: it then waits until those have started, and none is `pending`.
        """
        path = _path("schedulings", scheduling_id)
        return watching.wait(self._connection, path, to_length(timeout), occurrence, on_change, part)

    @overload
    def events(
        self, cursor: str | None = None, *, follow: bool = False, scheduling_id: str | None = None
    ) -> Iterator[Event]: ...

    @overload
    def events(
        self,
        cursor: str | None = None,
        *,
        follow: bool = False,
        notices: bool,
        scheduling_id: str | None = None,
    ) -> Iterator[News]: ...

    def events(
        self,
        cursor: str | None = None,
        *,
        follow: bool = False,
        notices: bool = False,
        scheduling_id: str | None = None,
    ) -> Iterator[News]:
        """The events after the one with this id, or after this call for "now". Following has no end."""
        if cursor == watching.NOW:
            cursor = watching.position(self._connection)
        return watching.events(self._connection, cursor, follow, notices, scheduling_id)

    def scheduling(self, scheduling_id: str) -> SchedulingView:
        return self._connection.call("GET", _path("schedulings", scheduling_id), SchedulingView)

    def schedulings(
        self,
        *,
        state: State | str | None = None,
        since: When | None = None,
        until: When | None = None,
        project: str | None = None,
        user: str | None = None,
        resource: str | None = None,
        q: str | None = None,
        order: Order | str | None = None,
        summary: bool = False,
    ) -> Iterator[SchedulingView]:
        """`q` has words to search for, and `summary` leaves out the bookings."""
        query = {
            "state": state and str(state),
            "project": project,
            "user": user,
            "resource": resource,
            "q": q,
        }
        query |= {
            "order": order and str(order),
            "summary": "true" if summary else None,
            **_period(since, until),
        }
        return self._connection.items("/v1/schedulings", Page[SchedulingView], query)

    def bookings(self, *, since: When | None = None, until: When | None = None) -> Iterator[BookingView]:
        """This peer's live bookings, or with a period, its history too."""
        return self._connection.items("/v1/bookings", Page[BookingView], _period(since, until))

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
        return self._connection.call("GET", _path("resources", resource_id), ResourceView, query=query)

    def resources(self) -> Iterator[ResourceView]:
        """The resources of every peer."""
        return self._connection.items("/v1/resources", Page[ResourceView])

    def delete_resource(self, resource_id: str, *, if_match: str | None = None) -> None:
        self._connection.send("DELETE", _path("resources", resource_id), if_match=if_match)

    def put_workflow(
        self, workflow_id: str, workflow: Definition, *, if_match: str | None = None
    ) -> WorkflowView:
        if_match = if_match or _version_read(workflow_id, workflow)
        return self._put("workflows", workflow_id, WorkflowView, to_workflow(workflow), if_match)

    def workflow(self, workflow_id: str) -> WorkflowView:
        return self._connection.call("GET", _path("workflows", workflow_id), WorkflowView)

    def workflows(self) -> Iterator[WorkflowView]:
        return self._connection.items("/v1/workflows", Page[WorkflowView])

    def workflow_peers(self, workflow_id: str) -> list[str]:
        return list(self._connection.items(f"{_path('workflows', workflow_id)}/peers", Page[str]))

    def delete_workflow(self, workflow_id: str, *, if_match: str | None = None) -> None:
        self._connection.send("DELETE", _path("workflows", workflow_id), if_match=if_match)

    def put_quota(
        self, quota_id: str, quota: Quota | QuotaView | Mapping[str, Any], *, if_match: str | None = None
    ) -> QuotaView:
        return self._put("quotas", quota_id, QuotaView, quota, if_match)

    def quota(self, quota_id: str) -> QuotaView:
        return self._connection.call("GET", _path("quotas", quota_id), QuotaView)

    def quotas(self) -> Iterator[QuotaView]:
        return self._connection.items("/v1/quotas", Page[QuotaView])

    def delete_quota(self, quota_id: str, *, if_match: str | None = None) -> None:
        self._connection.send("DELETE", _path("quotas", quota_id), if_match=if_match)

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
        return self._connection.call("GET", _path("partnerships", name), PartnershipView)

    def partnerships(self) -> Iterator[PartnershipView]:
        return self._connection.items("/v1/partnerships", Page[PartnershipView])

    def delete_partnership(self, name: str, *, if_match: str | None = None) -> None:
        self._connection.send("DELETE", _path("partnerships", name), if_match=if_match)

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
        return self._connection.call("GET", _path("notifications", notification_id), NotificationView)

    def notifications(self) -> Iterator[NotificationView]:
        return self._connection.items("/v1/notifications", Page[NotificationView])

    def delete_notification(self, notification_id: str, *, if_match: str | None = None) -> None:
        self._connection.send("DELETE", _path("notifications", notification_id), if_match=if_match)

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
        path, query = _path("maintenance", window_id), {"dry_run": "true"} if dry_run else {}
        return self._connection.call("PUT", path, MaintenanceView, body, query, if_match)

    def maintenance(self, window_id: str) -> MaintenanceView:
        return self._connection.call("GET", _path("maintenance", window_id), MaintenanceView)

    def maintenance_windows(self) -> Iterator[MaintenanceView]:
        return self._connection.items("/v1/maintenance", Page[MaintenanceView])

    def delete_maintenance(self, window_id: str, *, if_match: str | None = None) -> None:
        self._connection.send("DELETE", _path("maintenance", window_id), if_match=if_match)

    def calendar(self, scheduling_id: str | None = None) -> str:
        """One scheduling, or all of the project's, as iCalendar."""
        folder = "/v1" if scheduling_id is None else _path("schedulings", scheduling_id)
        return self._text(f"{folder}/calendar.ics", "text/calendar")

    def usage(
        self,
        *,
        since: When | None = None,
        until: When | None = None,
        group_by: GroupBy | str = GroupBy.PROJECT,
    ) -> list[UsageRow]:
        """Booked and available amount-hours on this peer, by default over the last 30 days."""
        query = {**_period(since, until), "group_by": str(group_by)}
        return self._connection.call("GET", "/v1/reports/usage", Page[UsageRow], query=query).items

    def usage_csv(
        self,
        *,
        since: When | None = None,
        until: When | None = None,
        group_by: GroupBy | str = GroupBy.PROJECT,
    ) -> str:
        return self._text(
            "/v1/reports/usage", "text/csv", **_period(since, until), group_by=str(group_by), format="csv"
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

    def backends(self) -> Iterator[BackendView]:
        return self._connection.items("/v1/backends", Page[BackendView])

    def peers(self) -> Iterator[PeerView]:
        return self._connection.items("/v1/peers", Page[PeerView])

    def planner(self, peer_id: str) -> PlannerView:
        return self._connection.call("GET", _path("planners", peer_id), PlannerView)

    def _put(self, collection: str, item_id: str, into: type[T], item: object, if_match: str | None) -> T:
        body = dict(item) if isinstance(item, Mapping) else item
        if_match = if_match or _version_read(item_id, item)
        return self._connection.call("PUT", _path(collection, item_id), into, body, if_match=if_match)

    def _text(self, path: str, media_type: str, **query: str) -> str:
        response = self._connection.send("GET", path, query=query)
        if not response.headers.get("Content-Type", "").startswith(media_type):
            raise unexpected(response, f"it is not {media_type}")
        return response.text


def _path(collection: str, item_id: str) -> str:
    return f"/v1/{collection}/{require_id(item_id, 'id')}"


def _version_read(item_id: str, item: object) -> str | None:
    """The version of a view that is put back. One that is copied to another id has none there."""
    return getattr(item, "etag", None) if getattr(item, "id", None) == item_id else None


def _charges_query(
    month: str | None, since: When | None, until: When | None, side: str, group_by: Sequence[str]
) -> dict[str, str]:
    if month is not None and (since or until):
        raise Invalid("Give either `month`, or `since` and `until`")
    period = _period(since, until) if month is None else _period(*read_month(month))
    keys = group_by if isinstance(group_by, str) else ",".join(group_by)
    return {**period, "side": str(side), "group_by": keys}


def _period(since: When | None, until: When | None) -> dict[str, str]:
    moments = {"from": to_moment(since), "to": to_moment(until)}
    return {name: moment.isoformat() for name, moment in moments.items() if moment}
