"""The service's problems as exceptions, and those that only a client meets."""

from typing import Any

import httpx
import msgspec

from scheduler_svc.client.wording import explain
from scheduler_svc.model.booking import BookingView
from scheduler_svc.model.check import CheckResult
from scheduler_svc.model.errors import (
    Changed,
    Forbidden,
    Invalid,
    NotFound,
    Problem,
    Refused,
    TooLarge,
    Unavailable,
)

TRY_AGAIN = (429, 502, 503, 504)

_BY_STATUS: dict[int, type[Problem]] = {
    **{kind.status: kind for kind in (Invalid, Forbidden, NotFound, Refused, Changed, TooLarge, Unavailable)},
    401: Forbidden,
    429: Unavailable,
}


class Unreachable(Unavailable):
    """No answer came."""

    code = "unreachable"


class TimedOut(Problem):
    """`wait` gave up. The scheduling stands."""

    status = 408
    code = "timed_out"


class DoesNotFit(Refused):
    """Nothing was held or changed. `result` says why, and when it would fit."""

    def __init__(self, result: CheckResult, detail: str | None = None) -> None:
        super().__init__(detail or explain(result), code=result.status.value)
        self.result = result

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.result, self.detail), self.__dict__


class InTheWay(Refused):
    """Existing bookings prevent a maintenance window, or a change to a resource."""

    @property
    def bookings(self) -> list[BookingView]:
        return msgspec.convert(self.facts["bookings"], list[BookingView])


def read_problem(response: httpx.Response) -> Problem:
    try:
        facts = msgspec.json.decode(response.content, type=dict[str, Any])
        code, detail = str(facts.pop("code")), str(facts.pop("detail"))
    except (msgspec.DecodeError, UnicodeDecodeError, KeyError):
        return unexpected(response, f"{response.status_code} {response.reason_phrase}")
    kind = _BY_STATUS.get(response.status_code, Problem)
    problem = (InTheWay if kind is Refused and "bookings" in facts else kind)(detail, code=code)
    problem.status = response.status_code
    problem.facts = {name: fact for name, fact in facts.items() if name not in ("type", "title", "status")}
    return problem


def unexpected(response: httpx.Response, what: str) -> Problem:
    """A reply from something else, such as a proxy or another program on that port."""
    kind = Unavailable if response.status_code in TRY_AGAIN else Problem
    url = response.url.copy_with(userinfo=b"", query=None)
    return kind(f"{url} did not answer as scheduler-svc does: {what}", code="unexpected_reply")
