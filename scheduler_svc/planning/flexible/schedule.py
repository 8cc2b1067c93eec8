"""List scheduling with insertion: in a given order, each step goes where it ends soonest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from heapq import heapify, heappop, heappush

from msgspec import Struct, structs

from scheduler_svc.model.names import ANY, peer_of
from scheduler_svc.model.time import FOREVER, LATEST, spell_length
from scheduler_svc.planning.flexible.gaps import Calendar, Option, Spot
from scheduler_svc.planning.graph import Graph
from scheduler_svc.planning.query import Checkpoint
from scheduler_svc.planning.transfers import Bandwidths, transfer_s


class Order(Struct, frozen=True):
    """Of the steps whose predecessors are placed, the one with the highest priority is next."""

    priorities: Sequence[float]
    tight: bool = False  # whether the fullest of equally good instances is taken
    peer: str | None = None  # every step that can run on this peer does


class Schedule(Struct, frozen=True):
    steps: list[Spot]
    storage: list[Spot]

    @property
    def end(self) -> int:
        return max(spot.end for spot in (*self.steps, *self.storage))


class Stuck(Exception):
    """No place is found for an item. Its text says which, and why."""


@dataclass
class Scheduler:
    """Items are numbered as in the graph, the storage after the steps. Those in `kept` stay as they are."""

    graph: Graph
    options: Sequence[list[Option]]
    calendar: Calendar  # in which the steps of `kept` are taken already
    kept: Mapping[int, Spot]
    bandwidths: Bandwidths
    start: int
    max_wait_s: int
    checkpoint: Checkpoint
    placed: int = 0  # steps so far, in all tries

    def schedule(self, order: Order, most_placed: int) -> Schedule:
        """Where a step waits too long, or storage has no room, steps are put off and it starts over."""
        not_before = [self.start] * len(self.graph.steps)
        while True:
            calendar = self.calendar.copy()
            steps = self._place(order, calendar, not_before)
            pushes, why = self._waits(steps)
            if not pushes:
                storage, pushes, why = self._store(steps, calendar)
                if not pushes:
                    return Schedule(steps, storage)
            if self.placed >= most_placed or not pushes.keys().isdisjoint(self.kept):
                raise Stuck(why)
            for index, time in pushes.items():
                not_before[index] = max(not_before[index], time)

    def lower_bound(self) -> int:
        """The end if the steps were not in each other's way, and data took no time."""
        ends = [0] * len(self.graph.steps)
        for index in sorted(range(len(ends)), key=lambda index: -self.graph.tails[index]):
            step = self.graph.steps[index]
            ready = max([self.start, *(ends[each] for each in step.links)])
            gaps = (
                self.calendar.first_gap(each, ready, step.duration, LATEST, tight=False)
                for each in self.options[index]
            )
            ends[index] = (
                self.kept[index].end
                if index in self.kept
                else min((gap.end for gap in gaps if gap), default=FOREVER)
            )
        return max(ends)

    def closed_up(self, schedule: Schedule) -> Schedule:
        """With each step as late as the end allows, if the storage is then held for less long."""
        calendar, steps, end = self.calendar.copy(), schedule.steps.copy(), schedule.end
        movable = [index for index in range(len(steps)) if index not in self.kept]
        for index in movable:
            calendar.take(steps[index])
        for index in sorted(movable, key=lambda index: -steps[index].end):
            self.checkpoint()
            spot, following = steps[index], (steps[each] for each in self.graph.successors[index])
            due = min(
                (each.start - self._lag(index, spot, each.option.peer) for each in following), default=end
            )
            if due > spot.end:
                calendar.take(spot, -1)
                steps[index] = _latest(calendar, spot, due)
                calendar.take(steps[index])
        try:
            storage, pushes, _ = self._store(steps, calendar)
        except Stuck:
            return schedule
        shorter = not pushes and _held_s(storage) < _held_s(schedule.storage)
        return Schedule(steps, storage) if shorter and not self._waits(steps)[0] else schedule

    def ready(self, index: int, peer: str, steps: Mapping[int, Spot] | Sequence[Spot]) -> int:
        """When its predecessors have ended, and their output has reached this peer."""
        links = self.graph.steps[index].links
        return max([steps[each].end + self._lag(each, steps[each], peer) for each in links], default=0)

    def is_within_waits(self, steps: list[Spot]) -> bool:
        return not self._waits(steps)[0]

    def _place(self, order: Order, calendar: Calendar, not_before: list[int]) -> list[Spot]:
        graph, placed = self.graph, dict[int, Spot]()
        blockers = [len(step.links) for step in graph.steps]
        waiting = [(-order.priorities[index], index) for index, count in enumerate(blockers) if not count]
        heapify(waiting)
        while waiting:
            _, index = heappop(waiting)
            if not (spot := self.kept.get(index)):
                self.checkpoint()
                calendar.take(spot := self._best(index, order, calendar, placed, not_before[index]))
            placed[index] = spot
            for each in graph.successors[index]:
                blockers[each] -= 1
                if not blockers[each]:
                    heappush(waiting, (-order.priorities[each], each))
        self.placed += len(placed)
        return [placed[index] for index in range(len(placed))]

    def _best(
        self, index: int, order: Order, calendar: Calendar, placed: dict[int, Spot], not_before: int
    ) -> Spot:
        """It looks one step ahead: at how long its output then takes to successors whose peer is fixed."""
        step, options = self.graph.steps[index], self.options[index]
        if order.peer:
            options = [each for each in options if each.peer == order.peer] or options
        readers = (
            {peer_of(self.graph.steps[each].target.resource) for each in self.graph.successors[index]} - {ANY}
            if step.output
            else ()
        )
        best, soonest = None, LATEST
        for option in options:
            onward = max(
                [transfer_s(step.output, option.peer, peer, self.bandwidths) for peer in readers], default=0
            )
            start = max(not_before, self.ready(index, option.peer, placed))
            latest = soonest - onward - step.duration - 1
            if spot := calendar.first_gap(option, start, step.duration, latest, tight=order.tight):
                best, soonest = spot, spot.end + onward
        if not best:
            raise Stuck(f"The step {step.name!r} finds no gap on {step.target.resource}")
        return best

    def _lag(self, index: int, spot: Spot, peer: str) -> int:
        output = self.graph.steps[index].output
        return transfer_s(output, spot.option.peer, peer, self.bandwidths) if output else 0

    def _waits(self, steps: list[Spot]) -> tuple[dict[int, int], str]:
        """For each step that waits too long, a later start for the predecessor that it waits behind."""
        pushes, why = dict[int, int](), ""
        for index, spot in enumerate(steps) if self.max_wait_s < FOREVER else ():
            links, peer = self.graph.steps[index].links, spot.option.peer
            if (
                links
                and index not in self.kept
                and (wait := spot.start - self.ready(index, peer, steps)) > self.max_wait_s
            ):
                last = max(links, key=lambda each: steps[each].end + self._lag(each, steps[each], peer))
                pushes[last] = max(pushes.get(last, 0), steps[last].start + wait - self.max_wait_s)
                name = self.graph.steps[index].name
                why = why or f"The step {name!r} would wait {spell_length(wait)}, above `max_wait_s`"
        return pushes, why

    def _store(self, steps: list[Spot], calendar: Calendar) -> tuple[list[Spot], dict[int, int], str]:
        """The storage, or else later starts for the steps that use an item which has no room."""
        found: dict[int, Spot] = {}
        for number, item in sorted(
            enumerate(self.graph.storage, len(steps)), key=lambda each: each[0] not in self.kept
        ):
            users = item.links or range(len(steps))
            start, end = min(steps[each].start for each in users), max(steps[each].end for each in users)
            why = f"The storage {item.name!r} has no room on {item.target.resource} while its steps run"
            if kept := self.kept.get(number):
                rest = structs.replace(kept, start=max(kept.start, min(self.start, kept.end)), end=end)
                if rest.start < end and calendar.first_on(rest, rest.start, rest.start) == FOREVER:
                    raise Stuck(why)
                spot = structs.replace(kept, end=end)
            else:
                near = {steps[each].option.peer for each in users}
                options = sorted(self.options[number], key=lambda option: option.peer not in near)
                gaps = [
                    gap
                    for each in options
                    if (gap := calendar.first_gap(each, start, end - start, LATEST, tight=False))
                ]
                if not gaps:
                    raise Stuck(why)
                if (spot := min(gaps, key=lambda gap: gap.start)).start > start:
                    return [], {each: spot.start for each in users if steps[each].start < spot.start}, why
            calendar.take(spot)
            found[number] = spot
        return [found[number] for number in sorted(found)], {}, ""


def _latest(calendar: Calendar, spot: Spot, due: int) -> Spot:
    """On the same instances, and over by `due`. Each try halves the starts that are left."""
    length = spot.end - spot.start
    best, last = spot.start, due - length
    probe = last
    while best < last:
        if (found := calendar.first_on(spot, probe, last)) < FOREVER:
            best = found
        else:
            last = probe - 1
        probe = (best + last + 1) // 2
    return structs.replace(spot, start=best, end=best + length)


def _held_s(storage: list[Spot]) -> int:
    return sum(spot.end - spot.start for spot in storage)
