"""An event as a message. Titles hold no user's text, and in a body such text stays on its own line.

A repeated message can be recognised by its `Event` line. No message has a booking's `access`.
"""

from datetime import datetime

from scheduler_svc.ledger.records.notifications import Outgoing
from scheduler_svc.model.events import EventType, News, NoticeType

_HAPPENED: dict[str, str] = {
    EventType.CONFIRMED: "is confirmed",
    EventType.MOVED: "has moved",
    EventType.STARTED: "has started",
    EventType.ENDING: "is about to end",
    EventType.COMPLETED: "has ended",
    EventType.PREEMPTED: "has been preempted",
    EventType.CANCELLED: "is cancelled",
    EventType.EXPIRED: "was not confirmed in time",
    NoticeType.AT_RISK: "is at risk",
    NoticeType.ENFORCED: "is no longer at risk",
    NoticeType.DRAINING: "will lose a runner",
    NoticeType.STARTING: "is about to start",
    NoticeType.CHECKIN_DUE: "needs a check-in",
}


def title_of(news: News) -> str:
    if news.type == NoticeType.BUDGET_LOW:
        return f"The budget {news.quota} on {news.coordinator} is nearly spent"
    doomed = news.type == EventType.MOVED and news.preempted_at
    which = "" if news.occurrence is None else f", occurrence {news.occurrence},"
    return f"Booking {news.scheduling_id}{which} {'will be preempted' if doomed else _HAPPENED[news.type]}"


def body_of(outgoing: Outgoing) -> str:
    news = outgoing.news
    has_start = news.type != NoticeType.BUDGET_LOW or news.end  # a budget in total has no period
    facts = {
        "Title": outgoing.name,
        "Reason": news.reason,
        "By": news.by,
        "Budget of": news.subject,
        "Start": has_start and _spell(news.start),
        "End": _spell(news.end),
        "Preempted at": _spell(news.preempted_at),
        "Resources": ", ".join(outgoing.resources),
        "Project": news.project,
        "User": news.user,
        "Event": f"{news.type} {news.id} on {news.coordinator}",
    }
    lines = (f"{label}: {_on_one_line(text)}" for label, text in facts.items() if text)
    return "\n".join([f"{title_of(news)}.", "", *lines])


def _spell(time: datetime | None) -> str | None:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC" if time else None


def _on_one_line(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text)
