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
