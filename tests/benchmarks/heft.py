"""List scheduling with insertion (Topcuoglu, Hariri and Wu, 2002), on equal nodes that have one dimension.

It shares no code with the planner. A node is a list of (start, end, cores), and a task is a dict with `id`,
`cores`, `duration_s` and `after`.
"""

from bisect import bisect_left, bisect_right
from graphlib import TopologicalSorter


class Node:
    def __init__(self, cores, bookings):
        self.times, self.free = [0], [cores]
        for booking in bookings:
            self.book(*booking)

    def book(self, start, end, cores):
        for time in (start, end):
            if self.times[(index := bisect_right(self.times, time)) - 1] != time:
                self.times.insert(index, time)
                self.free.insert(index, self.free[index - 1])
        for index in range(bisect_left(self.times, start), bisect_left(self.times, end)):
            self.free[index] -= cores

    def first_gap(self, start, length, cores):
        index = bisect_right(self.times, start) - 1
        while index < len(self.times) and self.times[index] < start + length:
            if self.free[index] < cores:
                start = self.times[index + 1]
            index += 1
        return start


def by_rank(tasks):
    """The longest path to the end first."""
    named, below = {task["id"]: task for task in tasks}, {task["id"]: 0 for task in tasks}
    for name in reversed(list(TopologicalSorter({t["id"]: t["after"] for t in tasks}).static_order())):
        below[name] += named[name]["duration_s"]
        for parent in named[name]["after"]:
            below[parent] = max(below[parent], below[name])
    return sorted(tasks, key=lambda task: -below[task["id"]])


def finish(tasks, nodes, start, *, alone=False):
    """When the last task ends. `alone` gives a lower bound: no task is then in another's way."""
    ends = {}
    for task in by_rank(tasks):
        ready = max([start, *(ends[parent] for parent in task["after"])])
        gaps = [node.first_gap(ready, task["duration_s"], task["cores"]) for node in nodes]
        ends[task["id"]] = min(gaps) + task["duration_s"]
        if not alone:
            nodes[gaps.index(min(gaps))].book(min(gaps), ends[task["id"]], task["cores"])
    return max(ends.values())


def lower_bound(tasks, nodes, start):
    """No sooner than its longest path allows, nor than the free cores add up to its work."""
    work = sum(task["cores"] * task["duration_s"] for task in tasks)
    changes = sorted({start, *(time for node in nodes for time in node.times if time > start)})
    for time, following in zip(changes, [*changes[1:], float("inf")], strict=True):
        free = sum(node.free[bisect_right(node.times, time) - 1] for node in nodes)
        if free and work <= free * (following - time):
            return max(time + work / free, finish(tasks, nodes, start, alone=True))
        work -= free * (following - time)
    raise AssertionError("the nodes are free in the end")
