"""One method for each route, and `hold`, `book` and `wait` on top of them."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Self, TypeVar, Unpack, overload

from msgspec import structs

from scheduler_svc.client import signing_in, watching
from scheduler_svc.client.connection import Connection
from scheduler_svc.client.errors import DoesNotFit
from scheduler_svc.client.oauth import DeviceCode
from scheduler_svc.client.question import (
    Definition,
    Length,
    MostToPay,
    Question,
    When,
    to_length,
    to_moment,
    to_request,
    to_sums,
)
from scheduler_svc.client.refusal import refused_change
from scheduler_svc.client.site import SiteCalls, path_of, period_query
from scheduler_svc.client.typed import is_clock_alone
from scheduler_svc.model import limits
from scheduler_svc.model.booking import BookingView
from scheduler_svc.model.caller import Identity
from scheduler_svc.model.check import CheckResult, Slots
from scheduler_svc.model.codec import convert
from scheduler_svc.model.errors import Refused, Unavailable
from scheduler_svc.model.events import Event, News
from scheduler_svc.model.page import Page
from scheduler_svc.model.quantities import Quantity
from scheduler_svc.model.scheduling import (
    ChangeRequest,
    ConfirmRequest,
    Order,
    Preview,
    PreviewRequest,
    ReasonQuery,
    SchedulingView,
    State,
)

DEFAULT_URL = "http://127.0.0.1:8700"

T = TypeVar("T")


class Client(SiteCalls):
    """Talks to one peer, which coordinates with the others. Every failure is a `Problem`.

    `url` defaults to SCHEDULER_URL, else port 8700 on this machine, and `token` to SCHEDULER_TOKEN, else the
    stored sign-in. `project` chooses among yours.

    A call is tried again after a lost connection, a timeout, 429, 502, 503 or 504, up to `retries` times. The
    pause doubles from 0.25 s and honours `Retry-After`. A pause above 30 s raises at once, as does a first
    connection that fails. A DELETE that gets 404 after an attempt that may have taken effect counts as done.
    """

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
        path = f"{path_of('workflows', workflow)}/check" if isinstance(workflow, str) else "/v1/check"
        return self._connection.call("POST", path, CheckResult, to_request(workflow, question, hold=hold))

    def slots(
        self,
        workflow: str | Definition | None = None,
        *,
        limit: int | None = None,
        **question: Unpack[Question],
    ) -> Slots:
        """The stretches of starts that fit until `finish_by`: all of them, or the first `limit`."""
        path = f"{path_of('workflows', workflow)}/slots" if isinstance(workflow, str) else "/v1/slots"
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
        path = f"{path_of('schedulings', held)}/confirm"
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
        onwards: bool = False,
        keep_instances: bool = False,
        revision: int | None = None,
    ) -> SchedulingView:
        """Move, extend, shorten or resize, or raise `DoesNotFit`. `start` alone keeps the length.

        A `start` such as "15:00" keeps the scheduling's day. Of a series, name the `occurrence`: with
        `onwards`, the later ones change alike. With `revision`, it is refused if the scheduling has changed.
        """
        size = {"demand": demand if demand is None else dict(demand), "nodes": nodes, "copies": copies}
        terms = {"max_price": to_sums(max_price), "keep_instances": keep_instances, "revision": revision}
        request = convert(size | terms | {"reason": reason}, ChangeRequest)
        return self._change(scheduling_id, request, start, end, occurrence, onwards, SchedulingView)

    def preview(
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
        onwards: bool = False,
        keep_instances: bool = False,
        revision: int | None = None,
        cancel: bool = False,
    ) -> Preview:
        """A dry run of `change` or, with `cancel`, of `cancel`: what it would do and cost."""
        size = {"demand": demand if demand is None else dict(demand), "nodes": nodes, "copies": copies}
        terms = {"max_price": to_sums(max_price), "keep_instances": keep_instances, "revision": revision}
        request = convert(size | terms | {"cancel": cancel}, PreviewRequest)
        return self._change(scheduling_id, request, start, end, occurrence, onwards, Preview)

    def _change(
        self,
        scheduling_id: str,
        request: ChangeRequest,
        start: When | None,
        end: When | None,
        occurrence: int | None,
        onwards: bool,
        reply: type[T],
    ) -> T:
        def present() -> SchedulingView:
            return watching.narrowed(self.scheduling(scheduling_id), occurrence)

        keeps_day = isinstance(start, str) and is_clock_alone(start)
        since = to_moment(start, day_of=watching.movable_start(present()) if keeps_day else None)
        request = structs.replace(request, start=since, end=to_moment(end, after=since))
        method, suffix = ("POST", "/preview") if isinstance(request, PreviewRequest) else ("PATCH", "")
        path = path_of("schedulings", scheduling_id) + suffix
        query = {"occurrence": occurrence, "onwards": onwards or None}
        try:
            return self._connection.call(method, path, reply, request, query)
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

    def cancel(
        self,
        scheduling_id: str,
        *,
        occurrence: int | None = None,
        reason: str | None = None,
        revision: int | None = None,
        held: bool = False,
    ) -> None:
        """Drop a hold, cancel a scheduling or one occurrence, or release a running one from now.

        It is refused if the scheduling is no longer at `revision` or, with `held`, no longer a hold.
        """
        query = {"occurrence": occurrence, "reason": convert({"reason": reason}, ReasonQuery).reason}
        query |= {"revision": revision, "held": held or None}
        self._connection.send("DELETE", path_of("schedulings", scheduling_id), query=query)

    def checkin(self, scheduling_id: str, *, occurrence: int | None = None) -> SchedulingView:
        """Keep it from being released as a no-show. Of a series, by default the first that is not over."""
        path = f"{path_of('schedulings', scheduling_id)}/checkin"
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
        path = path_of("schedulings", scheduling_id)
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
        return self._connection.call("GET", path_of("schedulings", scheduling_id), SchedulingView)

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
        live: bool | None = None,
    ) -> Iterator[SchedulingView]:
        """`q` has words to search for, `summary` leaves out the bookings, and `live` ones have not ended."""
        query = {
            "state": state and str(state),
            "project": project,
            "user": user,
            "resource": resource,
            "q": q,
            "order": order and str(order),
            "summary": summary or None,
            "live": live,
            **period_query(since, until),
        }
        return self._connection.items("/v1/schedulings", Page[SchedulingView], query)

    def bookings(self, *, since: When | None = None, until: When | None = None) -> Iterator[BookingView]:
        """This peer's live bookings, or with a period, its history too."""
        return self._connection.items("/v1/bookings", Page[BookingView], period_query(since, until))
