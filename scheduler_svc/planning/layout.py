"""When each step starts, counted from the start of the workflow.

A step starts when its predecessors' output has arrived and its instance, were it empty of other users, has
space. Among the steps that wait, the one with the longest path still ahead of it goes first.
"""

from heapq import heappop, heappush

from scheduler_svc.model.quantities import Amounts
from scheduler_svc.planning.graph import Graph, Target, WorkItem

LOOK_AHEAD = 32  # waiting steps that may be passed over for a smaller one, which bounds the work
_ENDS = -1  # in place of a successor: the event is the end of the step itself


class _Lane:
    """The steps that run or wait on one target."""

    def __init__(self, capacity: Amounts, demands: list[Amounts]) -> None:
        self.free = dict(capacity)
        self.smallest = {name: min((each.get(name, 0) for each in demands), default=0) for name in capacity}
        self.running = 0
        self.whole = False
        self.waiting: list[tuple[int, int]] = []
        self.delayed = False

    def admit(self, steps: list[WorkItem]) -> list[int]:
        started: list[int] = []
        passed: list[tuple[int, int]] = []
        while self.waiting and len(passed) < LOOK_AHEAD and not self._full():
            entry = heappop(self.waiting)
            demand = steps[entry[1]].demand
            if self._has_space(demand):
                self._count(demand, 1)
                started.append(entry[1])
            else:
                passed.append(entry)
        for entry in passed:
            heappush(self.waiting, entry)
        self.delayed |= bool(self.waiting)
        return started

    def release(self, demand: Amounts) -> None:
        self._count(demand, -1)

    def _full(self) -> bool:
        if not self.running:
            return False
        return self.whole or any(free < self.smallest[name] for name, free in self.free.items())

    def _has_space(self, demand: Amounts) -> bool:
        if not self.running:
            return True
        return bool(demand) and all(demand.get(name, 0) <= free for name, free in self.free.items())

    def _count(self, demand: Amounts, sign: int) -> None:
        self.running += sign
        self.whole = sign > 0 and not demand
        for name in self.free:
            self.free[name] -= sign * demand.get(name, 0)


def lay_out(graph: Graph, capacities: dict[Target, Amounts]) -> tuple[list[int], list[Target]]:
    """The start of each step, and the targets on which a step had to wait for space.

    A target or a dimension that `capacities` leaves out has no limit.
    """
    steps, tails, lags = graph.steps, graph.tails, graph.lags
    demands: dict[Target, list[Amounts]] = {target: [] for target in graph.largest}
    for step in steps:
        demands[step.target].append(step.demand)
    lanes = {target: _Lane(capacities.get(target, {}), each) for target, each in demands.items()}
    blockers = [len(step.links) for step in steps]
    for index, step in enumerate(steps):
        if not step.links:
            heappush(lanes[step.target].waiting, (-tails[index], index))

    starts = [0] * len(steps)
    running: list[tuple[int, int, int]] = []  # when a step ends, or when its output reaches a successor
    now, changed = 0, dict(lanes)
    while True:
        for lane in changed.values():
            for index in lane.admit(steps):
                starts[index] = now
                heappush(running, (now + steps[index].duration, index, _ENDS))
        if not running:
            return starts, [target for target, lane in lanes.items() if lane.delayed]
        now, changed = running[0][0], {}
        while running and running[0][0] == now:
            _, step_index, successor = heappop(running)
            if successor == _ENDS:
                target = steps[step_index].target
                changed.setdefault(target, lanes[target]).release(steps[step_index].demand)
            for index in graph.successors[step_index] if successor == _ENDS else [successor]:
                if lags and successor == _ENDS and (lag := lags.get((step_index, index))):
                    heappush(running, (now + lag, step_index, index))
                    continue
                blockers[index] -= 1
                if not blockers[index]:
                    target = steps[index].target
                    heappush(changed.setdefault(target, lanes[target]).waiting, (-tails[index], index))
