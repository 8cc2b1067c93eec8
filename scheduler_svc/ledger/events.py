"""Recording events and notices. Each is written in the same entry as the change that it tells of."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from scheduler_svc.ledger.records.site import Counter, StoredEvent
from scheduler_svc.ledger.state import LedgerState, Transaction
from scheduler_svc.model.backend import Enforcement
from scheduler_svc.model.booking import BookingView
from scheduler_svc.model.events import EventType, News, NoticeType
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
    revision: int | None = None,
    occurrence: int | None = None,
    preempted_at: int = FOREVER,
    reason: str | None = None,
    unconfirmed: bool = False,
) -> None:
    number = tx.counters.put("events", Counter(value=last_event(tx) + 1)).value
    event = News(
        id=event_id(number),
        type=kind,
        time=to_time(tx.now),
        scheduling_id=scheduling_id,
        coordinator=coordinator,
        project=project,
        revision=revision,
        occurrence=occurrence,
        start=to_time(span[0]),
        end=to_end(span[1]),
        preempted_at=to_end(preempted_at),
        bookings=bookings,
        reason=reason,
    )
    tx.events.put(event.id, StoredEvent(event=event, unconfirmed=unconfirmed))
