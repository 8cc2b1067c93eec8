"""Errors that callers see, as RFC 9457 problems."""

from http import HTTPStatus
from typing import Any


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
