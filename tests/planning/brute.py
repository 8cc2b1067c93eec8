"""The model that planning is held against: one number for each second, and no cleverness.

Everything finite happens well before `SPAN`, so the last second stands for all later time.
"""

from itertools import groupby

import numpy as np

from scheduler_svc.model.time import FOREVER

SPAN = 160
DIMENSIONS = ("cpu", "gpu")


def seconds(pieces):
    levels = np.zeros(SPAN, int)
    for start, end, amount in pieces:
        levels[start:end] += amount
    return levels


def profile_of(levels):
    profile, start = [], 0
    for level, run in groupby(levels.tolist()):
        end = start + len(list(run))
        if level:
            profile.append((start, FOREVER if end == SPAN else end, level))
        start = end
    return profile


def levels_of(skyline):
    levels, start = np.zeros(SPAN, int), 0
    while start < SPAN:
        levels[start:] = skyline.least(start, start + 1)
        start = next_change(skyline, start)
    return levels


def table(skylines):
    """Tables have a row for each dimension and a column for each second."""
    return np.array([levels_of(skylines[name]) if name in skylines else seconds([]) for name in DIMENSIONS])


def column(amounts):
    return np.array([[amounts.get(name, 0)] for name in DIMENSIONS])


def used(uses, buffer_s=0):
    """What one scheduling keeps from others: the most that it used in the last `buffer_s` seconds."""
    levels = np.zeros((len(DIMENSIONS), SPAN), int)
    for start, end, demand in uses:
        levels[:, start:end] += column(demand)
    return np.max([shifted(levels, by) for by in range(buffer_s + 1)], axis=0)


def taken(bookings, capacity, buffer_s=0):
    """What these bookings keep from others if they all stand."""
    lots = {}
    for booking in bookings:
        lots.setdefault((booking.group, booking.occurrence, booking.maintenance), []).append(
            (booking.start, booking.end, booking.demand or capacity)
        )
    return sum((used(uses, 0 if key[2] else buffer_s) for key, uses in lots.items()), used([]))


def shifted(levels, by):
    moved = np.zeros_like(levels)
    moved[:, by:] = levels[:, : SPAN - by]
    return moved


def fits(free, wanted, start):
    wanted = shifted(wanted, start)
    return bool(((wanted == 0) | (wanted <= free)).all())


def first(starts, works):
    return next((start for start in starts if works(start)), FOREVER)


def next_change(skyline, after):
    """Where the skyline's next step begins, whether or not its value differs."""
    return next(time for block in skyline._blocks for time in block.times if time > after)


class Cluster:
    """Nodes that are (capacity, bookings, labels). A wish is a list of (start, end, demand)."""

    def __init__(self, nodes, buffer_s):
        self.nodes, self.buffer_s = nodes, buffer_s
        self.free = [column(capacity) - taken(booked, capacity, buffer_s) for capacity, booked, _ in nodes]

    def emptied(self):
        return Cluster([(capacity, [], labels) for capacity, _, labels in self.nodes], self.buffer_s)

    def zones(self, selector):
        """The lists of nodes that it may use together."""
        found = {}
        for index, (_, _, labels) in enumerate(self.nodes):
            if selector.accepts(labels):
                found.setdefault(labels.get(selector.same), []).append(index)
        return list(found.values())

    def rooms(self, selector, wish, start):
        """For each zone, the copies that each node has room for."""

        def room(index):
            wanted = used([(a, b, demand or self.nodes[index][0]) for a, b, demand in wish], self.buffer_s)
            return sum(fits(self.free[index], wanted * n, start) for n in range(1, selector.copies + 1))

        return [list(map(room, zone)) for zone in self.zones(selector)]

    def most(self, selector, wish, start):
        return max(map(sum, self.rooms(selector, wish, start)), default=0)

    def fits(self, selector, wish, start):
        return self.most(selector, wish, start) >= selector.count

    def fewest_instances(self, selector, wish, start):
        zones = [sorted(each, reverse=True) for each in self.rooms(selector, wish, start)]
        return min(n for each in zones for n in range(len(each) + 1) if sum(each[:n]) >= selector.count)

    def require_room(self, chosen, start):
        """`chosen` has, for each selector, its wish and its copies by node."""
        for selector, (_, copies) in chosen.items():
            assert sum(copies.values()) == selector.count
            assert max(copies.values()) <= selector.copies
            assert any(set(copies) <= set(zone) for zone in self.zones(selector))
        for index, (capacity, _, _) in enumerate(self.nodes):
            uses = [
                (a, b, {name: n * copies.get(index, 0) for name, n in (demand or capacity).items()})
                for wish, copies in chosen.values()
                for a, b, demand in wish
            ]
            assert fits(self.free[index], used(uses, self.buffer_s), start)
