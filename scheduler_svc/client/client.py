"""One method for each route, and `hold` and `book` on top of them."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self, Unpack

from scheduler_svc.client.connection import Connection
from scheduler_svc.client.errors import DoesNotFit
from scheduler_svc.client.question import Definition, Question, When, to_moment, to_request, to_workflow
from scheduler_svc.model.booking import BookingView
from scheduler_svc.model.check import CheckResult
from scheduler_svc.model.errors import Unavailable
from scheduler_svc.model.feed import PeerView, PlannerView
from scheduler_svc.model.names import require_id
from scheduler_svc.model.page import Page
from scheduler_svc.model.resource import Resource, ResourceView
from scheduler_svc.model.scheduling import ConfirmRequest, SchedulingView, State
from scheduler_svc.model.workflow import WorkflowView

DEFAULT_URL = "http://127.0.0.1:8700"


class Client:
    """Talks to one peer, which coordinates with the others. Every failure is a `Problem`."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout_s: float = 30,
        retries: int = 4,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        url = (url or os.environ.get("SCHEDULER_URL", "")).strip() or DEFAULT_URL
        token = (os.environ.get("SCHEDULER_TOKEN", "") if token is None else token).strip()
        self._connection = Connection(url, token, timeout_s, retries, sleep)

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

    def check(
        self, workflow: str | Definition | None = None, *, hold: bool = False, **question: Unpack[Question]
    ) -> CheckResult:
        """Whether it fits, and if not, why and when. `workflow` is a stored one's id, a struct or a dict."""
        path = f"{_path('workflows', workflow)}/check" if isinstance(workflow, str) else "/v1/check"
        return self._connection.call("POST", path, CheckResult, to_request(workflow, question, hold=hold))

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

    def cancel(self, scheduling_id: str) -> None:
        """Drop a hold, cancel a scheduling, or release a running one from now."""
        self._connection.send("DELETE", _path("schedulings", scheduling_id))

    def scheduling(self, scheduling_id: str) -> SchedulingView:
        return self._connection.call("GET", _path("schedulings", scheduling_id), SchedulingView)

    def schedulings(
        self, *, state: State | str | None = None, since: When | None = None, until: When | None = None
    ) -> Iterator[SchedulingView]:
        query = {"state": state and str(state), **_period(since, until)}
        return self._connection.items("/v1/schedulings", Page[SchedulingView], query)

    def bookings(self, *, since: When | None = None, until: When | None = None) -> Iterator[BookingView]:
        """This peer's live bookings, or with a period, its history too."""
        return self._connection.items("/v1/bookings", Page[BookingView], _period(since, until))

    def put_resource(self, resource_id: str, resource: Resource | Mapping[str, Any]) -> ResourceView:
        body = resource if isinstance(resource, Resource) else dict(resource)
        return self._connection.call("PUT", _path("resources", resource_id), ResourceView, body)

    def resource(self, resource_id: str) -> ResourceView:
        return self._connection.call("GET", _path("resources", resource_id), ResourceView)

    def resources(self) -> Iterator[ResourceView]:
        """The resources of every peer."""
        return self._connection.items("/v1/resources", Page[ResourceView])

    def delete_resource(self, resource_id: str) -> None:
        self._connection.send("DELETE", _path("resources", resource_id))

    def put_workflow(self, workflow_id: str, workflow: Definition) -> WorkflowView:
        path = _path("workflows", workflow_id)
        return self._connection.call("PUT", path, WorkflowView, to_workflow(workflow))

    def workflow(self, workflow_id: str) -> WorkflowView:
        return self._connection.call("GET", _path("workflows", workflow_id), WorkflowView)

    def workflows(self) -> Iterator[WorkflowView]:
        return self._connection.items("/v1/workflows", Page[WorkflowView])

    def workflow_peers(self, workflow_id: str) -> list[str]:
        return list(self._connection.items(f"{_path('workflows', workflow_id)}/peers", Page[str]))

    def delete_workflow(self, workflow_id: str) -> None:
        self._connection.send("DELETE", _path("workflows", workflow_id))

    def peers(self) -> Iterator[PeerView]:
        return self._connection.items("/v1/peers", Page[PeerView])

    def planner(self, peer_id: str) -> PlannerView:
        return self._connection.call("GET", _path("planners", peer_id), PlannerView)


def _path(collection: str, item_id: str) -> str:
    return f"/v1/{collection}/{require_id(item_id, 'id')}"


def _period(since: When | None, until: When | None) -> dict[str, str]:
    moments = {"from": to_moment(since), "to": to_moment(until)}
    return {name: moment.isoformat() for name, moment in moments.items() if moment}
