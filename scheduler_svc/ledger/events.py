"""Recording events and notices. Each is written in the same entry as the change that it tells of."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from msgspec import structs

from scheduler_svc.ledger.records.notifications import Outgoing
from scheduler_svc.ledger.records.site import Counter, StoredEvent
from scheduler_svc.ledger.state import LedgerState, Transaction
from scheduler_svc.model.backend import Enforcement
from scheduler_svc.model.booking import BookingView
from scheduler_svc.model.caller import Act
from scheduler_svc.model.events import EventType, News, NoticeType
from scheduler_svc.model.notification import EVERY_PROJECT
from scheduler_svc.model.protocol import Binding
from scheduler_svc.model.time import FOREVER, to_end, to_time

MOST_BOOKINGS = 100
UNCONFIRMED = "unconfirmed"  # the state under which the history has the events of mere holds


def last_event(state: LedgerState) -> int:
    return state.count("events")


def event_id(number: int) -> str:
    return f"{number:016d}"


def risk_notices(
    warned: Collection[int], bindings: Mapping[int, Binding]
) -> tuple[list[int], dict[tuple[NoticeType, str | None], list[int]]]:
    """Which bookings stand warned now, and the notices that are due: one for each type and reason.

    Bookings go by their number. One that is pending after a risk, as while it moves, stays warned.
    """
    still, due = [], defaultdict(list)
    for number, binding in sorted(bindings.items()):
        if number not in warned and binding.enforcement is Enforcement.AT_RISK:
            due[NoticeType.AT_RISK, binding.detail].append(number)
            still.append(number)
        elif number in warned and binding.enforcement is Enforcement.ENFORCED:
            due[NoticeType.ENFORCED, None].append(number)
        elif number in warned:
            still.append(number)
    return still, due


def record_event(
    tx: Transaction,
    kind: EventType | NoticeType,
    *,
    coordinator: str,
    scheduling_id: str,
    span: tuple[int, int],
    bookings: list[BookingView],
    project: str | None = None,
    user: str | None = None,
    revision: int | None = None,
    occurrence: int | None = None,
    preempted_at: int = FOREVER,
    reason: str | None = None,
    act: Act | None = None,
    unconfirmed: bool = False,
) -> None:
    """`reason` is in the service's words, and is shown where `act` has none."""
    act = act and structs.replace(act, cause=act.cause or reason)
    event = News(
        id="",
        type=kind,
        time=to_time(tx.now),
        scheduling_id=scheduling_id,
        coordinator=coordinator,
        project=project,
        user=user,
        revision=revision,
        occurrence=occurrence,
        start=to_time(span[0]),
        end=to_end(span[1]),
        preempted_at=to_end(preempted_at),
        bookings=bookings,
        by=act.by if act else None,
        reason=act.why if act else reason,
    )
    personal = act if act and (act.reason or not act.by.startswith("peer:")) else None
    record_news(tx, event, unconfirmed=unconfirmed, act=personal)


def record_news(tx: Transaction, news: News, *, unconfirmed: bool = False, act: Act | None = None) -> None:
    """Give it its id, and put it in the outbox of each notification that asks for it."""
    number = tx.counters.put("events", Counter(value=last_event(tx) + 1)).value
    news = structs.replace(news, id=event_id(number))
    tx.events.put(news.id, StoredEvent(event=news, unconfirmed=unconfirmed, act=act))
    # A hold that is dropped is no news to anybody, and a slider drops many.
    is_of_interest = not unconfirmed or news.type == EventType.EXPIRED
    if tx.notifications.records and news.coordinator == tx.peer_id and is_of_interest:
        _address(tx, news)


def subjects_of(project: str | None, user: str | None) -> list[str]:
    """The subjects of the notifications that hear of this project and this user."""
    return [*([f"project:{project}", EVERY_PROJECT] if project else []), *([f"user:{user}"] if user else [])]


def _address(tx: Transaction, news: News) -> None:
    record = tx.schedulings.get(news.scheduling_id)
    subjects = subjects_of(news.project, news.user)
    for name, each in tx.notifications.items():
        if each.subject in subjects and news.type in each.events:
            outgoing = Outgoing(notification=name, news=structs.replace(news, bookings=[]))
            if record and record.current:
                resources = tuple(sorted({booking.resource for booking in record.current.bookings}))
                outgoing = structs.replace(outgoing, name=record.name, resources=resources)
            tx.outbox.put(f"{news.id}/{name}", outgoing)
