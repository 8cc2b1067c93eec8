"""Who is told of what, and the messages that have yet to reach them."""

from scheduler_svc.ledger.records import Record
from scheduler_svc.model.events import News


class StoredNotification(Record, frozen=True, kw_only=True):
    subject: str
    url: str
    url_version: int = 0  # stands for `url` in the entity tag, against which one could test guesses
    events: tuple[str, ...]
    failures: int = 0  # since the last delivery
    last_error: str | None = None
    retry_at: int = 0


class Outgoing(Record, frozen=True, kw_only=True):
    """An event that waits to be sent to one address."""

    notification: str
    news: News  # without its bookings
    name: str = ""
    resources: tuple[str, ...] = ()


class BudgetWarning(Record, frozen=True, kw_only=True):
    """One subject has been told that one period's budget, with these limits, is nearly spent."""

    quota: str
    max_use: dict[str, int]
    until: int  # the end of the period
