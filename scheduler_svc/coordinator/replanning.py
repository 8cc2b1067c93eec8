"""Planning again the steps of a flexible scheduling that have not started.

Committed steps stay on their resource. While an owner is away, the coordinator keeps trying until a lost step
is due, and then the scheduling is preempted. A `when_possible` one is later booked again from its first step.
"""

from collections.abc import Collection

from msgspec import structs

from scheduler_svc.ledger.records.scheduling import Generation, Scheduling
from scheduler_svc.model.time import spell_time
from scheduler_svc.planning.graph import Graph, read_workflow
from scheduler_svc.planning.plan import Layouts, PlannedBooking
from scheduler_svc.planning.pricing import is_committed
from scheduler_svc.planning.query import Query

LEAD_S = 5  # no step is planned to start sooner than this, since its owners must agree first


def flexible_query(record: Scheduling, base: Query, keep_before: int) -> Query:
    """The query that plans a flexible scheduling again.

    What starts before `keep_before` stays, unless an owner has displaced it or something that it depends on.
    """
    old, terms = record.generation, record.generation.flexible
    assert terms is not None
    graph = read_workflow(terms.workflow)
    count, lost = len(graph.steps) + len(graph.storage), _lost(graph, old)

    def stays(booking: PlannedBooking) -> bool:
        """Storage that has not begun is always planned again, so that it moves with its steps."""
        item = booking.number % count
        before = keep_before if item < len(graph.steps) else min(keep_before, base.now + LEAD_S)
        return booking.start < before and item not in lost

    kept = list(filter(stays, old.bookings))
    return structs.replace(
        base,
        plans=Layouts(graph),
        flexible=terms.workflow,
        max_wait_s=terms.max_wait_s,
        prefer=terms.prefer,
        selected=terms.selected,
        choices=terms.choices,
        committed={each.number % count: each.resource for each in old.bookings if is_committed(each)},
        finished=kept if record.standing() else [],
    )


def has_started_since(record: Scheduling, query: Query, now: int) -> bool:
    """Whether a step that the query plans again has started meanwhile."""
    kept = {each.number for each in query.finished}
    return record.confirmed_at is not None and any(
        query.now < each.start <= now and each.number not in kept for each in record.standing()
    )


def what_was_taken(old: Generation) -> str:
    first = min((each for each in old.bookings if each.number in old.displaced), key=lambda each: each.start)
    others = len({each.step for each in old.bookings if each.number in old.displaced}) - 1
    more = f", and {others} more," if others else ""
    place = f"{first.resource} at {spell_time(first.start)}"
    is_step = old.flexible and any(each.id == first.step for each in old.flexible.workflow.steps)
    kind = "step" if is_step else "storage"
    return f"The {kind} {first.step!r:.200}{more} lost its place on {place} to {old.displaced[first.number]}"


def outcome(cause: str, promised_end: int, end: int) -> str:
    later = f", and now ends at {spell_time(end)} and not at {spell_time(promised_end)}"
    return f"{cause}. The rest was planned again{later if end > promised_end else ''}"


def _lost(graph: Graph, old: Generation) -> Collection[int]:
    """The items that were displaced, the steps that use them or follow them, and so on."""
    steps = len(graph.steps)
    lost = list(dict.fromkeys(number % (steps + len(graph.storage)) for number in old.displaced))
    seen = set(lost)
    for item in lost:
        following = (
            graph.successors[item] if item < steps else graph.storage[item - steps].links or range(steps)
        )
        lost += (new := [each for each in following if each not in seen])
        seen.update(new)
    return seen
