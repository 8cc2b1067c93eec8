"""Errors that callers see, as RFC 9457 problems."""

from http import HTTPStatus
from typing import Any

# Every `code`, by its status. Those under None come from the client and the commands alone.
CODES: dict[int | None, dict[str, str]] = {
    400: {
        "malformed": "The body or the file cannot be parsed.",
        "invalid": "A value is wrong. `detail` names the field, and any choices.",
        "incomplete": "An uploaded workflow leaves something open. `questions` says what.",
        "not_installed": "The service lacks the extra that reads this format.",
        "start_in_past": "The start has passed.",
        "end_in_past": "The end has passed.",
    },
    401: {"unauthorized": "The token is missing, unknown, expired or revoked."},
    403: {
        "forbidden": "The role, `Host` or `Origin` may not do that.",
        "not_a_member": "The chosen project is not one of the caller's.",
    },
    404: {
        "not_found": "There is no such id or route.",
        "no_occurrence": "The series has no occurrence of that number.",
    },
    405: {"method_not_allowed": "The route does not take this method."},
    409: {
        "busy": "Bookings are in the way, or the hold was preempted.",
        "over_quota": "A change or a claim is over a quota or `max_price`.",
        "never_fits": "A change's instance is gone or too small, or its cluster refuses.",
        "already_started": "What is running keeps its start.",
        "ended": "The scheduling or the occurrence is over.",
        "recurring": "A change of a series needs an `occurrence`.",
        "flexible": "Of a flexible scheduling, only `start` can change.",
        "several_steps": "Only a scheduling of one step can be resized.",
        "too_early": "Check-in has not opened yet.",
        "not_confirmed": "Confirm before you check in, or change or cancel one occurrence.",
        "hold_expired": "The hold has lapsed. Check again for a new one.",
        "hold_changed": "The `revision` is out of date. The problem has the current one.",
        "not_held": "The scheduling is in another state, such as `cancelled`.",
        "backend_refused": "A site's own scheduler refuses, and the hold has been dropped.",
        "idempotency_key_reused": "The key belongs to another request.",
        "cursor_ahead": "The cursor is past the last event, as after a restore.",
        "in_use": "Maintenance, a quota or a provisioner names what would be removed.",
        "nomad_not_configured": "The route needs a peer that runs with `--nomad`.",
        "template_invalid": "The runners' template has a fault.",
    },
    412: {"changed": "It is not the version that `If-Match` or `If-None-Match` asks for."},
    413: {"too_large": "The request, or a reply over NATS, is too large."},
    429: {
        "rate_limited": "The project is past `max_rate`.",
        "too_many_holds": "The project is past `max_holds`.",
        "too_many_streams": "The project is past `max_streams`.",
        "too_many": "The project has too many workflows, idempotency keys or claimed runners.",
    },
    500: {"internal": "The service has failed. Its log has the cause."},
    503: {
        "unavailable": "The store or an owner did not answer, or rivals kept winning.",
        "overloaded": "The replica has too much under way.",
        "no_idle_runner": "The environment's pool is empty.",
    },
    None: {
        "unreachable": "No answer came.",
        "unexpected_reply": "Something else answered, such as a proxy.",
        "timed_out": "`wait` gave up. The scheduling stands.",
        "not_running": "There is nothing to `release`. Use `cancel`.",
        "no_backend": "`run` needs a booking on Slurm or Kubernetes.",
        "cannot_run": "`run` could not start the job, for the reason given.",
    },
}


class Problem(Exception):
    """A refusal with a stable `code`, a `detail` for people, and any further facts."""

    status = 500
    code = "internal"

    def __init__(self, detail: str, *, code: str | None = None, **facts: Any) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code or self.code
        self.facts = facts

    def document(self) -> dict[str, Any]:
        facts = {name: fact for name, fact in self.facts.items() if fact is not None and fact != []}
        title = HTTPStatus(self.status).phrase
        return {"title": title, "status": self.status, "code": self.code, "detail": self.detail, **facts}


class Invalid(Problem):
    status = 400
    code = "invalid"


class Unauthorized(Problem):
    status = 401
    code = "unauthorized"


class Forbidden(Problem):
    status = 403
    code = "forbidden"


class NotFound(Problem):
    status = 404
    code = "not_found"


class Refused(Problem):
    """The state forbids it."""

    status = 409
    code = "busy"


class Changed(Refused):
    """It is no longer the version that the caller has read."""

    status = 412
    code = "changed"


class TooLarge(Problem):
    status = 413
    code = "too_large"


class TooMany(Problem):
    status = 429
    code = "too_many"


class Unavailable(Problem):
    """Try again. A write that ends this way may or may not have taken effect."""

    status = 503
    code = "unavailable"


class Misconfigured(Exception):
    """The service cannot start with these settings or on this store."""
