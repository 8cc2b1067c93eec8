"""Holds what the HTTP API shows at rest against what the clients were told. No I/O."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

ABSENT = "absent"


@dataclass(kw_only=True)
class Told:
    """What a client knows of one request. A call that got no answer leaves several outcomes open."""

    name: str  # of its workflow, and unique
    resources: list[str]
    gpu: int
    states: set[str]  # that it may be in once all holds have run out
    scheduling_id: str | None = None
    window: tuple[int, int] | None = None
    doubtful: set[tuple[int, int]] = field(default_factory=set)  # changes that may yet have taken effect
    not_before: int | None = None  # with `when_possible`, how far it may move up

    def allows(self, start, end):
        if (start, end) == self.window or (start, end) in self.doubtful:
            return True
        first, last = self.window
        return (
            self.not_before is not None and self.not_before <= start < first and end - start == last - first
        )


@dataclass(frozen=True)
class Seen:
    capacity: dict[str, int]  # GPUs, by resource; each has one instance
    schedulings: list[dict]  # from their coordinators
    bookings: list[dict]  # from their owners


def audit(told, seen):
    """A line for each breach, by promise."""
    return {
        "overbooked": list(overbooked(seen.capacity, seen.bookings)),
        "acknowledged and lost": list(_lost(told, seen)),
        "half-confirmed": list(_half_confirmed(told, seen)),
        "leaked": list(_leaked(told, seen)),
    }


def overbooked(capacity, bookings):
    """Holds at any moment, not only at rest: of a scheduling's generations, the largest counts."""
    for resource, ours in _grouped(bookings, "resource").items():
        spans = [(*span(each), each) for each in ours]
        for moment in sorted({start for start, _, _ in spans}):
            running = _grouped([each for start, end, each in spans if start <= moment < end], "scheduling_id")
            used = sum(max(each["demand"]["gpu"] for each in same) for same in running.values())
            if used > capacity[resource]:
                yield f"{resource} has {used} of {capacity[resource]} gpu booked at {moment}: {list(running)}"


def _lost(told, seen):
    named, owned = _grouped(seen.schedulings, "name"), _grouped(seen.bookings, "scheduling_id")
    for each in told:
        found = [one for one in named[each.name] if each.scheduling_id in (None, one["scheduling_id"])]
        state = found[0]["state"] if found else ABSENT
        if state in ("held", "confirming") and "expired" in each.states:
            continue  # a leak
        if state not in each.states:
            yield f"{each} is {state}"
        elif state == "confirmed" and not each.allows(*span(found[0])):
            yield f"{each} is at {span(found[0])}"
        elif state == "confirmed" and not owned[each.scheduling_id]:
            yield f"{each} is booked on no owner"


def _half_confirmed(told, seen):
    """Some owners have confirmed it, but not just what its coordinator shows."""
    asked = {each.name: each for each in told}
    owned = _grouped([each for each in seen.bookings if each["state"] == "confirmed"], "scheduling_id")
    for scheduling in seen.schedulings:
        ours, request = owned[scheduling["scheduling_id"]], asked.get(scheduling["name"])
        if not (request and (ours or scheduling["state"] == "confirmed")):
            continue
        whole = [(resource, request.gpu, span(scheduling)) for resource in sorted(request.resources)]
        actual = sorted((each["resource"], each["demand"]["gpu"], span(each)) for each in ours)
        if actual != (whole if scheduling["state"] == "confirmed" else []):
            yield f"{scheduling['scheduling_id']} is {scheduling['state']} for {whole}; owners have {actual}"


def _leaked(told, seen):
    """Capacity that is taken, and that no client can use."""
    standing = {each["scheduling_id"] for each in seen.schedulings if each["state"] == "confirmed"}
    for booking in seen.bookings:
        if booking["state"] != "confirmed" or booking["scheduling_id"] not in standing:
            yield f"{booking['resource']} keeps a {booking['state']} booking of {booking['scheduling_id']}"
    for scheduling in seen.schedulings:
        if scheduling["state"] in ("held", "confirming"):
            yield f"{scheduling['scheduling_id']} is still {scheduling['state']}"
    asked = {each.name for each in told}
    for name, made in _grouped(seen.schedulings, "name").items():
        if len(made) > (name in asked):
            yield f"the request {name} made {[each['scheduling_id'] for each in made]}"


def seconds(text):
    return int(datetime.fromisoformat(text).timestamp())


def span(item):
    return seconds(item["start"]), seconds(item["end"])


def _grouped(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[item[key]].append(item)
    return groups
