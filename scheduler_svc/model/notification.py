"""Where a project's or a user's events are sent."""

import re
from datetime import datetime
from typing import Annotated

from msgspec import Meta

from scheduler_svc.model.codec import Input, Message, view_of
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.events import EventType, NoticeType
from scheduler_svc.model.names import Label

EVERY_PROJECT = "project:*"
TYPES = (*EventType, *NoticeType)
USUAL_TYPES = (
    EventType.CONFIRMED,
    EventType.MOVED,
    NoticeType.STARTING,
    EventType.ENDING,
    EventType.PREEMPTED,
    EventType.CANCELLED,
    NoticeType.AT_RISK,
    NoticeType.CHECKIN_DUE,
    NoticeType.BUDGET_LOW,
)

_SUBJECT = re.compile(r"project:([A-Za-z0-9_-]{1,128}|\*)|user:(?!\*$)[^\x00-\x1f\x7f]{1,256}")


class Notification(Input, frozen=True, kw_only=True):
    """`subject` is `project:NAME`, `user:NAME` or `project:*`, and `url` is an address of Apprise.

    Without `url`, it keeps the address that it has. Without `events`, it gets the usual types.

    Those are `confirmed`, `moved`, `starting`, `ending`, `preempted`, `cancelled`, `at_risk`, `checkin_due`
    and `budget_low`. Of a hold that was never confirmed, only `expired` is sent.
    """

    subject: Label
    url: str | None = None
    events: Annotated[list[Label], Meta(max_length=100)] | None = None


@view_of(Notification)
class NotificationView(Message, frozen=True, kw_only=True):
    """Of the address, only the `scheme` is shown, as any other part may be a secret."""

    id: str
    subject: str
    scheme: str
    events: list[str]
    waiting: int = 0  # messages that have not been delivered
    last_error: str | None = None  # until a message gets through
    retry_at: datetime | None = None
    etag: str | None = None
    warnings: list[str] = []


def read_subject(notification: Notification) -> str:
    if not _SUBJECT.fullmatch(subject := notification.subject.strip()):
        raise Invalid("`subject` must be `project:NAME`, `user:NAME`, or `project:*` for every project")
    return subject


def read_types(notification: Notification) -> tuple[str, ...]:
    if notification.events is None:
        return tuple(map(str, USUAL_TYPES))
    if not notification.events:
        raise Invalid("`events` is empty, so nothing would be sent. Leave it out for the usual types")
    types = [each.strip().lower() for each in notification.events]
    for index, name in enumerate(types):
        if name not in TYPES:
            raise Invalid(f"`events[{index}]` must be one of {', '.join(TYPES)}: got {name[:30]!r}")
    return tuple(dict.fromkeys(types))
